"""Exported models under corruption and failed writes."""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest

import cubejax as cj
from cubejax.storage import checkpoint
from tests.helpers import ROOT

URL = "gs://bucket/model"


@pytest.fixture(scope="module")
def model():
    return cj.load_model(ROOT / "tests/fixtures/format1/model")


def test_no_corruption_of_a_model_gives_wrong_weights(model, tmp_path):
    cj.export_model(model, directory := tmp_path / "model")
    error_count = 0
    for path in [path for path in directory.rglob("*") if path.is_file()]:
        valid = path.read_bytes()
        flipped = bytes(byte ^ (i == len(valid) // 2) for i, byte in enumerate(valid))
        for corrupt in (valid[: len(valid) // 2], flipped, valid.replace(b'"relu2"', b'"relu"')):
            path.write_bytes(corrupt)
            try:
                loaded = cj.load_model(directory)
            except cj.CheckpointError:
                error_count += 1
            else:
                jax.tree.map(np.testing.assert_array_equal, loaded.params, model.params)
                assert loaded.architecture == model.architecture
        path.write_bytes(valid)
    assert error_count >= 7


def test_a_header_cannot_name_a_file_outside_its_model(model, tmp_path):
    cj.export_model(model, tmp_path)
    header = json.loads((tmp_path / "model.json").read_text())
    header["items"]["weights"]["files"] = {"../../other": ""}
    header["sha256"] = checkpoint._compute_header_checksum(header)
    (tmp_path / "model.json").write_text(json.dumps(header))
    with pytest.raises(cj.CheckpointError, match="outside weights/"):
        cj.load_model(tmp_path)


def test_a_failed_upload_is_reported_and_removed(model, object_store):
    def reject_upload(key):
        if len(object_store.objects) == 3 and key not in object_store.objects and "weights" in key:
            raise RuntimeError("Quota\nexceeded")

    object_store.before_change = reject_upload
    with pytest.raises(cj.CheckpointError, match=f"cannot write {URL}: .*Quota exceeded"):
        cj.export_model(model, URL)
    assert not object_store.objects


@pytest.mark.parametrize(
    "url", ["s3://bucket/run", "https://a.invalid/run", "file:///run", "gs://"]
)
def test_an_unsupported_url_is_never_a_local_directory(model, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    for path in (url, Path(url)):
        for function in (cj.train, cj.load_model, lambda path: cj.export_model(model, path)):
            with pytest.raises(cj.CheckpointError, match="unsupported URL"):
                function(path)
    assert not os.listdir()

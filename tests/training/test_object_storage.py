"""Runs on an object store, through an in-memory stand-in."""

import json
import os
from pathlib import Path

import pytest

import cubejax as cj
from cubejax.storage.directories import list_step_directories
from cubejax.storage.filesystem import parse_path
from cubejax.training.metrics import read_metrics
from tests.training.helpers import (
    SETTINGS,
    assert_identical,
    assert_resumable,
    build_arguments,
    get_latest_step,
    resume_run,
)

URL = "gs://bucket/run"


@pytest.fixture
def remote_run(finished, object_store):
    for path in finished.rglob("*"):
        if path.is_file():
            object_store.objects[f"bucket/run/{path.relative_to(finished)}"] = path.read_bytes()
    return parse_path(URL)


def test_commands_use_object_storage(command, finished, object_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    object_store.objects["bucket/run/"] = b""  # An empty directory's marker object.
    assert command("train", *build_arguments(URL, 60, "--save-steps", 10)[1:])[0] == 0
    assert_identical(run := parse_path(URL), finished)
    assert [path.name for path in list_step_directories(run)] == [
        p.name for p in list_step_directories(finished)
    ]
    assert {10, 20, 30, 40, 50, 60} <= {record["step"] for record in read_metrics(run)}
    status, _, error = command("train", *build_arguments(URL, 61)[1:])
    assert (status, "Resuming at step 60" in error, f"--ckpt {URL}" in error) == (0, True, True)
    assert command("export", URL, model := "gs://bucket/model")[0] == 0
    assert "already exists" in command("export", URL, model)[2]
    assert command("solve", "R U", "--ckpt", model, "--json")[0] == 0
    assert command("train", *build_arguments("gs://bucket/child", 60, "--init", model)[1:])[0] == 0
    # pathlib collapses the two slashes.
    assert cj.load_model(Path("gs://bucket/child")).training["started_from"]["steps"] == 61
    assert command("plot", URL, "--out", "plot.png")[0] == 0
    assert os.listdir() == ["plot.png"]


def test_a_kill_at_any_object_write_leaves_a_resumable_run(remote_run, object_store, caplog):
    snapshots = []
    with resume_run(remote_run) as save_next_step:
        object_store.before_change = lambda key: snapshots.append(dict(object_store.objects))
        save_next_step()
    object_store.before_change = lambda key: None
    steps = set()
    for object_store.objects in snapshots:
        steps.add(get_latest_step(remote_run))
        for directory in list_step_directories(remote_run):
            files = json.loads((directory / "model.json").read_text())["items"].items()
            assert all((directory / k / name).exists() for k, v in files for name in v["files"])
    assert steps == {60, 61}
    for object_store.objects in (snapshots[3], snapshots[-3]):
        assert_resumable(remote_run)
    assert "Falling back" not in caplog.text


def test_a_corrupt_object_falls_back_and_is_kept(remote_run, finished, object_store):
    key = next(key for key in object_store.objects if "000000060/training/d/" in key)
    object_store.objects[key] = b"corrupt"
    cj.train(URL, steps=60, **SETTINGS)
    assert_identical(remote_run, finished)
    assert object_store.objects[key.replace("60/", "60.damaged/")] == b"corrupt"


def test_the_later_of_two_jobs_takes_over_a_remote_run(remote_run):
    with resume_run(remote_run) as save_earlier:
        with pytest.raises(cj.CheckpointError, match="other settings"):
            cj.train(URL, steps=60, **SETTINGS | {"seed": 1})
        save_earlier()
        with resume_run(remote_run) as save_later:
            with pytest.raises(cj.CheckpointError, match="taken over"):
                save_earlier()
            save_later()
    assert get_latest_step(remote_run) == 62


def test_a_flag_for_a_local_file_rejects_a_url(command, finished, capsys):
    with pytest.raises(SystemExit):
        command("plot", finished, "--out", "gs://bucket/plot.png")
    assert "is a URL" in capsys.readouterr().err

"""Runs under real interruptions and real corruption."""

import ctypes
import json
import os
import random
import re
import shutil
import signal
import time
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

import cubejax as cj
from cubejax import devices
from cubejax.storage import checkpoint
from cubejax.storage.directories import list_step_directories
from cubejax.training.metrics import read_metrics
from cubejax.training.runs import open_run
from cubejax.training.step import CustomParts
from tests.helpers import ROOT, launch_python, wait_for_exit
from tests.training.helpers import (
    SETTINGS,
    assert_identical,
    assert_resumable,
    build_arguments,
    create_trainer,
    get_latest_step,
    wait_until,
)


def test_kills_and_signals_change_nothing(tmp_path, caplog):
    steps, rng, run = 200, random.Random(0), tmp_path / "run"
    snapshots = [tmp_path / f"snapshot{index}" for index in range(12)]

    def is_saving(directory=run):
        return any(directory.glob("steps/.*.partial"))

    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        start_step = get_latest_step(run)
        process = launch_python(*build_arguments(run, steps, "--save-steps", 2))
        try:
            wait_until(lambda start=start_step: get_latest_step(run) > max(start, 0), process)
            # A stopped process has written exactly what it would leave if it were killed.
            for index, snapshot in enumerate(snapshots if number == signal.SIGKILL else ()):
                process.send_signal(signal.SIGCONT)
                if index % 2:
                    wait_until(is_saving, process)
                time.sleep(rng.uniform(0, 0.02 if index % 2 else 0.15))
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                shutil.copytree(run, snapshot)
            process.send_signal(number)
            status, _, error = wait_for_exit(process)
        finally:
            process.kill()
        assert status == (130 if number == signal.SIGINT else -number)
        assert "Falling back" not in error
        assert number == signal.SIGKILL or f"Saved step {get_latest_step(run)}." in error
    assert sum(map(is_saving, snapshots)) >= 2
    for snapshot in snapshots:
        assert_resumable(snapshot)
    for directory in (run, tmp_path / "straight"):
        cj.train(directory, steps=steps, **SETTINGS)
    assert_identical(run, tmp_path / "straight")
    assert "Falling back" not in caplog.text
    recorded = [record["step"] for record in read_metrics(run)]
    assert recorded == sorted(set(recorded))


@pytest.mark.parametrize("is_saving", [False, True])
def test_keyboard_interrupt_in_the_library_leaves_a_resumable_run(
    finished, tmp_path, monkeypatch, is_saving
):
    def interrupt(*_):
        # It raises only if `train` has left Python's own handler in place.
        if get_latest_step(tmp_path) == 20:
            signal.raise_signal(signal.SIGINT)

    build_header = checkpoint._build_header
    with monkeypatch.context() as patch:
        if is_saving:
            patch.setattr(checkpoint, "_build_header", lambda *x: interrupt() or build_header(*x))
        callback = None if is_saving else interrupt
        with pytest.raises(KeyboardInterrupt):
            cj.train(tmp_path, steps=60, saving=cj.Saving(steps=20), watch=callback, **SETTINGS)
    assert get_latest_step(tmp_path) == 20
    cj.train(tmp_path, steps=60, **SETTINGS)
    assert_identical(tmp_path, finished)


def test_the_latest_few_and_the_best_are_kept(finished):
    validated = [record for record in read_metrics(finished) if "validation" in record]
    best = max(validated, key=lambda record: (record["validation"], record["step"]))["step"]
    steps = {int(directory.name) for directory in list_step_directories(finished)}
    assert steps == {40, 50, 60, best}
    assert cj.load_model(finished, best=True).training["steps"] == best


@pytest.mark.parametrize("corruption", ["truncate", "remove"])
def test_a_corrupt_checkpoint_falls_back_to_the_one_before(finished, run, caplog, corruption):
    path = max(
        list_step_directories(run)[0].glob("weights/*/d/*"), key=lambda path: path.stat().st_size
    )
    path.unlink() if corruption == "remove" else path.write_bytes(path.read_bytes()[:100])
    assert cj.load_model(run).training["steps"] == 50
    assert "Falling back" in caplog.text
    cj.train(run, steps=60, **SETTINGS)
    assert_identical(run, finished)


def test_a_full_disk_stops_the_run_and_loses_no_checkpoint(run):
    # Past this size every write fails, as on a full disk. Python ignores the signal.
    program = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))
runpy.run_path("train.py", run_name="__main__")
"""
    status, _, error = wait_for_exit(
        launch_python(
            "-c",
            program,
            *build_arguments(run, 61)[1:],
        )
    )
    assert status == 2
    path, cause = run / "steps", "File too large; earlier checkpoints are kept"
    assert re.fullmatch(rf"error: cannot write {path}/\d+: {cause}", error.splitlines()[-1])
    assert "Traceback" not in error
    assert not list(run.rglob("*.partial"))
    assert cj.load_model(run).training["steps"] == 60
    assert_resumable(run)


def test_minutes_count_across_resumes(run):
    elapsed = cj.load_model(run).training["seconds"]
    assert cj.train(run, minutes=elapsed / 61, **SETTINGS).training["steps"] == 60
    extended = cj.train(run, minutes=(elapsed + 0.01) / 60, **SETTINGS).training
    assert extended["steps"] > 60
    assert extended["seconds"] > elapsed


def test_init_trains_a_model_further_under_new_settings(finished, tmp_path):
    parent = cj.load_model(finished)
    child = cj.train(
        tmp_path,
        init=finished,
        steps=1,
        target="monte-carlo",
        optimizer="sgd",
        learning_rate=1e-6,
        batch_size=8,
        walk_length=2,
    )
    np.testing.assert_allclose(
        child.params["value"]["kernel"], parent.params["value"]["kernel"], atol=1e-5
    )
    assert (child.architecture.heads, child.training["started_from"]["steps"]) == (("value",), 60)
    with pytest.raises(cj.CheckpointError, match="does not fit"):
        cj.train(tmp_path / "other" / "run", init=finished, hidden=[9])


def test_init_is_refused_on_a_run_that_started_from_another_model(run, tmp_path):
    for step_count in (1, 2):  # The same call resumes.
        model = cj.train(tmp_path / "child", init=run, steps=step_count, **SETTINGS)
        assert model.training["steps"] == step_count
    with pytest.raises(cj.CheckpointError, match="did not start from the `init` model"):
        cj.train(run, init=tmp_path / "child", steps=61, **SETTINGS)


def test_other_settings_are_refused_with_the_fields_that_differ(run):
    before = (run / "run.json").read_text()
    with pytest.raises(
        cj.CheckpointError, match=r"seed \(0 there, 1 here\), refresh_every \(7 there, 8 here"
    ):
        cj.train(run, steps=60, **SETTINGS | {"seed": 1, "refresh_every": 8})
    assert (run / "run.json").read_text() == before


def test_a_second_process_is_refused(run, command):
    # flock excludes every other open file description, in this process too.
    with open_run(run):
        status, _, error = command("train", *build_arguments(run, 80)[1:])
    assert (status, "another process" in error) == (2, True)


@contextmanager
def deny_access(path):
    """Removes all permissions from `path`. Root runs without the capabilities that ignore them."""
    mode = path.stat().st_mode
    path.chmod(0)
    try:
        with drop_capabilities():
            yield
    finally:
        path.chmod(mode)


@contextmanager
def drop_capabilities():
    if os.geteuid() != 0:
        yield
        return
    libc = ctypes.CDLL(None)
    header, data = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, data) == 0
    effective, data[0] = data[0], 0
    assert libc.capset(header, data) == 0
    try:
        yield
    finally:
        data[0] = effective
        libc.capset(header, data)


@pytest.mark.parametrize("name", ["..", ".", "steps", "steps/000000060", "steps/000000060/weights"])
def test_a_denied_permission_is_not_reported_as_missing_or_corrupt(run, name):
    with deny_access((run / name).resolve()):
        with pytest.raises(cj.CheckpointError, match="Permission denied"):
            cj.load_model(run)
        with pytest.raises(cj.CheckpointError, match="Permission denied"):
            cj.train(run, steps=60, **SETTINGS)
    assert get_latest_step(run) == 60


@pytest.mark.parametrize("name", ["thesis.txt", "thesis.txt~", ".hidden", "run.json"])
def test_a_directory_that_is_not_a_run_is_left_alone(finished, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(cj.CheckpointError):
        cj.train(tmp_path, steps=1)
    with pytest.raises(cj.CheckpointError, match="already exists"):
        cj.export_model(cj.load_model(finished), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


@pytest.mark.parametrize("name", ["run.json", "steps/000000060/model.json"])
def test_a_newer_format_is_refused_not_skipped(run, name):
    (run / name).write_text(json.dumps(json.loads((run / name).read_text()) | {"format": 2}))
    with pytest.raises(cj.CheckpointError, match=r"format 2.*upgrade"):
        cj.train(run, steps=80, **SETTINGS)
    assert get_latest_step(run) == 60


def test_format_1_still_loads_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(devices.Backend, "default_precision", "float32")
    fixtures = shutil.copytree(ROOT / "tests/fixtures/format1", tmp_path / "format1")
    expected = json.loads((fixtures / "expected.json").read_text())
    state = cj.read_cube(expected["scramble"]).state[None]
    for name in ("model", "run"):
        prediction = cj.load_model(fixtures / name).predict(state)
        np.testing.assert_allclose(prediction.distance[0], expected["distance"], atol=1e-3)
        np.testing.assert_allclose(
            prediction.action_log_policy[0], expected["log_policy"], atol=1e-3
        )
    config = json.loads((fixtures / "run/run.json").read_text())["config"]
    # Left to the defaults, which have changed, these must come from the run.
    del config["walk_rule"], config["walk_length"]
    model = cj.train(fixtures / "run", **config | {"steps": config["steps"] + 1})
    assert model.training["steps"] == config["steps"] + 1
    # Only the stored optimiser, frozen network and buffer lead to this.
    assert read_metrics(fixtures / "run")[-1]["loss"] == pytest.approx(
        expected["later_loss"], rel=1e-3
    )


def test_optimizer_state_survives_other_names_and_fields_in_optax(run):
    def upgrade_state(state):
        adam, muon = (state[0].inner_states[name].inner_state[0] for name in ("adam", "muon"))
        counter, constant = np.int32(0), np.ones(2, np.float32)
        return {"a": [counter, constant, muon.mu, muon.count], "b": [adam.count, adam.mu, adam.nu]}

    def restore_state(initialize):
        factory = lambda learning_rate: optax.GradientTransformation(initialize, None)  # noqa: E731
        return opened.restore(replace(trainer, custom=CustomParts(optimizer=factory)))[0]

    trainer = create_trainer(**SETTINGS)
    with open_run(run) as opened:
        expected = upgrade_state(opened.restore(trainer)[0].optimizer)
        expected["a"][0] = 60
        restored = restore_state(lambda p: upgrade_state(trainer.create_optimizer().init(p)))
        jax.tree.map(np.testing.assert_array_equal, restored.optimizer, expected)
        # A further moment has no correct default.
        with pytest.raises(cj.CheckpointError, match=r"optimizer/1/Dense_0/kernel is missing"):
            restore_state(lambda params: [params] * 3)
    assert "inner_state" not in (run / "steps/000000060/model.json").read_text()


def test_export_and_plot(command, finished, tmp_path):
    assert command("export", finished, tmp_path / "model")[0] == 0
    assert not (tmp_path / "model/training").exists()
    files = [path for path in (tmp_path / "model").rglob("*") if path.is_file()]
    assert not any(bytes(tmp_path) in path.read_bytes() for path in files)
    assert command("solve", "R U", "--ckpt", tmp_path / "model", "--json")[0] == 0
    assert command("plot", finished, "--out", tmp_path / "plot.png")[0] == 0
    assert (tmp_path / "plot.png").read_bytes()[1:4] == b"PNG"


def test_tensorboard_reads_the_metrics(finished):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(finished / "tensorboard")).Reload().Scalars("loss")
    assert [e.value for e in events] == pytest.approx([r["loss"] for r in read_metrics(finished)])

"""One small run that many tests share, so that its programs are compiled once."""

import time
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np

import cubejax as cj
from cubejax.devices import Backend
from cubejax.storage import checkpoint
from cubejax.storage.directories import list_step_directories
from cubejax.training.presets import create_request
from cubejax.training.runs import open_run
from cubejax.training.sizing import build_trainer, resolve_defaults
from tests.helpers import wait_for_exit

# Small, but with every kind of state: Muon and Adam, a frozen network, a buffer, a schedule.
SETTINGS = {
    "network": "mlp",
    "hidden": [8],
    "batch_size": 30,
    "walk_length": 4,
    "replay_size": 90,
    "refresh_every": 7,
    "bellman_share": 0.5,
    "learning_rate": 0.01,
}


def create_trainer(**settings):
    request, backend = create_request(settings), Backend.from_devices()
    puzzle = cj.cube(3, metric=request.metric)
    return build_trainer(resolve_defaults(request, puzzle, backend), puzzle, backend)


def build_arguments(out, steps, *extra):
    pairs = [(f"--{k.replace('_', '-')}", *np.atleast_1d(v)) for k, v in SETTINGS.items()]
    settings = [value for pair in pairs for value in pair]
    return ["train.py", "--out", out, "--steps", steps, *settings, *extra]


def get_latest_step(run):
    return max((int(directory.name) for directory in list_step_directories(run)), default=-1)


def read_all_arrays(run):
    latest = list_step_directories(run)[0]
    return [checkpoint.read_arrays(latest, item) for item in ("weights", "training")]


def assert_identical(run, other):
    jax.tree.map(np.testing.assert_array_equal, read_all_arrays(run), read_all_arrays(other))


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, wait_for_exit(process)
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextmanager
def resume_run(directory):
    """Resumes without compiling a training step, and yields a function that saves the next step."""
    with open_run(directory) as run:
        run.store_config(run.read_config())
        state, _ = run.restore(create_trainer(**SETTINGS))
        yield lambda: run.save(cj.load_model(directory), replace(state, step=state.step + 1))


def assert_resumable(directory):
    step = get_latest_step(directory)
    with resume_run(directory) as save_next_step:
        save_next_step()
    assert get_latest_step(directory) == step + 1
    assert set((directory / "steps").iterdir()) == set(list_step_directories(directory))

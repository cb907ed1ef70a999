import inspect
import json
import math
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args, get_origin, get_type_hints

import chex
import jax
import numpy as np
import pytest

import cubejax as cj
from cubejax import devices
from cubejax.cli import training_progress
from cubejax.devices import Backend
from cubejax.training import session, sizing
from cubejax.training.compiled import CompiledTrainer
from cubejax.training.config import TrainRequest, TrainSettings
from cubejax.training.metrics import read_metrics
from cubejax.training.optimizer import create_optimizer_factory
from cubejax.training.presets import create_request
from cubejax.training.sizing import resolve_defaults
from cubejax.training.step import TrainState
from tests.training.helpers import SETTINGS, build_arguments, create_trainer

CUBE = cj.cube(3)
SMALL = {"channels": 8, "hidden": [64, 32], "blocks": 1, "batch_size": 64}


def train_steps(trainer, step_count):
    progress = np.linspace(0, 1, step_count, endpoint=False).tolist()
    return CompiledTrainer.compile(trainer).advance(trainer.create_state(), 0, progress, 0)


def test_a_tiny_model_really_learns(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "_SECONDS_BETWEEN_TENTHS", math.inf)  # Validate only at the end.
    model = cj.train(tmp_path, steps=200, walk_length=8, **SMALL)
    assert read_metrics(tmp_path)[-1]["solved"]["3"] > 0.9
    blank = jax.tree.map(np.zeros_like, model.params)
    states = cj.generate_walk(CUBE, 1, 100, 5, exact=True, no_cancel=True).states
    trained, untrained = (
        sum(
            result.solved
            for result in solver.solve(states, search="greedy", budget=10, table=False)
        )
        for solver in (cj.Solver(model), cj.Solver(replace(model, params=blank)))
    )
    assert untrained < 5
    assert trained > 60


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "monte-carlo", "encoding": "pieces", "depths": "curriculum"},
        {"preset": "deepcube", "head_width": 16, "replay_size": 512, "entropy_weight": 0.01},
        {"preset": "deepcubea", "refresh_every": 10},
        {"preset": "q-pivot", "channels": 16, "warmup_steps": 5},
        {"preset": "deepcubea", "network": "symmetric", "encoding": "pieces", "channels": 2},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_method_learns_to_undo_one_move(settings):
    trainer = create_trainer(
        **SMALL | settings | {"walk_length": 3, "learning_rate": 0.01, "batch_size": 64}
    )
    state, history = train_steps(trainer, 200)
    assert np.isfinite([metrics["loss"] for metrics in history]).all()
    puzzle = trainer.network.puzzle
    model = cj.Model(puzzle, trainer.config.architecture, state.params)

    @jax.jit
    def measure_accuracy(params):
        predict = replace(model, params=params).predict
        # Every sequence of two moves, except those that cancel.
        states = cj.children(cj.children(puzzle.solved)).reshape(-1)
        successors = cj.children(states)
        is_nearer = cj.is_solved(cj.children(successors)).any(-1)
        is_valid = ~cj.is_solved(states)
        if (costs := (prediction := predict(states)).q) is None:
            has_policy = prediction.log_policy is not None
            costs = -prediction.log_policy if has_policy else predict(successors).distance
        is_correct = is_nearer[np.arange(len(states)), costs.argmin(1)]
        return is_correct.mean(where=is_valid)

    assert measure_accuracy(state.params) > 0.3  # About 0.1 by chance.


def test_the_frozen_network_is_refreshed_at_each_interval():
    trainer = create_trainer(**SETTINGS)
    compiled, state = CompiledTrainer.compile(trainer), trainer.create_state()
    params = [jax.tree.map(np.array, state.params)]
    for step in range(1, 16):
        state, _ = compiled.advance(state, step - 1, [0], 0)
        params.append(jax.tree.map(np.array, state.params))
        assert not np.array_equal(params[-1]["value"]["bias"], params[-2]["value"]["bias"])
        chex.assert_trees_all_equal(state.frozen, params[step - step % 7])


@pytest.mark.parametrize(("mean_loss", "is_refreshed"), [(0.4, True), (0.6, False)])
def test_the_refresh_threshold_applies_to_the_mean_loss(mean_loss, is_refreshed):
    trainer = create_trainer(refresh_every=4, refresh_below=0.5)
    state = trainer.refresh_frozen(TrainState(4, 1.0, 0.0, None, 4 * mean_loss, None))
    assert (state.frozen, state.loss_since_refresh) == (is_refreshed, 0)


def test_bellman_labels_come_from_the_frozen_network():
    trainer = create_trainer(**SETTINGS)
    compiled, state = CompiledTrainer.compile(trainer), trainer.create_state()
    samples = compiled.sample(state.step, np.zeros(trainer.steps_per_sample, "f"))

    def compute_labels(**changes):
        buffer = jax.tree.map(np.array, state.buffer)
        arguments = buffer, replace(state, buffer=None, **changes), samples, state.step
        return compiled.make_batch[1](*arguments)[1].labels.distance

    other = jax.tree.map(lambda x: np.asarray(x) + 1, state.params)
    assert np.array_equal(compute_labels(params=other), compute_labels())
    assert not np.array_equal(compute_labels(frozen=other), compute_labels())


def test_the_signature_of_train_matches_the_settings():
    def get_types(cls):
        hints = get_type_hints(cls).items()
        return {k: Sequence[get_args(v)[0]] if get_origin(v) is tuple else v for k, v in hints}

    explicit = inspect.signature(cj.train).parameters.keys()
    expected = {k: v for k, v in get_types(TrainRequest).items() if k not in explicit}
    assert get_types(TrainSettings) == expected
    assert create_trainer().config.flatten().keys() == get_types(TrainRequest).keys()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            ["--preset", "deepcubea", "--target", "zero-goal"],
            "zero-goal target needs a policy head",
        ),
        (["--preset", "q-pivot", "--target", "walk"], "walk target needs a value and a policy"),
        (["--encoding", "stickers"], "symmetric network needs the pieces encoding"),
        (["--preset", "nope"], "unknown preset 'nope'"),
        (["--preset", "q-pivot", "--walk-length", "2"], "--walk-length of at least 3"),
        (["--hidden", "8", "0"], "--hidden"),
        (["--save-steps", "0"], "between saves"),
        (["--steps", "0"], "--steps"),
        (["--minutes", "nan"], "--minutes"),
        (["--replay-size", "2000000000", "--puzzle", "cube5"], "lower --replay-size"),
    ],
)
def test_bad_settings_are_refused_by_name(command, tmp_path, flags, cause):
    status, _, error = command("train", "--out", tmp_path / "run", *flags)
    assert status == 2
    assert cause in error
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learnig_rate = 1", "unknown key 'learnig_rate'; did you mean 'learning_rate'"),
        ('steps = "many"', "c.toml: --steps cannot be 'many': Expected `int"),
        ('optimizer = "lion"', "'lion'"),
        ("steps = ", "not TOML"),
    ],
)
def test_a_bad_config_file_is_refused_by_name(command, tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    status, _, error = command("train", "--config", tmp_path / "c.toml", "--out", tmp_path / "run")
    assert status == 2
    assert cause in error


def test_flags_override_the_file_and_the_file_the_preset(command, tmp_path):
    (tmp_path / "c.toml").write_text(
        '\ufeffpreset = "monte-carlo"\nbatch-size = 16\nhidden = [8]\nseed = 5'
    )
    flags = [
        "--config",
        tmp_path / "c.toml",
        "--seed=0",
        "--minutes",
        1e-4,
        "--out",
        tmp_path / "run",
    ]
    status, out, error = command("train", *flags)
    config = json.loads((tmp_path / "run/run.json").read_text())["config"]
    assert (status, config["encoding"], config["batch_size"], config["seed"]) == (
        0,
        "cubie-grid",
        16,
        0,
    )
    assert "mlp network (8 units" in error
    assert "solved by depth" in out


def test_a_run_that_diverges_stops_and_keeps_a_good_checkpoint(tmp_path):
    with pytest.raises(cj.DivergedError, match="last good checkpoint is kept"):
        cj.train(tmp_path, steps=50, weight_decay=1e6, **SETTINGS)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(cj.load_model(tmp_path).params))


def test_reported_metrics_do_not_depend_on_the_pace_of_the_loop(tmp_path):
    settings = SETTINGS | {"steps": 40}
    cj.train(tmp_path / "long-calls", **settings)
    cj.train(tmp_path / "short-calls", saving=cj.Saving(steps=37), **settings)
    first, second = (read_metrics(tmp_path / name)[-1] for name in ("long-calls", "short-calls"))
    assert first["loss"] == second["loss"]


def test_muon_orthogonalizes_attention_kernels_between_inputs_and_outputs():
    rng = np.random.default_rng(0)
    shapes = {"query": (16, 2, 8), "key": (16, 2, 8), "value": (16, 2, 8), "out": (2, 8, 16)}
    # As a 16 x 16 matrix each has rank 1, which orthogonalisation keeps. In any other shape its
    # rank is higher, and orthogonalisation there would not keep it at 1.
    gradient = {
        "attention": {
            name: {"kernel": np.outer(*rng.normal(size=(2, 16))).astype("f").reshape(shape)}
            for name, shape in shapes.items()
        }
    }
    rule = create_optimizer_factory("muon", 0.0)(1.0)
    updates, _ = rule.update(gradient, rule.init(gradient), gradient)
    for update in jax.tree.leaves(updates):
        singular_values = np.linalg.svd(update.reshape(16, 16), compute_uv=False)
        assert 0.6 < singular_values[0] < 1.2
        assert singular_values[1] < 0.01


def test_network_size_follows_the_example_budget():
    accelerator = replace(Backend.from_devices(), is_accelerator=True)
    configs = [
        resolve_defaults(create_request({"steps": steps}), CUBE, accelerator)
        for steps in (10, 20_000, 200_000)
    ]
    assert [(config.architecture.channels, config.batch_size) for config in configs] == [
        (16, 4096),
        (72, 4096),
        (128, 4096),
    ]


@pytest.mark.parametrize(
    ("step_seconds", "channels", "weight_decay"), [(1.0, 16, 0.05), (1e-5, 48, 4.2e-5)]
)
def test_minutes_are_converted_with_the_measured_step_time(
    monkeypatch, step_seconds, channels, weight_decay
):
    compiled = SimpleNamespace(measure_step_seconds=lambda: step_seconds)
    monkeypatch.setattr(sizing, "_compile_within_memory", lambda trainer: compiled)
    config, _ = sizing.plan_run(create_request({"minutes": 1}), CUBE, Backend.from_devices())
    assert (config.architecture.channels, config.weight_decay) == (channels, weight_decay)


def test_memory_check_counts_activations(monkeypatch, tmp_path):
    # The parameters and optimiser state take 0.3 MB, and one chunk's activations over 4 MB.
    monkeypatch.setattr(devices, "get_memory_bytes", lambda: 2_000_000)
    with pytest.raises(cj.CubejaxError, match="lower `batch_size` or the network's size"):
        cj.train(tmp_path, steps=1, **SMALL)


def test_piped_progress_is_printed_without_a_new_record(monkeypatch):
    lines, has_printed = [], threading.Event()

    def capture(text, **_):
        lines.append(text)
        if "step" in text:
            has_printed.set()

    monkeypatch.setattr(training_progress, "print", capture, raising=False)
    monkeypatch.setattr(training_progress, "SECONDS_PER_LINE", 0.01)
    with training_progress.report_progress(is_enabled=True) as watch:
        watch(
            {"step": 7, "progress": 0.5, "loss": 2, "examples_per_second": 1e3, "seconds_left": 90}
        )
        assert has_printed.wait(timeout=60)
    assert " 50%  step       7  loss 2.000  1,000 examples/s  1.5 min left\n" in lines


def test_training_announces_its_choices(command, tmp_path, monkeypatch):
    monkeypatch.setattr("cubejax.cli.train.get_gpu_install_hint", lambda: "install CUDA")
    status, _, error = command("train", *build_arguments(tmp_path, 40)[1:])
    assert status == 0
    assert re.search(r"install CUDA.*3,965 parameters.*batches of 30.*1 x cpu", error, re.DOTALL)
    assert re.search(r"1,200 examples in 40 steps, and [\d.]+ minutes", error)

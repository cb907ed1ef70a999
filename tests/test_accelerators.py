"""The programs for GPUs and TPUs: lowered for both, and run on the CPU against its own."""

import re
import shutil
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

import cubejax as cj
from cubejax import devices
from cubejax.devices import Backend
from cubejax.models.architecture import Architecture
from cubejax.models.model import build_network
from cubejax.solving.runner import prove_batch, search_batch
from cubejax.training.presets import PRESETS, create_request
from cubejax.training.sizing import build_trainer, resolve_defaults
from tests.helpers import ROOT, get_reference_facelets, has_uniform_faces

CUBE = cj.cube(3)
CPU = Backend.from_devices()
ACCELERATOR = replace(CPU, is_accelerator=True)


@pytest.fixture(scope="module")
def accelerator_solver(solver):
    return cj.Solver(solver.model, backend=ACCELERATOR)


def lower(function, *arguments):
    """StableHLO for CUDA and TPU."""
    traced = jax.jit(function).trace(*arguments)
    text = "".join(traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu"))
    assert "callback" not in text
    return text


def lower_training_step(**settings):
    config = create_request(settings)
    puzzle = cj.cube(3, metric=config.metric)
    trainer = build_trainer(resolve_defaults(config, puzzle, ACCELERATOR), puzzle, ACCELERATOR)

    def step(state):
        samples = trainer.sample(state.step, np.zeros(trainer.steps_per_sample, "f"))
        _, batch = trainer.make_batch(
            trainer.get_phase(1), state.buffer, state, samples, state.step
        )
        return trainer.refresh_frozen(trainer.update(state, batch, 0.5, 0.01)[0])

    return lower(step, jax.eval_shape(trainer.create_state))


def find_products(text):
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert products
    return products


@pytest.mark.parametrize("preset", PRESETS)
def test_training_step_lowers_in_bfloat16_without_conditionals(preset):
    text = lower_training_step(preset=preset, replay_size=20_000)
    assert not re.search(r"stablehlo\.(case|if)\b", text)
    assert any("bf16" in product for product in find_products(text))


@pytest.mark.parametrize("network", ["symmetric", "conv3d", "transformer"])
def test_float32_means_float32_in_every_product(network):
    text = lower_training_step(network=network, precision="float32", bellman_share=0)
    assert "bf16" not in text
    assert [product for product in find_products(text) if "HIGHEST" not in product] == []


@pytest.mark.parametrize("search", ["beam", "astar", "mcts", "greedy"])
def test_every_search_lowers(accelerator_solver, search):
    pipeline = accelerator_solver.create_pipeline(search=search)
    executor = pipeline.executor
    size = executor.get_batch_size(pipeline.settings.first_search, 3)

    def run_both(search, heuristic, table, *cubes):
        proofs = prove_batch(executor.mesh, table, *cubes)
        return search_batch(executor.mesh, search, heuristic, table, *cubes), proofs

    cubes = CUBE.solved[None][np.zeros(size, int)], np.ones(size, bool)
    text = lower(
        run_both, pipeline.settings.first_search, executor.heuristic, executor.table, *cubes
    )
    assert any("xbf16>) -> tensor" in product for product in find_products(text))


@pytest.mark.parametrize(("search", "sizes"), [("beam", [1, 4, 42]), ("greedy", [1, 4, 1024])])
def test_a_search_is_padded_to_the_number_of_cubes(accelerator_solver, search, sizes):
    pipeline = accelerator_solver.create_pipeline(search=search)
    assert [
        pipeline.executor.get_batch_size(pipeline.settings.first_search, n) for n in (1, 3, 1000)
    ] == sizes


def test_accelerator_search_solves_cubes(accelerator_solver):
    states = cj.random_states(CUBE, 5, 3)
    for state, result in zip(states, accelerator_solver.solve(states, width=64), strict=True):
        assert has_uniform_faces(get_reference_facelets(result.solution, state.facelets()))
        assert result.qtm <= 30


@pytest.mark.parametrize(
    ("puzzle", "precision", "layer", "settings", "tolerance"),
    [
        (CUBE, "bfloat16", "fourier", {}, 0.05),
        (CUBE, "float32", "fourier", {"blocks": 2}, 1e-3),
        (CUBE, "float32", "dense", {"activation": "silu"}, 1e-3),
        (cj.cube(4), "float32", "fourier", {}, 1e-3),
        (cj.cube(3, moves="R U F"), "float32", "fourier", {}, 1e-3),
    ],
)
def test_outputs_and_gradients_match_the_float32_reference(
    puzzle, precision, layer, settings, tolerance
):
    architecture = Architecture(channels=4, heads=("value", "policy"), **settings)
    reference = build_network(puzzle, architecture, "float32", "fourier", CPU)
    network = build_network(puzzle, architecture, precision, layer, ACCELERATOR)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(reference.initialize_params, jax.random.key(0))
    params = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f"), shapes)
    states = cj.generate_walk(puzzle, 0, 32, 12).states

    def differentiate(network):
        def compute_loss(params):
            prediction = network.predict(network.prepare(params), states)
            return (prediction.distance - prediction.log_policy[:, 0]).sum(), prediction

        return jax.tree.leaves(jax.jit(jax.grad(compute_loss, has_aux=True))(params))

    for actual, expected in zip(differentiate(network), differentiate(reference), strict=True):
        assert actual.dtype == np.float32
        assert optax.tree.norm(actual - expected) < tolerance * optax.tree.norm(expected)


@pytest.mark.parametrize(
    ("has_driver", "platforms", "is_expected"),
    [(True, None, True), (False, None, False), (True, "cpu", False)],
)
def test_an_unused_nvidia_gpu_gets_an_install_hint(
    monkeypatch, tmp_path, has_driver, platforms, is_expected
):
    driver_file = tmp_path if has_driver else tmp_path / "absent"
    monkeypatch.setattr(devices, "_NVIDIA_DRIVER_FILES", [driver_file])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    jax.config.update("jax_platforms", platforms)
    try:
        assert (".[cuda]" in (devices.get_gpu_install_hint() or "")) == is_expected
    finally:
        jax.config.update("jax_platforms", "cpu")


def test_the_accelerator_command_at_a_tiny_size(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import accelerator

    checkpoints = shutil.copytree(ROOT / "checkpoints", tmp_path / "checkpoints")
    monkeypatch.setitem(accelerator.RECIPES, "cube3-qtm", accelerator.Recipe(1, "", 64))
    arguments = [
        *("--rehearse", "--models", "cube3-qtm", "--cube-count", "3", "--widths", "64"),
        *("--runs", str(tmp_path / "runs"), "--checkpoints", str(checkpoints)),
        "--train-flags=--network mlp --hidden 8 --batch-size 16",
    ]
    assert accelerator.main([*arguments, "--piece-minutes", "0.05", "--stages", "train"]) == 0
    assert "The same command continues" in capsys.readouterr().out
    assert accelerator.main([*arguments, "--minutes", "0.001"]) == 0
    output = capsys.readouterr().out
    assert output.count(": ok") == 6
    assert "not exported" in output
    assert "| 64 | 3 of 3 |" in output
    assert (
        cj.load_model(tmp_path / "runs/cube3-qtm")
        .training["commands"][-1]
        .startswith("python train.py")
    )

    # With the roles swapped, the better model replaces the worse.
    swapped = ["--runs", str(checkpoints), "--checkpoints", str(tmp_path / "runs")]
    assert accelerator.main([*arguments, *swapped, "--stages", "export"]) == 0
    assert cj.load_model(tmp_path / "runs/cube3-qtm").architecture.network == "symmetric"

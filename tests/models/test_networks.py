import chex
import jax
import numpy as np
import pytest

import cubejax as cj
from cubejax.models.architecture import Architecture
from cubejax.models.fourier import build_fourier_basis
from cubejax.models.matmul import mixed_precision_matmul
from cubejax.models.model import build_network
from cubejax.puzzles.actions import get_successors
from cubejax.puzzles.state import State
from cubejax.puzzles.symmetry import build_features, build_symmetry_group, get_active_features
from cubejax.storage.directories import find_shipped_model
from tests.helpers import get_reference_facelets

CUBE = cj.cube(3)
HEADS = ("value", "policy", "q")


def create_random_network(puzzle=CUBE, precision="float32", layer="fourier", **settings):
    """With every weight random: the heads start at zero, which would hide any error."""
    architecture = Architecture(**{"channels": 4, "hidden": (16,), "heads": HEADS} | settings)
    network = build_network(puzzle, architecture, precision, layer)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(network.initialize_params, jax.random.key(0))
    return network, jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f"), shapes)


def predict_states(network, params, states):
    return jax.jit(lambda p, s: network.predict(network.prepare(p), s))(params, states)


def compute_images(state, group):
    """[G] the state under each symmetry."""
    facts = build_features(state.puzzle).triples[
        np.sort(group.feature_images[:, get_active_features(state)])
    ]
    return State(facts[..., 1].astype(np.uint8), facts[..., 2].astype(np.uint8), state.puzzle)


@pytest.mark.parametrize(
    ("puzzle", "size"),
    [(CUBE, 96), (cj.cube(3, metric="htm"), 96), (cj.cube(3, moves="R U"), 8), (cj.cube(4), 48)],
)
def test_symmetries_map_actions_to_actions(puzzle, size):
    group, state = build_symmetry_group(puzzle), cj.random_states(puzzle, 0)
    assert len(np.unique(group.feature_images, axis=0)) == size
    successors = jax.device_get(get_successors(state, 1 + puzzle.has_inverse))
    of_images = jax.device_get(get_successors(compute_images(state, group), 1 + puzzle.has_inverse))
    for action, child in enumerate(successors):
        assert of_images[np.arange(size), group.action_images[:, action]] == compute_images(
            child, group
        )


def test_the_symmetries_include_rotating_mirroring_and_inverting():
    facelets = compute_images(cj.read_cube("R U F'").state, build_symmetry_group(CUBE)).facelets()
    assert {
        get_reference_facelets("F U L'"),
        get_reference_facelets("L' U' F"),
        get_reference_facelets("F U' R'"),
    } <= set(facelets)


@pytest.mark.parametrize("puzzle", [CUBE, cj.cube(3, moves="R U"), cj.cube(3, moves="R U F")])
def test_the_network_is_equivariant(puzzle):
    network, params = create_random_network(puzzle)
    group = network.group
    actual = predict_states(network, params, compute_images(cj.random_states(puzzle, 1), group))
    np.testing.assert_allclose(actual.distance, actual.distance[0], rtol=1e-4)
    for scores in (np.asarray(actual.action_log_policy), np.asarray(actual.action_q)):
        assert np.ptp(scores[0]) > 0.1
        renamed = np.take_along_axis(scores, group.action_images, axis=1)
        np.testing.assert_allclose(renamed, np.tile(scores[0], (len(group), 1)), atol=1e-3)


@pytest.mark.parametrize("symmetry", ["full", "spatial", "none"])
def test_the_fourier_layer_is_the_dense_layer(symmetry):
    states = cj.random_states(CUBE, 0, 5)
    fourier, dense = (
        predict_states(*create_random_network(layer=layer, symmetry=symmetry), states)
        for layer in ("fourier", "dense")
    )
    assert np.ptp(fourier.distance) > 0.01
    np.testing.assert_allclose(fourier.q, dense.q, atol=1e-3)


def test_bfloat16_agrees_with_float32():
    states, model = cj.random_states(CUBE, 0, 64), cj.load_model(find_shipped_model(CUBE))
    exact, rounded = (
        predict_states(build_network(CUBE, model.architecture, precision), model.params, states)
        for precision in ("float32", "bfloat16")
    )
    np.testing.assert_allclose(rounded.distance, exact.distance, atol=0.15)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.15)])
@pytest.mark.parametrize("shape", [(5, 12), (2, 5, 6)])
def test_a_product_has_the_gradient_of_matmul(precision, tolerance, shape):
    rng = np.random.default_rng(0)
    operands = rng.normal(size=shape).astype("f"), rng.normal(size=(4, 3, 7)).astype("f")
    weights = rng.normal(size=(*shape[:-1], 7)).astype("f")

    def compute_gradient(multiply):
        return jax.jit(jax.grad(lambda x: (weights * multiply(*x)).sum()))(operands)

    actual = compute_gradient(lambda left, right: mixed_precision_matmul(left, right, precision))
    expected = compute_gradient(lambda left, right: left @ right.reshape(*shape[:-2], -1, 7))
    chex.assert_trees_all_close(actual, expected, atol=tolerance)


@pytest.mark.parametrize("puzzle", [CUBE, cj.cube(2), cj.cube(3, moves="R U F")], ids=repr)
@pytest.mark.parametrize("staged", [False, True])
def test_the_fourier_basis_turns_every_shift_into_blocks(puzzle, staged):
    group = build_symmetry_group(puzzle)
    basis, size = build_fourier_basis(group, staged), len(group)
    transform = np.eye(size)[basis.elements]
    for stage in basis.stages:
        transform = stage @ transform.reshape(*stage.shape[:-2], stage.shape[-1], -1)
    transform = transform.reshape(*basis.shifts.shape[1:3], size)
    shifts = np.einsum("nih,knij,njg->khg", transform, basis.shifts, transform, optimize=True)
    np.testing.assert_allclose(shifts, np.eye(size)[group.compute_product_table().T], atol=1e-5)


@pytest.mark.parametrize("network", ["mlp", "residual", "conv3d"])
@pytest.mark.parametrize("encoding", ["pieces", "stickers", "cubie-grid"])
def test_only_the_cubie_grid_ignores_orientation(network, encoding):
    twisted = State(CUBE.solved.perm, np.array([1, 2] + [0] * 18, np.uint8), CUBE)
    states = jax.tree.map(lambda *x: np.stack(x), CUBE.solved, twisted, cj.apply_moves(twisted, 0))
    actual = predict_states(*create_random_network(network=network, encoding=encoding), states)
    assert actual.q.shape == actual.log_policy.shape == (3, 12)
    assert np.allclose(actual.q[0], actual.q[1]) == (encoding == "cubie-grid")
    assert not np.allclose(actual.q[1], actual.q[2])

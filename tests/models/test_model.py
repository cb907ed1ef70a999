"""`Model.predict` and the encodings, as a user calls them."""

import chex
import jax
import numpy as np
import pytest

import cubejax as cj
from tests.helpers import ROOT

CUBE = cj.cube(3)


@pytest.fixture(scope="module")
def model():
    return cj.load_model(ROOT / "tests/fixtures/format1/model")


def test_predict_is_pure_for_any_batch_shape(model):
    states = cj.apply_moves(CUBE.solved, np.array([[[0, 2], [4, 6]], [[cj.NO_MOVE] * 2, [8, 0]]]))
    prediction = model.predict(states)
    assert prediction.log_policy.shape == prediction.inverse_log_policy.shape == (2, 2, 12)
    assert (prediction.distance == 0).tolist() == [[False, False], [True, False]]
    mapped = jax.jit(jax.vmap(jax.vmap(model.predict)))(states)
    chex.assert_trees_all_close(mapped, prediction, atol=1e-4)


@pytest.mark.parametrize(("states", "expected"), [("R U", "a State"), (cj.cube(2).solved, "cube2")])
def test_predict_rejects_other_input(model, states, expected):
    with pytest.raises(cj.CubejaxError, match=expected):
        model.predict(states)


@pytest.mark.parametrize(
    ("encoding", "width", "total", "channels"),
    [("pieces", 480, 20, 24), ("stickers", 324, 54, 36), ("cubie-grid", 27, 13.5, 1)],
)
def test_encodings_keep_the_batch_shape(encoding, width, total, channels):
    states = cj.apply_moves(CUBE.solved, np.arange(6).reshape(2, 3, 1))
    flat, grid = jax.jit(lambda x: (cj.encode(x, encoding), cj.encode_grid(x, encoding)))(states)
    assert (flat.shape, grid.shape) == ((2, 3, width), (2, 3, 3, 3, 3, channels))
    for inputs in map(np.asarray, (flat, grid)):
        np.testing.assert_allclose(inputs.reshape(6, -1).sum(1), total, rtol=1e-5)
        assert len(np.unique(inputs.reshape(6, -1), axis=0)) == 6


def test_an_unknown_encoding_is_rejected():
    with pytest.raises(cj.CubejaxError, match=r"one of .*stickers.*, not 'sticker'"):
        cj.encode(CUBE.solved, "sticker")

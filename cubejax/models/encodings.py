"""States as network inputs, flat or on the cube's grid of cubies."""

import math
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.errors import CubejaxError
from cubejax.models.architecture import Encoding
from cubejax.puzzles import geometry
from cubejax.puzzles.cubes import Cube
from cubejax.puzzles.state import State
from cubejax.puzzles.symmetry import build_features, get_active_features


def encode(states: State, encoding: Encoding = "pieces") -> jax.Array:
    """Return float32 inputs [..., features] for `states` of any batch shape.

    "pieces" is a one-hot of the piece and its orientation at each position, for any puzzle. For a
    cube, "stickers" is a one-hot of each sticker's color, and "cubie-grid" is the index of the
    cubie in each cell, scaled to 0..1, with no orientation.
    """
    if encoding == "pieces":
        positions = build_features(states.puzzle).triples[:, 0]
        active = get_active_features(states.reshape(-1))[:, positions]
        inputs = jnp.asarray(active == np.arange(len(positions))[None], jnp.float32)
    elif encoding == "stickers":
        inputs = _encode_stickers(states.reshape(-1))
    else:
        inputs = encode_grid(states.reshape(-1), encoding)
    return inputs.reshape(*states.shape, math.prod(inputs.shape[1:]))


def encode_grid(states: State, encoding: Encoding = "pieces") -> jax.Array:
    """Return inputs [..., N, N, N, channels] for a 3D convolution over an NxNxN cube."""
    if encoding not in get_args(Encoding):
        raise CubejaxError(f"`encoding` must be one of {get_args(Encoding)}, not {encoding!r}")
    cube, batch = _get_cube(states), states.reshape(-1)
    cell_count, shape = cube.size**3, (cube.size,) * 3
    sticker_cells = np.ravel_multi_index(
        (geometry.get_cubie_points(cube.size).T + cube.size) // 2, shape
    )
    cells = sticker_cells[[stickers[0] for stickers in cube.pieces]]
    if encoding == "cubie-grid":
        indices = jnp.tile(jnp.arange(cell_count), (len(batch), 1))
        grid = indices.at[:, cells].set(jnp.asarray(cells)[batch.perm]) / (cell_count - 1)
    elif encoding == "stickers":
        grid = jnp.zeros((len(batch), cell_count, 6, 6))
        faces = geometry.get_sticker_faces(cube.size)
        grid = grid.at[:, sticker_cells, faces].set(_encode_stickers(batch))
    else:
        codes = get_active_features(batch) - build_features(cube).position_offset[None]
        grid = jnp.zeros((len(batch), cell_count, 24)).at[:, cells].set(jax.nn.one_hot(codes, 24))
    return grid.reshape(*states.shape, *shape, math.prod(grid.shape[2:]))


def _get_cube(states: State) -> Cube:
    if not isinstance(states.puzzle, Cube):
        raise CubejaxError(f"stickers and grids need a cube, not {states.puzzle.name}")
    return states.puzzle


def _encode_stickers(states: State) -> jax.Array:
    return jax.nn.one_hot(_get_cube(states).get_colors(states.perm, states.ori, xp=jnp), 6)

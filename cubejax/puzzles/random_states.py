"""States drawn uniformly from all that can be solved."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.puzzles.group import build_stabilizer_chain
from cubejax.puzzles.moves import broadcast_state, compose
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.sampling import Seed, convert_to_key, validate_size
from cubejax.puzzles.state import State


def random_states(puzzle: Puzzle, key: Seed, count: int | None = None) -> State:
    """`count` states drawn uniformly from all that can be solved; one state without `count`."""
    if count is not None:
        validate_size("count", count, 0)
    return _sample_states(puzzle, convert_to_key(key), () if count is None else (count,))


@partial(jax.jit, static_argnames=("puzzle", "shape"))
def _sample_states(puzzle: Puzzle, key: jax.Array, shape: tuple[int, ...]) -> State:
    # Every element is one product of a factor from each level.
    levels = [list(transversal.values()) for transversal in build_stabilizer_chain(puzzle).values()]
    sizes = np.array([len(level) for level in levels])
    factors = jax.tree.map(jnp.asarray, State(*puzzle.to_pieces(np.concatenate(levels)), puzzle))
    column_shape = (-1,) + (1,) * len(shape)
    level_stops = np.cumsum(sizes).reshape(column_shape)
    factor_indices = jax.random.randint(
        key, (len(sizes), *shape), level_stops - sizes.reshape(column_shape), level_stops
    )
    start = broadcast_state(puzzle.solved, shape)
    return jax.lax.scan(
        lambda state, index: (compose(state, factors[index]), None), start, factor_indices
    )[0]

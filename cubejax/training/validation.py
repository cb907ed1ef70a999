"""The fraction of fixed scrambles that the network solves greedily, with no goal table."""

from functools import cache, partial
from typing import Any

import jax
import numpy as np

from cubejax.models.base import Network
from cubejax.puzzles.moves import is_solved
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.state import State
from cubejax.puzzles.walks import WalkRule, walk_to_depths
from cubejax.search.goal_table import build_minimal_table
from cubejax.search.greedy import Greedy
from cubejax.search.heuristic import Heuristic

_STATES_PER_DEPTH = 50
_SEED = 2**31 - 1


def _choose_depths(puzzle: Puzzle) -> np.ndarray:
    return np.unique(np.linspace(0, puzzle.typical_depth, 8).round().astype(int)[1:].clip(1))


@cache
def _generate_states(puzzle: Puzzle) -> State:
    depths = np.repeat(_choose_depths(puzzle), _STATES_PER_DEPTH)
    rule = WalkRule(no_undo=True, no_cancel=True)
    walk = walk_to_depths(puzzle, jax.random.key(_SEED), depths, int(depths[-1]), rule)
    return jax.device_get(walk.states)


@jax.jit(static_argnums=(0, 1))
def _solve_greedily(
    network: Network, chunk_size: int, params: Any, table: Any, states: State
) -> jax.Array:
    heuristic = Heuristic.from_network(network, params, chunk_size)
    run = partial(Greedy(network.puzzle.typical_depth + 4).run, heuristic, table)
    return is_solved(states) | jax.vmap(run)(states, ~is_solved(states)).reached


def measure_solve_rates(network: Network, params: Any, chunk_size: int) -> dict[str, float]:
    """Return the solve rate at each scramble depth."""
    puzzle = network.puzzle
    table, states = build_minimal_table(puzzle), _generate_states(puzzle)
    solved = np.asarray(_solve_greedily(network, chunk_size, params, table, states))
    rates = solved.reshape(-1, _STATES_PER_DEPTH).mean(1)
    return dict(zip(map(str, _choose_depths(puzzle)), rates.tolist(), strict=True))

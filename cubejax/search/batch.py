"""Runs a search for a batch of states, as a pure function."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from cubejax.devices import Backend
from cubejax.errors import CubejaxError
from cubejax.puzzles.actions import convert_to_moves
from cubejax.puzzles.moves import NO_MOVE, apply_moves, is_solved
from cubejax.puzzles.state import State
from cubejax.search.base import Search, SearchResult, complete_path
from cubejax.search.beam import Beam
from cubejax.search.goal_table import GoalTable, build_minimal_table
from cubejax.search.heuristic import Heuristic, PredictFunction


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solutions:
    """The solutions of a batch of states [...]."""

    moves: jax.Array
    """[..., L] indices for `apply_moves`, followed by NO_MOVE."""
    lengths: jax.Array
    """[...] the number of moves; 0 where not solved."""
    solved: jax.Array


def run_search(
    predict: PredictFunction,
    params: Any,
    states: State,
    *,
    search: Search | None = None,
    table: GoalTable | None = None,
) -> Solutions:
    """Run `search`, by default a `Beam`, once from each state. Composes with jit and vmap.

    `predict(params, states)` returns a `Prediction`. Without `table`, only solved is a goal.
    """
    if table is not None and table.puzzle != states.puzzle:
        raise CubejaxError(f"`table` is for {table.puzzle}, not for {states.puzzle}")
    chunk_size = Backend.from_devices().chunk_size
    heuristic = Heuristic.from_function(states.puzzle, predict, params, chunk_size)
    table = table or build_minimal_table(states.puzzle)
    solutions = _solve_states(search or Beam(), heuristic, table, states.reshape(-1))
    return jax.tree.map(lambda x: x.reshape(states.shape + x.shape[1:]), solutions)


@jax.jit
def _solve_states(
    search: Search, heuristic: Heuristic, table: GoalTable, states: State
) -> Solutions:
    is_proven, proofs = table.find_shortest(states, jnp.ones(len(states), bool))
    results = jax.lax.map(
        lambda row: search_state(search, heuristic, table, *row),
        (states, ~is_proven),
        batch_size=len(states) if search.row_count else None,
    )
    paths = [(is_proven, proofs), (results.reached & ~is_proven, results.actions)]
    moves = jnp.hstack([jnp.where(mask[:, None], path, NO_MOVE) for mask, path in paths])
    solved = is_solved(apply_moves(states, moves))
    moves = jnp.take_along_axis(moves, jnp.argsort(moves == NO_MOVE, stable=True), axis=1)
    moves = jnp.where(solved[:, None], moves, NO_MOVE)
    return Solutions(moves, (moves != NO_MOVE).sum(1), solved)


def search_state(
    search: Search, heuristic: Heuristic, table: GoalTable, start: State, active: jax.Array
) -> SearchResult:
    """`search.run`, with each path completed from the table and converted to padded moves."""
    result = _validate_result(search, search.run(heuristic, table, start, active))
    actions = jnp.asarray(result.actions, jnp.int32)
    suffix = complete_path(table, start, actions, heuristic.side_count)
    convert = partial(convert_to_moves, start.puzzle, side_count=heuristic.side_count)
    return replace(
        result,
        actions=convert(jnp.append(actions, suffix)),
        walked=None if result.walked is None else convert(jnp.append(result.walked, suffix)),
        candidates=None if result.candidates is None else convert(result.candidates),
    )


def _validate_result(search: Search, result: object) -> SearchResult:
    name = f"{type(search).__name__}.run"
    if not isinstance(result, SearchResult):
        raise CubejaxError(f"{name} must return a SearchResult, not {type(result).__name__}")
    for field, rank in {"reached": 0, "actions": 1, "expanded": 0, "exhausted": 0}.items():
        if len(shape := jnp.shape(getattr(result, field))) != rank:
            expected = "(length,)" if rank else "()"
            raise CubejaxError(f"{name} returned {field} of shape {shape}; expected {expected}")
    return result

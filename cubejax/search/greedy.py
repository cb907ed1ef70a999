"""Greedy search: always the best action that leads to an unvisited state."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from cubejax.puzzles.actions import get_successors
from cubejax.puzzles.moves import NO_MOVE
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.state import State
from cubejax.search.base import Search, SearchResult, validate_count
from cubejax.search.goal_table import NOT_FOUND, GoalTable
from cubejax.search.hashing import compute_state_keys, is_same_key
from cubejax.search.heuristic import Heuristic

_MAX_BUDGET = 10_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Path:
    state: State
    actions: jax.Array
    visited_keys: jax.Array
    length: jax.Array
    active: jax.Array
    reached: jax.Array


@dataclass(frozen=True)
class Greedy(Search):
    """Follows the best action, and never revisits a state."""

    budget: int = 200
    """The maximum number of moves."""
    row_count = 1

    def __post_init__(self) -> None:
        validate_count("budget", self.budget, _MAX_BUDGET)

    def estimate_memory(self, puzzle: Puzzle, action_count: int) -> int:
        return self.budget * (24 + action_count)

    def describe_limit(self) -> str:
        return f"greedy ran out of its budget of {self.budget:,} moves: raise `budget`"

    def run(
        self, heuristic: Heuristic, table: GoalTable, start: State, active: jax.Array
    ) -> SearchResult:
        def advance(path: _Path) -> _Path:
            successors = get_successors(path.state, heuristic.side_count)
            keys, distances = compute_state_keys(successors), table.get_distance(successors)
            reached = distances.min() != NOT_FOUND
            scores = heuristic.score_actions(path.state[None], (path.active & ~reached)[None])
            is_visited = is_same_key(keys[:, None], path.visited_keys[None]).any(1)
            cost = jnp.where(is_visited, jnp.inf, scores.cost[0])
            action = jnp.where(reached, jnp.argmin(distances), jnp.argmin(cost))
            return _Path(
                state=successors[action],
                actions=path.actions.at[path.length].set(action),
                visited_keys=path.visited_keys.at[path.length + 1].set(keys[action], mode="drop"),
                length=path.length + 1,
                active=~reached & (cost.min() < jnp.inf) & (path.length + 1 < self.budget),
                reached=reached,
            )

        initial = _Path(
            state=start,
            actions=jnp.full(self.budget, NO_MOVE, jnp.int32),
            visited_keys=jnp.tile(compute_state_keys(start), (self.budget, 1)),
            length=jnp.int32(0),
            active=active,
            reached=jnp.bool(False),
        )
        path = jax.lax.while_loop(lambda path: path.active, advance, initial)
        expanded = path.length - path.reached
        return SearchResult(path.reached, path.actions, expanded, path.length < self.budget)

"""What A* and MCTS share: a budget of nodes, stored as rows of arrays."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from cubejax.puzzles.moves import NO_MOVE
from cubejax.puzzles.puzzle import Puzzle
from cubejax.search.base import Search, validate_coefficient, validate_count


@dataclass(frozen=True, kw_only=True)
class GraphSearch(Search):
    batch: int
    budget: int = 100_000
    """The maximum number of nodes."""
    bytes_per_edge: ClassVar[int]

    def __post_init__(self) -> None:
        validate_count("batch", self.batch)
        validate_count("budget", self.budget)
        for name in self.traced_options:
            validate_coefficient(name, getattr(self, name))
            object.__setattr__(self, name, 1.0 * getattr(self, name))  # An int32 could overflow.

    @property
    def capacity(self) -> int:
        return max(self.budget, self.batch)

    def estimate_memory(self, puzzle: Puzzle, action_count: int) -> int:
        return self.capacity * (self.bytes_per_edge * action_count + 4 * puzzle.num_positions + 100)

    def describe_limit(self) -> str:
        name = type(self).__name__.lower()
        return f"{name} ran out of its budget of {self.budget:,} nodes: raise `budget`"


def trace_path(
    parent_edge: jax.Array, edge: jax.Array, action_count: int, max_length: int
) -> jax.Array:
    """[max_length] the padded actions from the root up to and including `edge`.

    An edge is node x action_count + action. `parent_edge[node]` leads into a node; -1 at the root.
    """

    def step_back(edge: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        node, action = jnp.divmod(edge, action_count)
        return jnp.where(edge < 0, -1, parent_edge[node]), jnp.where(edge < 0, NO_MOVE, action)

    return jax.lax.scan(step_back, edge, length=max_length, reverse=True)[1]

"""A beam that continues after its first solution, and collects many different ones."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.puzzles.moves import NO_MOVE, broadcast_state
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.state import State
from cubejax.search.base import (
    SearchResult,
    complete_path,
    get_depth_limit,
    get_successor_distances,
)
from cubejax.search.beam import Beam, BeamLayer, trace_history
from cubejax.search.chunks import map_active
from cubejax.search.goal_table import NOT_FOUND, GoalTable
from cubejax.search.heuristic import Heuristic

_EXTRA_LAYERS = 5
_MAX_EXITS_PER_LAYER = 128
_MAX_CANDIDATES = 4096


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Frontier:
    layer: BeamLayer
    cancelling: jax.Array
    """[W, A] the actions that would cancel an earlier action of each entry's path."""
    exits: jax.Array
    """[layers, exits] each layer's edges toward solved in the goal table; -1 is padding."""
    max_depth: jax.Array


class EnumeratingBeam(Beam):
    """Also accepts a start in the goal table. Its paths are `SearchResult.candidates`."""

    @property
    def candidate_count(self) -> int:
        return min(8 * self.row_count, _MAX_CANDIDATES)

    def estimate_memory(self, puzzle: Puzzle, action_count: int) -> int:
        path_bytes = 32 * self.candidate_count * get_depth_limit(puzzle)
        return super().estimate_memory(puzzle, action_count) + path_bytes

    def run(
        self, heuristic: Heuristic, table: GoalTable, start: State, active: jax.Array
    ) -> SearchResult:
        puzzle, action_count = start.puzzle, heuristic.action_count
        exit_count, depth_limit = min(_MAX_EXITS_PER_LAYER, self.row_count), get_depth_limit(puzzle)
        # A cube near solved may have no other solution shorter than the typical distance, and
        # only the second half of such a path lies in the table.
        min_depth = puzzle.typical_depth - min(table.radius, puzzle.typical_depth // 2)

        def is_searching(frontier: _Frontier) -> jax.Array:
            return frontier.layer.active_mask.any() & (frontier.layer.depth < frontier.max_depth)

        def advance(frontier: _Frontier) -> _Frontier:
            layer, cancelling = frontier.layer, frontier.cancelling
            # Under vmap this also runs for cubes that have finished.
            active_mask = layer.active_mask & is_searching(frontier)
            distances = get_successor_distances(
                heuristic, table, layer.states, active_mask, side_count=1
            )
            is_exit = (distances == distances.min(1, keepdims=True)) & (distances != NOT_FOUND)
            is_exit &= ~cancelling[:, : puzzle.num_moves] & puzzle.needed_moves[None]
            has_exit = is_exit.any(1)
            rows = jnp.flatnonzero(has_exit, size=exit_count, fill_value=-1)
            exits = jnp.where(rows < 0, -1, rows * action_count + is_exit[rows].argmax(1))
            last_depth = jnp.maximum(layer.depth + 1, min_depth)
            max_depth = jnp.where(has_exit.any(), last_depth + _EXTRA_LAYERS, depth_limit)

            if table.is_whole:  # Most entries have an exit, so keep those with most of it ahead.
                dropped = has_exit & (distances.min(1) <= layer.depth)
            else:
                dropped = _find_shared_paths(layer, has_exit, action_count)
            active_mask &= ~dropped | (layer.depth == 0)
            next_layer = self._expand_layer(
                heuristic,
                replace(layer, active_mask=active_mask),
                jnp.where(cancelling, jnp.inf, 0),
            )
            parent, action = jnp.divmod(next_layer.history[layer.depth], action_count)
            return _Frontier(
                layer=next_layer,
                cancelling=_update_cancelling(puzzle, cancelling[parent], action),
                exits=frontier.exits.at[layer.depth].set(exits),
                max_depth=jnp.minimum(frontier.max_depth, max_depth),
            )

        first = _Frontier(
            layer=self._create_first_layer(start, active),
            cancelling=jnp.zeros((self.row_count, action_count), bool),
            exits=jnp.full((depth_limit, exit_count), -1, jnp.int32),
            max_depth=jnp.int32(jnp.minimum(self.max_depth, depth_limit)),
        )
        last = jax.lax.while_loop(is_searching, advance, first)
        return SearchResult(
            reached=jnp.bool(False),
            actions=jnp.full(1, NO_MOVE),
            expanded=last.layer.expanded,
            candidates=self._trace_candidates(heuristic, table, start, last),
        )

    def _trace_candidates(
        self, heuristic: Heuristic, table: GoalTable, start: State, last: _Frontier
    ) -> jax.Array:
        """[candidates, L] the whole path through each of the earliest exits."""
        action_count, exit_count = last.cancelling.shape[1], last.exits.shape[1]
        depths, columns = jnp.nonzero(last.exits >= 0, size=self.candidate_count, fill_value=-1)
        paths = jax.vmap(partial(trace_history, last.layer.history, action_count=action_count))(
            last.exits[depths, columns], depths + 1
        )

        def complete_paths(table: GoalTable, rows: tuple[State, jax.Array]) -> jax.Array:
            return jax.vmap(partial(complete_path, table, side_count=heuristic.side_count))(*rows)

        rows = (broadcast_state(start, depths.shape), paths)
        suffixes = map_active(complete_paths, table, rows, depths >= 0, exit_count)
        return jnp.where(depths[:, None] >= 0, jnp.hstack([paths, suffixes]), NO_MOVE)


def _find_shared_paths(layer: BeamLayer, selected: jax.Array, action_count: int) -> jax.Array:
    """[W] the entries that share most of their path with a `selected` one.

    They lie near its solution, so they would fill the beam with variations of it.
    """

    def get_parents(step: jax.Array, rows: jax.Array) -> jax.Array:
        return layer.history[layer.depth - 1 - step, rows] // action_count

    ancestors = jax.lax.fori_loop(0, layer.depth // 2, get_parents, jnp.arange(len(selected)))
    return jnp.zeros_like(selected).at[ancestors].max(selected)[ancestors]


def _update_cancelling(puzzle: Puzzle, cancelling: jax.Array, action: jax.Array) -> jax.Array:
    """[W, A] the mask after each entry's `action`. The two sides are independent."""
    turns = np.array(puzzle.move_amounts)[:, 0]
    side, move = jnp.divmod(action, puzzle.num_moves)
    sides, moves = np.divmod(np.arange(cancelling.shape[1]), puzzle.num_moves)
    same_side, same_turn = side[:, None] == sides[None], jnp.asarray(turns[:, None] == turns[moves])
    commutes = jnp.asarray(puzzle.turns_commute[np.ix_(turns, turns[moves])])
    inverts = jnp.asarray(puzzle.inverse_moves[:, None] == moves)[move]
    # In quarter turns a move may be repeated once, as in `U U`.
    is_repeat = (cancelling & same_side & inverts).any(1, keepdims=True)
    added = inverts | (same_turn[move] & (is_repeat | (puzzle.metric == "htm")))
    return jnp.where(same_side, (cancelling & commutes[move]) | added, cancelling)

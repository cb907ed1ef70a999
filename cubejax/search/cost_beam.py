"""A beam that minimises a total cost, with a model that knows only move counts."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.puzzles.actions import apply_action
from cubejax.puzzles.costs import MoveCosts
from cubejax.puzzles.invariants import lengths_share_parity, parity_allows_length
from cubejax.puzzles.moves import NO_MOVE
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.sequences import MoveSequence, merge_moves
from cubejax.puzzles.state import State
from cubejax.search.base import SearchResult, get_successor_distances
from cubejax.search.beam import Beam, BeamLayer, trace_history
from cubejax.search.chunks import map_active
from cubejax.search.goal_table import NOT_FOUND, GoalTable
from cubejax.search.heuristic import Heuristic

# Of a path's cost, against the policy's negative log-probability. Tuned on generated cubes: from
# about 1.2, a beam prefers cheap moves to progress, and may never arrive.
_COST_WEIGHT = 0.65
_EXTRA_LAYERS = 3
_MAX_EXITS_PER_LAYER = 256


@cache
def build_pair_costs(costs: MoveCosts, puzzle: Puzzle) -> np.ndarray:
    """[2, M + 1, M] what each of `puzzle`'s moves adds after another, or after none (row M).

    The second matrix is for the inverse side. The unit is the mean cost of a move.
    """

    def measure(moves: list[int]) -> int:
        turns = [
            (costs.puzzle.turn_names.index(puzzle.turn_names[turn]), amount)
            for turn, amount in merge_moves(puzzle, moves).turns
        ]
        return costs.measure(MoveSequence(costs.puzzle, tuple(turns)))

    matrices = [
        [
            [max(measure([*first, move]) - measure(first), 0) for move in moves]
            for first in (*([move] for move in moves), [])
        ]
        for moves in (range(puzzle.num_moves), puzzle.inverse_moves.tolist())
    ]
    return np.asarray(np.divide(matrices, np.mean(matrices[0][-1])), np.float32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Frontier:
    layer: BeamLayer
    path_costs: jax.Array
    """[W]"""
    last_moves: jax.Array
    """[W, 2] on each side; M before the first."""
    best_cost: jax.Array
    best_actions: jax.Array
    max_depth: jax.Array


@dataclass(frozen=True)
class CostBeam(Beam):
    """Prefers cheap paths, and continues after its first solution to find a cheaper, longer one."""

    pair_costs: Any = field(kw_only=True, repr=False)
    """From `build_pair_costs`."""

    traced_options = (*Beam.traced_options, "pair_costs")

    def run(
        self, heuristic: Heuristic, table: GoalTable, start: State, active: jax.Array
    ) -> SearchResult:
        puzzle, move_count = start.puzzle, start.puzzle.num_moves
        pair_costs = jnp.asarray(self.pair_costs)

        def is_searching(frontier: _Frontier) -> jax.Array:
            layer = frontier.layer
            is_open = layer.active_mask.any() & (layer.depth < frontier.max_depth)
            return is_open & self._allows_depth(layer, layer.depth)

        def advance(frontier: _Frontier) -> _Frontier:
            # Under vmap this also runs for cubes that have finished.
            layer = frontier.layer
            active_mask = layer.active_mask & is_searching(frontier)
            sides = range(heuristic.side_count)
            step_costs = jnp.hstack([pair_costs[i][frontier.last_moves[:, i]] for i in sides])
            child_costs = frontier.path_costs[:, None] + step_costs
            may_exit = parity_allows_length(puzzle, start.perm, layer.depth + 1 + table.radius)
            distances = get_successor_distances(
                heuristic, table, layer.states, active_mask & may_exit, side_count=1
            )
            frontier = self._record_exits(heuristic, table, frontier, child_costs, distances)
            # An entry with an exit would fill the beam with variations of its solution.
            active_mask &= (distances == NOT_FOUND).all(1) & (layer.depth + 1 < frontier.max_depth)
            next_layer = self._expand_layer(
                heuristic,
                replace(layer, active_mask=active_mask),
                penalty=_COST_WEIGHT * child_costs,
            )
            parent, action = jnp.divmod(next_layer.history[layer.depth], heuristic.action_count)
            side, move = jnp.divmod(action[:, None], move_count)
            return replace(
                frontier,
                layer=next_layer,
                path_costs=child_costs[parent, action],
                last_moves=jnp.where(side == np.arange(2)[None], move, frontier.last_moves[parent]),
            )

        layer = self._create_first_layer(start, active)
        first = _Frontier(
            layer=layer,
            path_costs=jnp.zeros(self.row_count),
            last_moves=jnp.full((self.row_count, 2), move_count, jnp.int32),
            best_cost=jnp.float32(jnp.inf),
            best_actions=jnp.full(len(layer.history), NO_MOVE, jnp.int32),
            max_depth=jnp.int32(len(layer.history)),
        )
        last = jax.lax.while_loop(is_searching, advance, first)
        return SearchResult(last.best_cost < jnp.inf, last.best_actions, last.layer.expanded)

    def _record_exits(
        self,
        heuristic: Heuristic,
        table: GoalTable,
        frontier: _Frontier,
        child_costs: jax.Array,
        distances: jax.Array,
    ) -> _Frontier:
        """Keep the cheapest path into the table, with the cost of the table's moves counted."""
        layer, pair_costs = frontier.layer, jnp.asarray(self.pair_costs[0])
        move_count = distances.shape[1]
        estimates = jnp.where(
            distances == NOT_FOUND, jnp.inf, child_costs[:, :move_count] + distances
        )
        best_estimates, rows = jax.lax.top_k(
            -estimates.min(1), min(_MAX_EXITS_PER_LAYER, self.row_count)
        )
        moves, is_exit = estimates[rows].argmin(1), best_estimates > -jnp.inf

        def measure_suffixes(
            shared: tuple[GoalTable, jax.Array], exits: tuple[State, jax.Array, jax.Array]
        ) -> jax.Array:
            table, pair_costs = shared
            states, moves, closing = exits
            suffixes = jax.vmap(table.extract_path)(apply_action(states, moves, side_count=1))
            path, is_move = jnp.hstack([moves[:, None], suffixes]), suffixes != NO_MOVE
            last = path[jnp.arange(len(path)), is_move.sum(1)]
            # The inverse side's moves follow the suffix, and the first may combine with its last.
            saving = pair_costs[move_count, closing] - pair_costs[last, closing]
            suffix_costs = jnp.where(is_move, pair_costs[path[:, :-1], suffixes], 0).sum(1)
            return suffix_costs - jnp.where(closing < move_count, saving, 0)

        inverse_moves = jnp.append(layer.states.puzzle.inverse_moves, move_count)
        exits = layer.states[rows], moves, inverse_moves[frontier.last_moves[rows, 1]]
        suffix_costs = map_active(measure_suffixes, (table, pair_costs), exits, is_exit, 32)
        totals = jnp.where(is_exit, child_costs[rows, moves] + suffix_costs, jnp.inf)
        best = totals.argmin()
        edge = rows[best] * heuristic.action_count + moves[best]
        actions = trace_history(layer.history, edge, layer.depth + 1, heuristic.action_count)
        extra_layers = _EXTRA_LAYERS + lengths_share_parity(layer.states.puzzle)
        last_depth = jnp.where(is_exit.any(), layer.depth + 1 + extra_layers, frontier.max_depth)
        return replace(
            frontier,
            best_cost=jnp.minimum(totals[best], frontier.best_cost),
            best_actions=jnp.where(
                totals[best] < frontier.best_cost, actions, frontier.best_actions
            ),
            max_depth=jnp.minimum(frontier.max_depth, last_depth),
        )

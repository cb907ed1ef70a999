"""Batched weighted A*, with reopening (Agostinelli et al. 2019).

The open list holds edges, and a state becomes a node only when its edge is taken. So memory
grows with the nodes expanded, and a model that scores moves is evaluated once for each.
"""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp

from cubejax.puzzles.actions import apply_action
from cubejax.puzzles.moves import broadcast_state
from cubejax.puzzles.state import State
from cubejax.search.base import MAX_PATH_LENGTH, SearchResult, get_successor_distances
from cubejax.search.goal_table import NOT_FOUND, GoalTable
from cubejax.search.graph import GraphSearch, trace_path
from cubejax.search.hashing import NodeIndex, compute_state_keys
from cubejax.search.heuristic import Heuristic

_UNREACHED = 2**30


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Graph:
    index: NodeIndex
    states: State
    cost: jax.Array
    """[N] moves on the best path known to each node."""
    parent_edge: jax.Array
    """[N] that path's last edge."""
    estimate: jax.Array
    """[N, A] the heuristic after each action."""
    priority: jax.Array
    """[N, A] weight x cost + heuristic for an open edge, else infinity."""
    min_priority: jax.Array
    """[N] the minimum of each row of `priority`, so that choosing edges need not read them all."""
    best_length: jax.Array
    """Of the shortest solution so far."""
    best_edge: jax.Array


@dataclass(frozen=True, kw_only=True)
class AStar(GraphSearch):
    """Expands the open edges with the lowest `weight` x path length + estimate."""

    weight: float = 0.4
    """1 is classic A*."""
    batch: int = 1000
    """Nodes expanded per step."""

    traced_options = ("weight",)
    bytes_per_edge = 16

    def run(
        self, heuristic: Heuristic, table: GoalTable, start: State, active: jax.Array
    ) -> SearchResult:
        action_count, capacity = heuristic.action_count, self.capacity

        def is_searching(graph: _Graph) -> jax.Array:
            # At weight 1 with an admissible heuristic, no open edge can then do better.
            may_improve = graph.min_priority.min() < self.weight * graph.best_length
            is_unsolved = (graph.best_edge < 0) & (graph.min_priority.min() < jnp.inf)
            should_continue = (is_unsolved | may_improve) & (graph.index.count < self.budget)
            return active & (should_continue | (graph.index.count == 0))

        def advance(graph: _Graph) -> _Graph:
            is_root = graph.index.count == 0
            graph, edges, taken = self._take_edges(graph)
            parent = edges // action_count
            states = apply_action(graph.states[parent], edges % action_count, heuristic.side_count)
            # The first step has no edge to take, and visits the start instead.
            return self._visit(
                heuristic,
                table,
                graph,
                jax.tree.map(lambda a, b: jnp.where(is_root, a[None], b), start, states),
                cost=jnp.where(is_root, 0, graph.cost[parent] + 1),
                parent_edge=jnp.where(is_root, -1, edges),
                valid=taken | (is_root & (jnp.arange(self.batch) == 0)),
            )

        empty = _Graph(
            index=NodeIndex.create(capacity),
            states=broadcast_state(start, (capacity,)),
            cost=jnp.full(capacity, _UNREACHED, jnp.int32),
            parent_edge=jnp.full(capacity, -1, jnp.int32),
            estimate=jnp.zeros((capacity, action_count)),
            priority=jnp.full((capacity, action_count), jnp.inf, jnp.float32),
            min_priority=jnp.full(capacity, jnp.inf, jnp.float32),
            best_length=jnp.int32(_UNREACHED),
            best_edge=jnp.int32(-1),
        )
        graph = jax.lax.while_loop(is_searching, advance, empty)
        path = trace_path(graph.parent_edge, graph.best_edge, action_count, MAX_PATH_LENGTH)
        exhausted = graph.min_priority.min() == jnp.inf
        return SearchResult(graph.best_edge >= 0, path, graph.index.count, exhausted)

    def _take_edges(self, graph: _Graph) -> tuple[_Graph, jax.Array, jax.Array]:
        """Close the best open edges. They all lie in the rows with the best minima."""
        nodes = jax.lax.top_k(-graph.min_priority, self.batch)[1]
        rows = graph.priority[nodes]
        score, flat_index = jax.lax.top_k(-rows.ravel(), self.batch)
        taken = (score > -jnp.inf) & (jnp.arange(self.batch) < self.budget - graph.index.count)
        closed = rows.ravel().at[jnp.where(taken, flat_index, rows.size)].set(jnp.inf, mode="drop")
        row, action = jnp.divmod(flat_index, rows.shape[1])
        edges = nodes[row] * rows.shape[1] + action
        return _set_priorities(graph, nodes, closed.reshape(rows.shape)), edges, taken

    def _visit(
        self,
        heuristic: Heuristic,
        table: GoalTable,
        graph: _Graph,
        states: State,
        cost: jax.Array,
        parent_edge: jax.Array,
        valid: jax.Array,
    ) -> _Graph:
        """Expand the unvisited states, and reopen those that are now reached more cheaply."""
        # Cheapest first, so that the first of several paths to a state is the one to keep.
        order = jnp.argsort(cost)
        states, cost, valid = states[order], cost[order], valid[order]
        index, node, is_new = graph.index.add(compute_state_keys(states), valid)
        improves = valid & (cost < graph.cost[node])
        rank = jnp.where(improves, jnp.arange(self.batch), self.batch)
        improves &= jnp.full(self.capacity, self.batch).at[node].min(rank)[node] == rank
        created, opened = (jnp.where(mask, node, self.capacity) for mask in (is_new, improves))

        scores = heuristic.score_actions(states, is_new)
        estimate = graph.estimate.at[created].set(scores.cost, mode="drop")
        distances = get_successor_distances(
            heuristic, table, states, improves, heuristic.side_count
        ).astype(int)
        lengths = jnp.where(distances == NOT_FOUND, _UNREACHED, cost[:, None] + 1 + distances)
        row, action = jnp.divmod(jnp.argmin(lengths), lengths.shape[1])
        is_shorter = lengths[row, action] < graph.best_length
        is_open = (distances == NOT_FOUND) & (cost[:, None] + 1 < MAX_PATH_LENGTH)
        priority = jnp.where(is_open, self.weight * (cost[:, None] + 1) + estimate[node], jnp.inf)
        return replace(
            _set_priorities(graph, opened, priority),
            index=index,
            states=jax.tree.map(
                lambda a, b: a.at[created].set(b, mode="drop"), graph.states, states
            ),
            cost=graph.cost.at[opened].set(cost, mode="drop"),
            parent_edge=graph.parent_edge.at[opened].set(parent_edge[order], mode="drop"),
            estimate=estimate,
            best_length=jnp.minimum(graph.best_length, lengths[row, action]),
            best_edge=jnp.where(is_shorter, node[row] * lengths.shape[1] + action, graph.best_edge),
        )


def _set_priorities(graph: _Graph, nodes: jax.Array, rows: jax.Array) -> _Graph:
    return replace(
        graph,
        priority=graph.priority.at[nodes].set(rows, mode="drop"),
        min_priority=graph.min_priority.at[nodes].set(rows.min(1), mode="drop"),
    )

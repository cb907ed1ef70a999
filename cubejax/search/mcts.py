"""Monte Carlo tree search with max backup and virtual loss (McAleer et al. 2018)."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp

from cubejax.puzzles.actions import apply_action, get_successors
from cubejax.puzzles.moves import broadcast_state
from cubejax.puzzles.state import State
from cubejax.search.base import SearchResult, get_depth_limit, get_successor_distances
from cubejax.search.goal_table import NOT_FOUND, GoalTable
from cubejax.search.graph import GraphSearch, trace_path
from cubejax.search.hashing import EMPTY, NodeIndex, compute_state_keys
from cubejax.search.heuristic import Heuristic


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Tree:
    index: NodeIndex
    states: State
    parent_edge: jax.Array
    """[N] the edge into each node."""
    child: jax.Array
    """[N, A] the node that each edge leads to, or EMPTY."""
    prior: jax.Array
    visits: jax.Array
    value: jax.Array
    """[N, A] the highest value seen below each edge; -infinity once it is closed."""
    score: jax.Array
    """[N, A] what a descent maximises, less the virtual losses of the batch so far."""
    exit_edge: jax.Array
    """An edge into the goal table, or -1."""


@dataclass(frozen=True, kw_only=True)
class MCTS(GraphSearch):
    """Monte Carlo tree search, followed by a shortest path through the explored states."""

    exploration: float = 1.0
    """The weight of the policy relative to the values."""
    virtual_loss: float = 0.2
    """The penalty on an edge for each earlier descent of the batch."""
    batch: int = 512
    """Descents per network call."""

    traced_options = ("exploration", "virtual_loss")
    bytes_per_edge = 48

    def run(
        self, heuristic: Heuristic, table: GoalTable, start: State, active: jax.Array
    ) -> SearchResult:
        action_count = heuristic.action_count

        def is_searching(tree: _Tree) -> jax.Array:
            has_edges = tree.value[0].max() > -jnp.inf
            return active & (tree.exit_edge < 0) & has_edges & (tree.index.count < self.budget)

        def advance(tree: _Tree) -> _Tree:
            is_root = tree.index.count == 0
            descent_count = jnp.minimum(tree.index.count * action_count // 2, self.batch)
            tree, paths = self._select_paths(tree, descent_count)
            length = (paths >= 0).sum(1)
            leaf = paths[jnp.arange(self.batch), length - 1]
            parent, action = jnp.divmod(leaf, action_count)
            at_leaf = (length > 0) & (tree.child[parent, action] == EMPTY)
            at_leaf &= jnp.cumsum(at_leaf) <= self.budget - tree.index.count
            states = apply_action(tree.states[parent], action, heuristic.side_count)
            # The first step has no tree to descend, and adds the start instead.
            states = jax.tree.map(lambda a, b: jnp.where(is_root, a[None], b), start, states)
            at_leaf |= is_root & (jnp.arange(self.batch) == 0)
            tree, value = self._expand(heuristic, table, tree, states, leaf, at_leaf)
            return self._rescore(self._back_up(tree, paths, length, value), paths)

        rows = jnp.zeros((self.capacity, action_count))
        empty = _Tree(
            index=NodeIndex.create(self.capacity),
            states=broadcast_state(start, (self.capacity,)),
            parent_edge=jnp.full(self.capacity, -1, jnp.int32),
            child=jnp.full(rows.shape, EMPTY, jnp.int32),
            prior=rows,
            visits=rows,
            value=rows,
            score=rows,
            exit_edge=jnp.int32(-1),
        )
        tree = jax.lax.while_loop(is_searching, advance, empty)
        shortest_edges = self._find_shortest_edges(heuristic, tree)
        max_length = get_depth_limit(start.puzzle) + 1
        return SearchResult(
            reached=tree.exit_edge >= 0,
            actions=trace_path(shortest_edges, tree.exit_edge, action_count, max_length),
            expanded=tree.index.count,
            exhausted=tree.value[0].max() == -jnp.inf,
            walked=trace_path(tree.parent_edge, tree.exit_edge, action_count, max_length),
        )

    def _select_paths(self, tree: _Tree, count: jax.Array) -> tuple[_Tree, jax.Array]:
        """[batch, depth] the edges of `count` descents, padded with -1.

        Each starts one step after the one before, so no two are ever at the same node. That
        gives what running them one after another would, in batch + depth steps.
        """
        action_count, depth = tree.value.shape[1], get_depth_limit(tree.states.puzzle)
        actions, level = jnp.arange(action_count), jnp.arange(depth)
        Carry = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

        def advance_descents(carry: Carry) -> Carry:
            time, node, scores, paths = carry
            score = scores[node]
            best = score.max(1)
            # An argmax made of reductions that CPUs vectorise.
            action = jnp.where(score == best[:, None], actions[None], action_count).min(1)
            is_active = (node != EMPTY) & (best > -jnp.inf)
            child = jnp.where(is_active, tree.child[node, action], EMPTY)
            # A leaf is expanded once, so it is closed to the rest of the batch.
            loss = jnp.where(child == EMPTY, jnp.inf, self.virtual_loss)
            row = jnp.where(is_active, node, self.capacity)
            next_root = jnp.where(time + 1 < count, 0, EMPTY)
            return (
                time + 1,
                jnp.concatenate([next_root[None], child[:-1]]),
                scores.at[row, action].add(-loss, mode="drop"),
                paths.at[time].set(jnp.where(is_active, node * action_count + action, -1)),
            )

        first = jnp.where((level == 0) & (count > 0), 0, EMPTY)
        by_time = jnp.full((self.batch + depth, depth), -1, jnp.int32)
        _, _, scores, by_time = jax.lax.while_loop(
            lambda carry: (carry[1] != EMPTY).any(),
            advance_descents,
            (jnp.int32(0), first, tree.score, by_time),
        )
        paths = by_time[jnp.arange(self.batch)[:, None] + level[None], level[None]]
        return replace(tree, score=scores), paths

    def _expand(
        self,
        heuristic: Heuristic,
        table: GoalTable,
        tree: _Tree,
        states: State,
        leaf: jax.Array,
        valid: jax.Array,
    ) -> tuple[_Tree, jax.Array]:
        """Add the unvisited states as nodes, and return their values; -infinity for the others."""
        action_count = tree.value.shape[1]
        index, node, is_new = tree.index.add(compute_state_keys(states), valid)
        scores = heuristic.score_actions(states, is_new)
        distances = get_successor_distances(heuristic, table, states, is_new, heuristic.side_count)
        row, action = jnp.divmod(jnp.argmin(distances), action_count)
        created = jnp.where(is_new, node, self.capacity)
        parent = jnp.where(is_new & (leaf >= 0), leaf // action_count, self.capacity)

        def write_rows(old: jax.Array, rows: jax.Array) -> jax.Array:
            return old.at[created].set(rows, mode="drop")

        # An edge starts at its child's value. A start at 0 would exceed every real value.
        # With a policy only the parent has a value, which an unvisited child inherits.
        estimate = scores.distance[:, None] if heuristic.has_policy else scores.remaining
        edge_value = jnp.where(scores.cost < jnp.inf, -estimate, -jnp.inf)
        prior = jnp.nan_to_num(jax.nn.softmax(-scores.cost))  # NaN if every cost is infinite.
        expanded_tree = replace(
            tree,
            index=index,
            states=jax.tree.map(write_rows, tree.states, states),
            parent_edge=write_rows(tree.parent_edge, leaf),
            child=tree.child.at[parent, leaf % action_count].set(node, mode="drop"),
            prior=write_rows(tree.prior, prior),
            score=write_rows(
                tree.score, self._compute_scores(prior, jnp.zeros_like(prior), edge_value)
            ),
            value=write_rows(tree.value, edge_value),
            exit_edge=jnp.where(
                distances.min() == NOT_FOUND, -1, node[row] * action_count + action
            ),
        )
        return expanded_tree, jnp.where(is_new, -scores.distance, -jnp.inf)

    def _back_up(self, tree: _Tree, paths: jax.Array, length: jax.Array, value: jax.Array) -> _Tree:
        node, action = jnp.divmod(paths, tree.value.shape[1])
        node = jnp.where(paths >= 0, node, self.capacity)
        descent, depth = jnp.arange(self.batch), paths.shape[1]
        last, last_action = node[descent, length - 1], action[descent, length - 1]
        child = tree.child[last, last_action]
        # A descent ends in a new node, a duplicate, a node with no edge available to this batch,
        # or at the depth limit. Close its edge unless it can still be used.
        is_open = (child != EMPTY) & (tree.value[child].max(1) > -jnp.inf) & (length < depth)
        is_new = value > -jnp.inf
        edge_value = tree.value.at[
            jnp.where(is_open & ~is_new, self.capacity, last), last_action
        ].set(jnp.where(is_open, value, -jnp.inf), mode="drop")
        ancestors = jnp.where(jnp.arange(depth)[None] < length[:, None] - 1, node, self.capacity)
        return replace(
            tree,
            value=edge_value.at[ancestors, action].max(
                jnp.broadcast_to(value[:, None], ancestors.shape), mode="drop"
            ),
            visits=tree.visits.at[node, action].add(1, mode="drop"),
        )

    def _compute_scores(self, prior: jax.Array, visits: jax.Array, value: jax.Array) -> jax.Array:
        scale = jnp.sqrt(jnp.maximum(visits.sum(1, keepdims=True), 1))
        return self.exploration * prior * scale / (1 + visits) + value

    def _rescore(self, tree: _Tree, paths: jax.Array) -> _Tree:
        """Recompute the scores of the nodes on `paths`, which removes their virtual losses."""

        def rescore_level(level: jax.Array, scores: jax.Array) -> jax.Array:
            node = paths[:, level] // scores.shape[1]
            updated = self._compute_scores(tree.prior[node], tree.visits[node], tree.value[node])
            return scores.at[jnp.where(node < 0, self.capacity, node)].set(updated, mode="drop")

        levels = (paths >= 0).any(0).sum()
        return replace(tree, score=jax.lax.fori_loop(0, levels, rescore_level, tree.score))

    def _find_shortest_edges(self, heuristic: Heuristic, tree: _Tree) -> jax.Array:
        """[N] the edge into each node by breadth-first search over all the explored states."""
        action_count, no_edge = tree.value.shape[1], jnp.iinfo(jnp.int32).max
        node, goal = jnp.arange(self.capacity), tree.exit_edge // action_count
        size = min(2 * heuristic.chunk_size, self.capacity)
        Carry = tuple[jax.Array, jax.Array]

        def expand_frontier(carry: Carry) -> Carry:
            parent_edge, frontier = carry
            order = jnp.flatnonzero(frontier, size=self.capacity + size, fill_value=EMPTY)

            def link_chunk(chunk_index: jax.Array, edges_in: jax.Array) -> jax.Array:
                nodes = jax.lax.dynamic_slice_in_dim(order, chunk_index * size, size)
                successors = get_successors(tree.states[nodes], heuristic.side_count)
                child = tree.index.find(compute_state_keys(successors))
                child = jnp.where(
                    (nodes != EMPTY)[:, None] & (child != EMPTY), child, self.capacity
                )
                edges = nodes[:, None] * action_count + jnp.arange(action_count)[None]
                return edges_in.at[child].min(edges, mode="drop")

            chunk_count = (frontier.sum() + size - 1) // size
            edges_in = jax.lax.fori_loop(
                0, chunk_count, link_chunk, jnp.full(self.capacity, no_edge)
            )
            is_new = (parent_edge == no_edge) & (edges_in != no_edge)
            return jnp.where(is_new, edges_in, parent_edge), is_new

        def is_searching(carry: Carry) -> jax.Array:
            return (goal >= 0) & (carry[0][goal] == no_edge) & carry[1].any()

        initial = (jnp.where(node == 0, -1, no_edge), node == 0)
        return jax.lax.while_loop(is_searching, expand_frontier, initial)[0]

"""The cheapest paths into a goal, by uniform-cost search from the goal and A* from the state.

It runs on the host, in NumPy: most such searches take less time than one compilation would.
A state is its slots' labels (see `puzzles.goals`). Shapes: S slots, M steps, N states.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, reduce

import numpy as np

from cubejax.puzzles.costs import MoveCosts, Turn

UNREACHABLE = 2**62
# These bound a table's build time to a few seconds.
_MAX_LEVEL_CANDIDATES, _MAX_CANDIDATES, _MAX_LEVELS = 5_000_000, 10_000_000, 300
_CHUNK_SIZE = 4096
# What the overhead of one expansion is worth, so that many small ones also exhaust a budget.
_MIN_EXPANSION_NODES = 500


@dataclass(frozen=True, eq=False)
class StepTable:
    """The steps of a `MoveCosts` as arrays."""

    turns: tuple[tuple[Turn, ...], ...]
    permutations: np.ndarray
    """[M, S]"""
    costs: np.ndarray
    """[M]"""
    may_follow: np.ndarray
    """[M + 1, M] False where steps merge, or commute and are out of order. Row M is the start."""

    @cached_property
    def child_weights(self) -> np.ndarray:
        return _build_key_weights(self.permutations)


@cache
def build_step_table(costs: MoveCosts) -> StepTable:
    puzzle, steps = costs.puzzle, tuple(costs.iterate_steps())
    permutations = [
        reduce(lambda a, b: a[b], (puzzle.turn_powers[turn][amount] for turn, amount in step))
        for step in steps
    ]
    groups = np.array([costs.get_group(step[0][0]) for step in steps])
    is_redundant = puzzle.turns_commute[np.ix_(groups, groups)] & (groups[:, None] >= groups)
    return StepTable(
        turns=steps,
        permutations=np.stack(permutations),
        costs=np.array([max(costs.table[turn] for turn in step) for step in steps]),
        may_follow=np.vstack([~is_redundant, np.ones(len(steps), bool)]),
    )


def _build_key_weights(permutations: np.ndarray) -> np.ndarray:
    """[2, S, M] weights whose product with a state gives its children's keys, in two halves.

    They have 36 bits, so that a float64 product, which is fast, is also exact.
    """
    slot_count = permutations.shape[1]
    weights = np.random.PCG64(0).random_raw(2 * slot_count).reshape(2, -1) >> 28
    return np.ascontiguousarray(weights[:, np.argsort(permutations).T], float)


def _compute_keys(states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[N, M] 64-bit keys."""
    low, high = (states.astype(float) @ weights).astype(np.uint64)
    return np.asarray(low + high * np.uint64(0x9E3779B97F4A7C15))


def _compute_own_keys(states: np.ndarray) -> np.ndarray:
    return _compute_keys(states, _build_key_weights(np.arange(states.shape[1])[None]))[:, 0]


def _permute(states: np.ndarray, rows: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    return states[rows[:, None], permutations]


@dataclass(frozen=True)
class CostTable:
    """The exact cost to the goal from every state that costs less than `outside_cost`."""

    keys: np.ndarray
    """[N] sorted."""
    costs: np.ndarray
    outside_cost: int
    """A lower bound for every other state; UNREACHABLE if the table has all that reach the goal."""

    def look_up(self, keys: np.ndarray) -> np.ndarray:
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(
            self.keys[indices] == keys, self.costs[indices].astype(int), self.outside_cost
        )


def build_cost_table(goal: np.ndarray, steps: StepTable) -> CostTable:
    """Dijkstra's algorithm from `goal` [S], all the states of one cost at a time."""
    inverses = np.argsort(steps.permutations).astype(np.uint8)
    groups = {int(cost): inverses[steps.costs == cost] for cost in np.unique(steps.costs)}
    weights = {cost: _build_key_weights(group) for cost, group in groups.items()}
    keys, costs = _compute_own_keys(goal[None]), np.zeros(1, np.int64)
    # For each cost still to come, the states and the step cost that lead to it.
    pending = {cost: [(goal[None], cost)] for cost in groups}
    total_count = 0
    for level_count in itertools.count():
        if not pending:
            return CostTable(keys, costs, UNREACHABLE)
        sources = pending.pop(level_cost := min(pending))
        counts = [len(states) * len(groups[cost]) for states, cost in sources]
        total_count += sum(counts)
        is_too_large = sum(counts) > _MAX_LEVEL_CANDIDATES or total_count > _MAX_CANDIDATES
        if is_too_large or level_count == _MAX_LEVELS:
            break
        candidates = [
            _compute_keys(states[start : start + _CHUNK_SIZE], weights[cost]).ravel()
            for states, cost in sources
            for start in range(0, len(states), _CHUNK_SIZE)
        ]
        level_keys, indices = np.unique(np.concatenate(candidates), return_index=True)
        insertion_points = np.searchsorted(keys, level_keys)
        is_new = keys[insertion_points.clip(max=len(keys) - 1)] != level_keys
        keys = np.insert(keys, insertion_points[is_new], level_keys[is_new])
        costs = np.insert(costs, insertion_points[is_new], level_cost)
        if not is_new.any():
            continue
        if is_new.sum() * len(groups[min(groups)]) > _MAX_LEVEL_CANDIDATES:
            # Too many to expand, so their states are never needed.
            level_cost = min(level_cost + min(groups), *pending, UNREACHABLE)
            break
        parts, bounds = [], np.cumsum([0, *counts])
        for (states, cost), start, stop in zip(sources, bounds, bounds[1:], strict=False):
            selected = indices[is_new & (indices >= start) & (indices < stop)] - start
            rows, columns = np.divmod(selected, len(groups[cost]))
            parts.append(_permute(states, rows, groups[cost][columns]))
        level_states = np.concatenate(parts)
        for cost in groups:
            pending.setdefault(level_cost + cost, []).append((level_states, cost))
    return CostTable(keys, costs, level_cost)


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Tree nodes with one cost so far and one estimate. States are built only for expansion."""

    parents: _Nodes | None
    parent_states: np.ndarray
    rows: np.ndarray
    """[N] each node's row in `parent_states`."""
    steps: np.ndarray
    """[N] the step from there; M for a root."""
    keys: np.ndarray

    def __getitem__(self, index: slice) -> _Nodes:
        arrays = (array[index] for array in (self.rows, self.steps, self.keys))
        return _Nodes(self.parents, self.parent_states, *arrays)

    def trace_path(self, index: int) -> tuple[int, tuple[int, ...]]:
        """The root's index and the steps from it."""
        if self.parents is None:
            return int(self.rows[index]), ()
        root, path = self.parents.trace_path(self.rows[index])
        return root, (*path, int(self.steps[index]))


@dataclass(frozen=True)
class ExactResult:
    paths: tuple[tuple[int, tuple[int, ...]], ...]
    """The cheapest paths in order, each as its root's index and its steps."""
    lower_bound: int
    """On the cost of every other path; UNREACHABLE if there is none."""
    expanded: int


def _group_by_bound(
    parents: _Nodes | None,
    states: np.ndarray,
    edges: tuple[np.ndarray, np.ndarray, np.ndarray],
    costs: np.ndarray,
    table: CostTable,
) -> Iterator[tuple[int, int, _Nodes]]:
    """Nodes by their total estimate and their remaining one. `edges` are rows, steps and keys."""
    remaining = table.look_up(edges[2])
    order = np.lexsort((remaining, costs))
    costs, remaining = costs[order], remaining[order]
    nodes = _Nodes(parents, states, *(array[order] for array in edges))
    starts = np.flatnonzero((costs[1:] != costs[:-1]) | (remaining[1:] != remaining[:-1])) + 1
    for start, stop in itertools.pairwise([0, *starts.tolist(), len(order)]):
        if start < stop and (estimate := int(remaining[start])) < UNREACHABLE:
            yield int(costs[start]) + estimate, estimate, nodes[start:stop]


def find_cheapest_paths(
    table: CostTable, steps: StepTable, roots: np.ndarray, path_count: int, max_nodes: int
) -> ExactResult:
    """Up to `path_count` paths from any of `roots` [N, S], generating about `max_nodes` at most.

    A path ends where it first meets the goal, and has no step that leaves its state unchanged.
    """
    step_count, root_count = len(steps.costs), len(roots)
    permutations = np.vstack([steps.permutations, np.arange(roots.shape[1])])
    edges = np.arange(root_count), np.full(root_count, step_count), _compute_own_keys(roots)
    groups = _group_by_bound(None, roots, edges, np.zeros(root_count, int), table)
    queue: list[tuple[int, int, int, _Nodes]] = []
    paths: list[tuple[int, tuple[int, ...]]] = []
    tie_breaker, node_count, expanded = itertools.count(), 0, 0
    while True:
        # At equal totals the nodes nearest to the goal come first, so the search ends early.
        for total, remaining, nodes in groups:
            heapq.heappush(queue, (total, remaining, next(tie_breaker), nodes))
        if not queue or len(paths) == path_count or node_count > max_nodes:
            return ExactResult(tuple(paths), queue[0][0] if queue else UNREACHABLE, expanded)
        total, remaining, _, nodes = heapq.heappop(queue)
        # A node in the table certainly yields a path, so only a few are needed.
        size = _CHUNK_SIZE if remaining == table.outside_cost else path_count - len(paths)
        if len(nodes.rows) > size:
            heapq.heappush(queue, (total, remaining, next(tie_breaker), nodes[size:]))
            nodes = nodes[:size]
        if remaining == 0:
            paths += map(nodes.trace_path, range(len(nodes.rows)))
            continue
        states = _permute(nodes.parent_states, nodes.rows, permutations[nodes.steps])
        keys = _compute_keys(states, steps.child_weights)
        rows, columns = np.nonzero(steps.may_follow[nodes.steps] & (keys != nodes.keys[:, None]))
        edges = rows, columns, keys[rows, columns]
        costs = total - remaining + steps.costs[columns]
        groups = _group_by_bound(nodes, states, edges, costs, table)
        node_count += max(len(rows), _MIN_EXPANSION_NODES)
        expanded += len(states)

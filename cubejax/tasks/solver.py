"""Solves a task: exactly where the reduced state space allows, and otherwise with a model."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cubejax.errors import InputError
from cubejax.notation.reader import Reading
from cubejax.puzzles.costs import MoveCosts
from cubejax.puzzles.goals import FREE, Goal
from cubejax.puzzles.sequences import MoveSequence, invert_moves, replay_turns
from cubejax.search.exact import UNREACHABLE, build_step_table, find_cheapest_paths
from cubejax.solving.options import resolve_options
from cubejax.solving.result import SolveStatus
from cubejax.solving.solver import Solver
from cubejax.storage.goal_tables import load_cost_table
from cubejax.tasks.frames import Frame, Problem, Root, choose_frame
from cubejax.tasks.learned import LearnedSearch, add_work
from cubejax.tasks.models import Watch
from cubejax.tasks.result import TaskResult
from cubejax.tasks.task import Task

# Nodes of exact search for one cube: about 10 ms where a model can take over, else a few seconds.
_QUICK_NODES, _MAX_NODES = 30_000, 8_000_000


@dataclass(frozen=True)
class _Attempt:
    answers: list[MoveSequence]
    lower_bound: int
    """On the cost of every solution that is not among `answers`."""
    expanded: int
    seconds: float


@dataclass(frozen=True)
class Progress:
    """One cube, between the exact and the learned search."""

    reading: Reading
    goal: Goal
    roots: dict[Problem, list[Root]]
    result: TaskResult
    """With the work so far, and no answers."""
    answers: tuple[MoveSequence, ...]
    lower_bound: int


class TaskSolver:
    """Reuse it between cubes. `solver` replaces the shipped or cached model."""

    def __init__(
        self, task: Task, solver: Solver | None = None, watch: Watch = lambda record: None
    ) -> None:
        self.task, self._model_puzzle = task, solver.puzzle if solver else None
        self._learned = LearnedSearch(task, solver, watch)
        self._frames: dict[tuple[str, ...], tuple[Goal, list[Frame]]] = {}

    def begin(self, reading: Reading, options: Mapping[str, Any]) -> Progress:
        """The exact search. Raises `InputError` if the task's moves cannot reach the goal.

        Of the `SolveOptions` in `options`, it reads only `solutions` and `table`.
        """
        settings, costs = resolve_options(options, {}), self.task.costs
        goal, roots = self._list_roots(reading)
        node_count = _QUICK_NODES * settings.solutions
        if any(map(self._learned.needs_training, roots)):
            node_count = _MAX_NODES
        groups = list(roots.values()) if settings.table else []
        attempts = [_search_exactly(group, settings.solutions, node_count) for group in groups]
        lower_bound = min((attempt.lower_bound for attempt in attempts), default=0)
        answers = [answer for attempt in attempts for answer in attempt.answers]
        if not answers and lower_bound == UNREACHABLE:
            raise _build_unreachable_error(costs, goal, "every state that they reach was tried")
        result = TaskResult(
            state=reading.state,
            scheme=reading.scheme,
            task=self.task,
            marked_slots=goal.cases[0].colorings[0] != FREE,
            expanded=sum(attempt.expanded for attempt in attempts),
            seconds=sum(attempt.seconds for attempt in attempts),
        )
        return Progress(reading, goal, roots, result, tuple(answers), lower_bound)

    def finish(self, batch: Sequence[Progress], options: Mapping[str, Any]) -> list[TaskResult]:
        """The learned search, for those cubes that have no answer yet, all in one batch."""
        batch = list(batch)
        pending: dict[Problem, list[tuple[int, Root]]] = {}
        for index, progress in enumerate(batch):
            for problem, roots in () if progress.answers else progress.roots.items():
                selected = self._learned.select_roots(roots)
                pending.setdefault(problem, []).extend((index, root) for root in selected)
        for rows in pending.values():
            outputs = self._learned.search([root for _, root in rows], options)
            for (index, _), (answers, found) in zip(rows, outputs, strict=True):
                progress = batch[index]
                result = add_work(progress.result, found)
                result = replace(result, status=found.status, message=found.message)
                batch[index] = replace(progress, result=result, answers=progress.answers + answers)
        solution_count = resolve_options(options, {}).solutions
        return [_finish_result(progress, solution_count) for progress in batch]

    def _list_roots(self, reading: Reading) -> tuple[Goal, dict[Problem, list[Root]]]:
        """The starts from which the goal may be reachable; or an error that says why it is not."""
        if reading.scheme not in self._frames:
            goal = self.task.build_goal(reading)
            frames = [choose_frame(c, self.task.costs, self._model_puzzle) for c in goal.cases]
            self._frames[reading.scheme] = goal, frames
        goal, frames = self._frames[reading.scheme]
        slots = self.task.puzzle.to_slots(reading.state.perm, reading.state.ori)
        roots: dict[Problem, list[Root]] = {}
        obstacles = []
        for root in (root for frame in frames for root in frame.list_roots(slots)):
            if obstacle := root.frame.find_obstacle(root):
                obstacles.append(obstacle)
            else:
                roots.setdefault(root.frame.problem, []).append(root)
        if not roots:
            raise _build_unreachable_error(self.task.costs, goal, obstacles[0])
        return goal, roots


def _build_unreachable_error(costs: MoveCosts, goal: Goal, reason: str) -> InputError:
    action = f"take this cube to the goal ({goal.name})" if goal.name else "solve this cube"
    return InputError(f"the moves {' '.join(costs.turn_names)} cannot {action}: {reason}")


def _search_exactly(roots: list[Root], solution_count: int, node_count: int) -> _Attempt:
    problem = roots[0].frame.problem
    steps, table = build_step_table(problem.costs), load_cost_table(problem.labels, problem.costs)
    start_time = time.perf_counter()
    states = np.stack([root.state for root in roots])
    found = find_cheapest_paths(table, steps, states, solution_count, node_count)
    answers = [
        roots[index].frame.convert_turns(sum((steps.turns[step] for step in path), ()))
        for index, path in found.paths
    ]
    return _Attempt(answers, found.lower_bound, found.expanded, time.perf_counter() - start_time)


def _find_coloring(goal: Goal, reading: Reading, answer: MoveSequence) -> np.ndarray | None:
    """Replays `answer` on the whole cube. None if it does not end in the goal."""
    slots = replay_turns(answer, reading.state.perm, reading.state.ori)[-1]
    colorings = (case.find_coloring(slots) for case in goal.cases)
    return next((coloring for coloring in colorings if coloring is not None), None)


def _finish_result(progress: Progress, solution_count: int) -> TaskResult:
    """Orders and replays the answers, with the scramble's inverse as an upper bound."""
    result, reading, goal = progress.result, progress.reading, progress.goal
    costs, puzzle = result.task.costs, result.task.puzzle
    answers = sorted(dict.fromkeys(progress.answers), key=costs.measure)
    if reading.scramble is not None:
        inverse = invert_moves(puzzle, reading.scramble)
        is_valid = costs.allows(inverse) and _find_coloring(goal, reading, inverse) is not None
        if is_valid and (not answers or costs.measure(inverse) < costs.measure(answers[0])):
            answers.insert(0, inverse)
            result = replace(result, from_scramble=True)
    if not (answers := answers[:solution_count]):
        return result
    for answer in reversed(answers):
        coloring = _find_coloring(goal, reading, answer)
        if coloring is None or not costs.allows(answer):
            raise RuntimeError(f"a fault in cubejax: {answer} failed its replay")
        result = replace(result, marked_slots=coloring != FREE)
    is_complete = len(answers) == solution_count
    return replace(
        result,
        answers=tuple(answers),
        optimal=costs.measure(answers[0]) <= progress.lower_bound,
        status=SolveStatus.SOLVED if is_complete else SolveStatus.TOO_FEW_SOLUTIONS,
        message=None if is_complete else f"found only {len(answers)} of {solution_count} solutions",
    )

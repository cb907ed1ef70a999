"""`cubejax solve` with a goal, restricted moves or costs."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.progress import Progress

from cubejax.errors import InputError
from cubejax.puzzles.sequences import invert_moves, merge_moves
lazy from cubejax.notation.files import Entry
lazy from cubejax.solving.result import Result
lazy from cubejax.solving.solver import Solver
lazy from cubejax.tasks.solver import TaskSolver
lazy from cubejax.tasks.task import Task

_GROUP_SIZE = 16


class TaskJob:
    def __init__(
        self, task: Task, ckpt: Path | None, options: Mapping[str, Any], bar: Progress
    ) -> None:
        self.task, self.options, self.bar = task, options, bar
        self.solver = TaskSolver(task, Solver.load(ckpt) if ckpt else None, self._show_training)

    def _show_training(self, record: dict[str, Any]) -> None:
        row = next((row for row in self.bar.tasks if row.description == "training"), None)
        row_id = row.id if row else self.bar.add_task("training", total=1)
        self.bar.update(row_id, completed=record["progress"], visible=record["progress"] < 1)

    def solve_entries(
        self, entries: Iterator[Entry], may_batch: bool
    ) -> Iterator[tuple[Entry, Result | None]]:
        """In input order. From a pipe each cube is answered before the next is read."""
        for group in itertools.batched(entries, _GROUP_SIZE if may_batch else 1):  # noqa: B911
            checked, begun = [], []
            for entry in group:
                try:
                    begun += (
                        [self.solver.begin(entry.reading, self.options)] if entry.reading else []
                    )
                except InputError as error:
                    entry = replace(entry, reading=None, error=str(error))
                checked.append(entry)
            results = iter(self.solver.finish(begun, self.options))
            yield from ((entry, next(results) if entry.reading else None) for entry in checked)

    def format_setup(self, entry: Entry, result: Result) -> str | None:
        """Moves that make the cube from solved, if they are known without another search."""
        puzzle = self.task.puzzle
        if entry.reading and entry.reading.scramble is not None:
            return str(merge_moves(puzzle, entry.reading.scramble))
        if self.task.goal_name or self.task.target or result.moves is None:
            return None
        return str(invert_moves(puzzle, result.moves))

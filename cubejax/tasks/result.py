"""A result for a task: it also knows its goal, its moves and their costs."""

from dataclasses import dataclass, field

import numpy as np

from cubejax.notation.pictures import draw_steps
from cubejax.puzzles.costs import COST_UNIT
from cubejax.puzzles.nets import COLOR_NAMES
from cubejax.solving.result import Result
from cubejax.tasks.task import Task


@dataclass(frozen=True, kw_only=True, repr=False)
class TaskResult(Result):
    task: Task
    marked_slots: np.ndarray = field(compare=False)
    """[S] whether the goal that was reached constrains each sticker, by its home slot."""

    @property
    def metric(self) -> str:
        return "cost" if self.task.has_stated_costs else self.task.metric

    @property
    def cost(self) -> float | None:
        return self.task.costs.measure(self.answers[0]) / COST_UNIT if self.answers else None

    @property
    def goal(self) -> str | None:
        return self.task.goal_name or (
            self.task.target if isinstance(self.task.target, str) else None
        )

    @property
    def allowed_moves(self) -> str | None:
        names = self.task.costs.turn_names
        return None if names == self.task.puzzle.turn_names else " ".join(names)

    def svg(self) -> str:
        solution = self.answers[0] if self.answers else None
        return draw_steps(
            self.state, solution, self.reading.colors or COLOR_NAMES, self.marked_slots
        )

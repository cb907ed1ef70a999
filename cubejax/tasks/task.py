"""What is asked: a goal, the moves that may be used, and their costs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from cubejax.errors import CubejaxError, InputError
from cubejax.notation.reader import Reading, read_cube
from cubejax.notation.targets import is_partial_target, read_partial_target
from cubejax.puzzles.costs import MoveCosts
from cubejax.puzzles.cubes import SLICE_FOLLOWS, Cube
from cubejax.puzzles.geometry import FACES
from cubejax.puzzles.goals import Goal, GoalCase, build_named_goal, validate_goal_puzzle
from cubejax.puzzles.nets import COLOR_NAMES
from cubejax.puzzles.projections import Projection
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.registry import build_from_spec
from cubejax.puzzles.state import State
from cubejax.puzzles.text.layouts import Layout
lazy from cubejax.solving.solver import read_input

_MAX_SLOTS = 255
"""Labels are stored in one byte."""


class TaskOptions(TypedDict, total=False):
    goal: str | None
    colors: str | None
    moves: str | None
    costs: str | Mapping[str, float] | None
    metric: str | None


@dataclass(frozen=True)
class Task:
    costs: MoveCosts
    """Its puzzle has every turn, and its table only those that may be used."""
    metric: str
    has_stated_costs: bool
    goal_name: str | None
    colors: str | None
    target: Reading | str | None
    """A whole cube, or stickers with wildcards."""
    layout: Layout | None = None

    @property
    def puzzle(self) -> Puzzle:
        return self.costs.puzzle

    @property
    def is_weighted(self) -> bool:
        """Whether the cost is other than a count of a model's moves."""
        return self.has_stated_costs or self.costs.is_axial

    def build_goal(self, reading: Reading) -> Goal:
        """Only the color scheme of `reading` matters, which gives colors their faces."""
        if isinstance(self.target, str):
            cube = validate_goal_puzzle(self.puzzle)
            return read_partial_target(cube, self.target, reading.scheme, self.layout)
        if self.goal_name:
            faces = _find_faces(self.colors, reading.colors or COLOR_NAMES) if self.colors else None
            return build_named_goal(self.puzzle, self.goal_name, faces)
        case = GoalCase.from_solved(self.puzzle)
        if self.target:
            if not self.puzzle.has_distinct_pieces:
                raise InputError(f"`target` needs distinct pieces, unlike {self.puzzle.name}'s")
            slots = self.puzzle.to_slots(self.target.state.perm, self.target.state.ori)
            case = GoalCase(case.expected, case.colorings[:, np.argsort(slots)])
        return Goal(None, (case,))


def _split_names(text: str) -> list[str]:
    return re.findall(r"[^\s,;<>]+", text)


def _find_faces(colors: str, palette: Sequence[str]) -> str:
    faces = {"any": FACES} | dict(zip((*palette, *FACES.lower()), FACES * 2, strict=True))
    names = _split_names(colors.lower())
    if not names or not faces.keys() >= set(names):
        raise CubejaxError(
            f"`colors` takes any, colors such as white, or faces such as D; not {colors!r:.40}"
        )
    return "".join(faces[name] for name in names)


def is_task(
    puzzle: Puzzle, target: object, has_model: bool, **options: Unpack[TaskOptions]
) -> bool:
    """Whether more is asked than a `Solver` for `puzzle` does by itself."""
    is_restricted = options.get("moves") is not None or puzzle.is_restricted
    return (
        any(options.get(name) is not None for name in ("goal", "colors", "costs"))
        or options.get("metric") == "axial"
        or is_partial_target(target)
        or isinstance(puzzle, Projection)
        or (is_restricted and not has_model)
    )


def build_task(
    puzzle: Puzzle,
    target: object = None,
    layout: Layout | None = None,
    **options: Unpack[TaskOptions],
) -> Task:
    """`options` override the metric, the moves and the goal that `puzzle` has."""
    goal, colors, stated_costs = options.get("goal"), options.get("colors"), options.get("costs")
    if goal is not None and target is not None:
        raise CubejaxError("give only one of `goal` and `target`")
    if goal is None and target is None and isinstance(puzzle, Projection):
        goal = puzzle.spec["goal"]
    if colors is not None and goal is None:
        raise CubejaxError("`colors` needs a `goal`")
    metric = options.get("metric") or puzzle.spec["metric"]
    if metric == "axial" and not isinstance(puzzle, Cube | Projection):
        raise CubejaxError(f"the axial metric needs a cube, not {puzzle.name}")
    moves = options.get("moves")
    moves = puzzle.spec.get("moves") if moves is None else " ".join(_split_names(moves))

    spec = {key: value for key, value in puzzle.spec.items() if key not in ("goal", "moves")}
    has_slices = "size" in spec and any(name in (moves or "") for name in SLICE_FOLLOWS)
    spec["metric"] = "slice" if has_slices else "htm" if metric == "axial" else metric
    base = build_from_spec(spec)
    if len(base.slot_position) > _MAX_SLOTS:
        raise CubejaxError(f"`moves` and `costs` need a puzzle of at most {_MAX_SLOTS} stickers")
    costs = MoveCosts.from_metric(base, metric, base.restrict_moves(moves).turn_names)
    if stated_costs is not None:
        costs = costs.override(stated_costs)
    if not (target is None or is_partial_target(target)):
        target = read_task_cube(target, base, layout)
    assert isinstance(target, Reading | str | None)
    task = Task(costs, metric, stated_costs is not None, goal, colors, target, layout)
    if goal is not None:  # Refuses an unknown name before any cube is read.
        task.build_goal(Reading(base.solved))
    return task


def read_task_cube(cube: Any, puzzle: Puzzle, layout: Layout | None = None) -> Reading:
    """Like `read_input`, but a cube with fixed centers also suits one with slice moves."""
    state = cube.state if isinstance(cube, Reading) else cube
    if not isinstance(state, State):
        return read_cube(cube, puzzle, layout)
    if state.puzzle.name == puzzle.name and state.puzzle.orbits != puzzle.orbits:
        return read_cube(cube.facelets if isinstance(cube, Reading) else state.facelets(), puzzle)
    return read_input(cube, puzzle)

"""What matters of a cube for one goal, as a smaller puzzle of its own."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from cubejax.puzzles.cubes import Cube
from cubejax.puzzles.goals import (
    Labels,
    find_goal_name,
    label_marks,
    mark_named_goal,
    validate_goal_puzzle,
)
from cubejax.puzzles.puzzle import Orbit, Puzzle
lazy from cubejax.puzzles.state import State


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Projection(Puzzle):
    """Its pieces are the cube's labelled slots.

    Walks, training and every search work on it as on any puzzle with identical pieces.
    """

    cube: Cube

    def project(self, state: State) -> State:
        """States of the cube, on the host, as states of this puzzle."""
        slots = self.cube.to_slots(np.asarray(state.perm), np.asarray(state.ori))
        return State(self.labels[slots], np.zeros_like(slots), self)

    def parse(self, text: str) -> np.ndarray:
        return self.cube.parse(text)


def remove_goal(puzzle: Puzzle) -> Puzzle:
    return puzzle.cube if isinstance(puzzle, Projection) else puzzle


def project_puzzle(puzzle: Puzzle, goal: str | Labels) -> Projection:
    """`goal` is as for `mark_named_goal`, or labels."""
    cube = validate_goal_puzzle(puzzle)
    marks = mark_named_goal(cube, goal) if isinstance(goal, str) else np.array(goal)
    return _build_projection(cube, label_marks(cube, marks))


def _count_log_states(cube: Cube, labels: Sequence[int]) -> float:
    """The logarithm of the number of arrangements of the labelled pieces."""
    pieces = [tuple(sorted(part)) for part in np.split(np.array(labels), cube.first_slot[1:])]
    return (
        sum(math.lgamma(orbit.size + 1) for orbit in cube.orbits)
        - sum(math.lgamma(count + 1) for count in Counter(pieces).values())
        + sum(math.log(len(piece)) for piece in pieces if len(set(piece)) > 1)
    )


@cache
def _build_projection(cube: Cube, labels: Labels) -> Projection:
    name, table = find_goal_name(cube, labels), np.array(labels)
    symmetries = [image for image in cube.isometries if label_marks(cube, table[image]) == labels]
    # A distance is about proportional to the logarithm of the state count.
    share = _count_log_states(cube, labels) / _count_log_states(cube, range(len(labels)))
    return Projection(
        name=f"{cube.name}-{name or 'partial'}",
        metric=cube.metric,
        orbits=tuple(Orbit(f"{o.name} sticker", o.size * o.orientations, 1) for o in cube.orbits),
        turn_names=cube.turn_names,
        turns=cube.turns,
        labels=table,
        isometries=np.stack(symmetries),
        goals=cube.goals[:1],
        stated_depth=max(round(cube.typical_depth * min(1.1 * share, 1)), 4),
        spec=cube.spec | {"goal": name or bytes(labels).hex()},
        cube=cube,
    )

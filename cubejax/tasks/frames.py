"""Rotates each case of a goal into a standard frame, so that equivalent ones share their tables."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cubejax.errors import CheckpointError
from cubejax.puzzles.costs import MoveCosts, Turn
from cubejax.puzzles.cubes import Cube
from cubejax.puzzles.goals import (
    GoalCase,
    Labels,
    find_goal_name,
    format_position,
    get_rotations,
    label_marks,
    normalize_labels,
)
from cubejax.puzzles.group import can_place
from cubejax.puzzles.projections import Projection
from cubejax.puzzles.puzzle import Puzzle, normalize_amount
from cubejax.puzzles.sequences import MoveSequence, get_turn_moves, merge_moves


@dataclass(frozen=True)
class Problem:
    """All that a table or a model depends on."""

    labels: Labels
    costs: MoveCosts


@dataclass(frozen=True, eq=False)
class Root:
    """One start of a search: the cube in a frame, labelled by one coloring."""

    frame: Frame
    index: int
    state: np.ndarray
    """[S] labels."""


@dataclass(frozen=True, eq=False)
class Frame:
    case: GoalCase
    problem: Problem
    rotation: np.ndarray
    """[S] the user's slot for each slot of the frame."""
    user_turns: dict[Turn, Turn]
    colorings: np.ndarray
    """[N, S] the case's colorings, in the labels of `problem`."""

    def list_roots(self, slots: np.ndarray) -> list[Root]:
        return [Root(self, *row) for row in enumerate(self.colorings[:, slots[self.rotation]])]

    def convert_turns(self, turns: tuple[Turn, ...]) -> MoveSequence:
        """Turns in this frame as a sequence for the cube as the user holds it."""
        puzzle = self.problem.costs.puzzle
        moves = (m for turn in turns for m in get_turn_moves(puzzle, *self.user_turns[turn]))
        return merge_moves(puzzle, moves)

    def find_obstacle(self, root: Root) -> str | None:
        """Why no moves take `root` into the goal. None does not prove that some do."""
        costs, labels = self.problem.costs, np.array(self.problem.labels)
        puzzle = costs.puzzle.restrict_moves(" ".join(costs.turn_names))
        orbits = _find_slot_orbits(puzzle) * len(labels)
        expected, actual = (
            np.bincount(orbits + x, minlength=len(labels) ** 2) for x in (labels, root.state)
        )
        lacking = np.flatnonzero((actual < expected)[orbits + labels] & (root.state != labels))
        if len(lacking):
            position = format_position(puzzle, puzzle.slot_position[self.rotation[lacking[0]]])
            return f"they cannot bring the right piece, in the right orientation, to {position}"
        unique_slots = np.flatnonzero(np.bincount(labels, minlength=len(labels)) == 1)
        sources = np.argmax(root.state == unique_slots[:, None], axis=1)
        if not can_place(puzzle, tuple(unique_slots.tolist()), sources):
            return "that needs a permutation or a twist of the pieces that is outside their group"
        return None


@cache
def _find_slot_orbits(puzzle: Puzzle) -> np.ndarray:
    """[S] the least slot that the turns can take each slot to."""
    orbits = np.arange(puzzle.turns.shape[1])
    while not np.array_equal(merged := np.minimum(orbits, orbits[puzzle.turns].min(0)), orbits):
        orbits = merged
    return orbits


@cache
def _rotate_costs(costs: MoveCosts) -> list[tuple[MoveCosts, dict[Turn, Turn]]]:
    """For each rotation, the costs in its frame and the user's turn for each turn there."""
    puzzle = costs.puzzle
    turn_by_permutation = {
        power.tobytes(): (turn, normalize_amount(amount, len(powers)))
        for turn, powers in enumerate(puzzle.turn_powers)
        for amount, power in enumerate(powers)
    }
    rotated = [(costs, {turn: turn for turn in costs.table})]
    for rotation in get_rotations(puzzle)[1:]:
        inverse = np.argsort(rotation)
        user_turns = {
            turn_by_permutation[inverse[puzzle.turn_powers[t][a][rotation]].tobytes()]: (t, a)
            for t, a in costs.table
        }
        table = frozendict({turn: costs.table[own] for turn, own in sorted(user_turns.items())})
        rotated.append((replace(costs, table=table), user_turns))
    return rotated


def _fits_model(problem: Problem, model_puzzle: Puzzle) -> bool:
    if isinstance(model_puzzle, Projection):
        has_goal = problem.labels == tuple(model_puzzle.labels)
    else:
        has_goal = problem.labels == GoalCase.from_solved(model_puzzle).get_labels(model_puzzle)
    return has_goal and problem.costs.turn_names == model_puzzle.turn_names


def choose_frame(case: GoalCase, costs: MoveCosts, model_puzzle: Puzzle | None) -> Frame:
    """The frame of `model_puzzle`, if given; else that of a named goal; else the least one."""
    puzzle = costs.puzzle
    candidates = [
        (Problem(label_marks(puzzle, case.expected[rotation]), rotated), rotation, user_turns)
        for rotation, (rotated, user_turns) in zip(
            get_rotations(puzzle), _rotate_costs(costs), strict=True
        )
    ]
    if model_puzzle is not None:
        candidates = [c for c in candidates if _fits_model(c[0], model_puzzle)]
        if not candidates:
            raise CheckpointError(f"the model is for {model_puzzle}, not for this goal and moves")

    def rank(problem: Problem) -> tuple[object, ...]:
        is_named = isinstance(puzzle, Cube) and bool(find_goal_name(puzzle, problem.labels))
        return not is_named, sorted(problem.costs.table.items()), problem.labels

    problem, rotation, user_turns = min(candidates, key=lambda candidate: rank(candidate[0]))
    colorings = normalize_labels(puzzle, case.expected[rotation], case.colorings)
    return Frame(case, problem, rotation, user_turns, colorings)

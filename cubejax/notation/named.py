"""Text for a puzzle that has no stickers: moves by name, and states as `PERM / ORI` numbers."""

import re

import numpy as np

from cubejax.errors import InputError
from cubejax.puzzles.cubes import Cube
from cubejax.puzzles.custom import CustomPuzzle
from cubejax.puzzles.state import State

_STATE = re.compile(r"\s*+((?:\d{1,3}\s++)++)/((?:\s++\d{1,3})++)\s*+", re.ASCII)


def read_state(puzzle: CustomPuzzle, text: str) -> tuple[State, tuple[int, ...] | None]:
    """The unvalidated state, and its scramble if `text` is a move sequence."""
    if match := _STATE.fullmatch(text):
        perm, ori = (np.array(numbers.split(), int) for numbers in match.groups())
        if not len(perm) == len(ori) == puzzle.num_positions:
            raise InputError(
                f"a state of {puzzle.name} has {puzzle.num_positions} numbers on each side of the /"
            )
        return State(perm, ori, puzzle), None
    permutation, moves = puzzle.parse_scramble(text)
    slots = puzzle.to_slots(puzzle.solved.perm, puzzle.solved.ori)[permutation]
    return State(*puzzle.to_pieces(slots), puzzle), moves


def format_state(state: State) -> str:
    """Text that `read_cube` reads back: facelets for a cube."""
    if isinstance(state.puzzle, Cube):
        return str(state.facelets())
    return " / ".join(" ".join(map(str, np.asarray(part))) for part in (state.perm, state.ori))

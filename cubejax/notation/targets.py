"""Reads a target in which `?` stands for any sticker."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cubejax.errors import InputError
from cubejax.puzzles.cubes import Cube
from cubejax.puzzles.geometry import FACES, get_sticker_faces
from cubejax.puzzles.goals import FREE, Goal, GoalCase, format_position
from cubejax.puzzles.nets import get_net_row_lengths
from cubejax.puzzles.text.cleaning import clean_text
from cubejax.puzzles.text.layouts import Layout, get_sticker_indices
from cubejax.puzzles.text.symbols import split_cells

WILDCARD = "?"
MAX_ASSIGNMENTS = 5000
_STANDARD_COLORS = "WRGYOB"


def is_partial_target(target: object) -> bool:
    """A link also has a question mark."""
    return isinstance(target, str) and WILDCARD in target and "=" not in target


def _read_faces(text: str, scheme: Sequence[str], layout: Layout | None) -> list[int]:
    """[54] the face that each sticker must show, or FREE."""
    rows = [
        "".join(cells) for line in clean_text(text).splitlines() if (cells := split_cells(line))
    ]
    symbols = "".join(rows).upper()
    if len(symbols) != 54:
        raise InputError(f"`target` with ? needs 54 stickers of one character, not {len(symbols)}")
    layout = "net" if list(map(len, rows)) == get_net_row_lengths(3) else layout or "URFDLB"
    symbols = "".join(symbols[index] for index in get_sticker_indices(layout, 3))
    centers, used = symbols[4::9], set(symbols) - {WILDCARD}
    # Centers never move, so those that are given name their faces.
    for alphabet in (FACES, [symbol.upper() for symbol in scheme], _STANDARD_COLORS, centers):
        fits_centers = all(a in (b, WILDCARD) for a, b in zip(centers, alphabet, strict=True))
        if fits_centers and all(alphabet.count(symbol) == 1 for symbol in used):
            return [FREE if symbol == WILDCARD else alphabet.index(symbol) for symbol in symbols]
    raise InputError(
        f"`target` has the symbols {' '.join(sorted(used))} and the centers {centers}: use the "
        "letters URFDLB or the cube's own colors, or give each symbol one center"
    )


def read_partial_target(
    cube: Cube, text: str, scheme: Sequence[str] = FACES, layout: Layout | None = None
) -> Goal:
    """The states that match `text`. `scheme` has the symbols of the cube to be solved."""
    faces, home_faces = _read_faces(text, scheme, layout), get_sticker_faces(3).tolist()
    # By position, each way to match: a piece, and the slot permutation's entries that it gives.
    matches: dict[int, dict[int, np.ndarray]] = {}
    for position, stickers in enumerate(cube.pieces):
        shown = [faces[sticker] for sticker in stickers]
        if len(stickers) > 1 and set(shown) == {FREE}:
            continue
        if len(stickers) == 1:  # A center that slice moves can shift is expected at home.
            shown = [home_faces[stickers[0]]]
        matches[position] = {
            piece: cube.first_slot[piece] + np.roll(range(len(shown)), twist)
            for piece, own in enumerate(cube.pieces)
            for twist in range(len(own) * (len(own) == len(shown)))
            if all(
                a in (FREE, home_faces[b]) for a, b in zip(shown, np.roll(own, twist), strict=True)
            )
        }
        if not matches[position]:
            colors = "-".join(FACES[face] for face in shown if face != FREE)
            raise InputError(
                f"`target` is contradictory: no piece shows {colors} as at "
                f"{format_position(cube, position)}"
            )
    return _build_goal(cube, matches, faces)


def _build_goal(cube: Cube, matches: dict[int, dict[int, np.ndarray]], faces: list[int]) -> Goal:
    """Positions that use up a set of pieces share labels. Other choices are separate colorings."""
    expected, coloring = np.full((2, len(cube.slot_position)), FREE)
    while True:
        groups = defaultdict(list)
        for position, options in matches.items():
            shown = {faces[sticker] for sticker in cube.pieces[position]} - {FREE}
            groups[frozenset(options), min(shown) if len(options) > 1 else FREE].append(position)
        full = [(key[0], group) for key, group in groups.items() if len(group) >= len(key[0])]
        if not full:
            break
        pieces, positions = min(full, key=lambda group: len(group[0]))
        if len(positions) > len(pieces):
            raise InputError(
                "`target` is contradictory: too few pieces have the colors at "
                + " and ".join(format_position(cube, position) for position in positions)
            )
        label = cube.first_slot[positions[0]]
        for position, piece in zip(positions, pieces, strict=True):
            sources, stickers = matches.pop(position)[piece], cube.pieces[position]
            for side, sticker in enumerate(stickers):
                if len(pieces) == 1 or faces[sticker] != FREE:
                    slot = cube.first_slot[position] + side
                    expected[slot] = coloring[sources[side]] = slot if len(pieces) == 1 else label
        for position, options in matches.items():
            matches[position] = {piece: options[piece] for piece in options.keys() - pieces}

    if math.prod(map(len, matches.values())) > 50 * MAX_ASSIGNMENTS:
        raise _build_limit_error()
    choices = [c for c in itertools.product(*matches.values()) if len(set(c)) == len(c)]
    if len(choices) > MAX_ASSIGNMENTS:
        raise _build_limit_error()
    colorings = np.tile(coloring, (len(choices), 1))
    for index, (position, options) in enumerate(matches.items()):
        slots = np.flatnonzero(cube.slot_position == position)
        expected[slots] = slots
        for row, choice in zip(colorings, choices, strict=True):
            row[options[choice[index]]] = slots
    colorings = colorings[_has_zero_twist(cube, expected, colorings)]
    if not len(colorings):
        raise InputError("`target` is contradictory: no cube has these stickers")
    return Goal("target", (GoalCase(expected, colorings),))


def _has_zero_twist(cube: Cube, expected: np.ndarray, colorings: np.ndarray) -> np.ndarray:
    """[N] where every piece of an orbit has its orientation set, these must sum to 0."""
    sides = np.arange(len(expected)) - cube.first_slot[cube.slot_position]
    is_valid = np.ones(len(colorings), bool)
    for orientation_count in (2, 3):
        in_orbit = cube.orientations[cube.slot_position] == orientation_count
        # One slot for each position: the marked one with the least label.
        labels = np.where(expected == FREE, len(expected), expected)[in_orbit]
        least = labels.reshape(-1, orientation_count).min(1)
        if (least < len(expected)).all():
            twist = sides[np.isin(expected, least)].sum() - np.isin(colorings, least) @ sides
            is_valid &= twist % orientation_count == 0
    return is_valid


def _build_limit_error() -> InputError:
    return InputError(
        f"`target` leaves over {MAX_ASSIGNMENTS:,} ways to choose the pieces that show only one "
        "sticker: give a second sticker of some of them"
    )

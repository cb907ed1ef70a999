"""Converts one cube that is held as Python or JSON data to text for the reader."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from cubejax.errors import InputError
from cubejax.puzzles.geometry import FACES
from cubejax.puzzles.text.layouts import SIZE_BY_STICKER_COUNT, get_piece_list_indices
from cubejax.puzzles.text.symbols import FACE_BY_LABEL, is_near, split_cells

_MAX_ARRAY_RANK = 3
_MAX_ARRAY_LENGTH = 200
_GROUP_COUNTS = (6, 9, 18)
"""Faces, rows of a net, and rows of faces."""
# Kociemba's order of pieces, which cubejs and min2phase also use.
_CUBIE_NAMES = {
    "c": "URF UFL ULB UBR DFR DLF DBL DRB",
    "e": "UR UF UL UB DR DF DL DB FR FL BL BR",
}
_CUBIE_KEYS = ("cp", "co", "ep", "eo")
_STICKER_KEY = re.compile(r"([URFDLB]?)(\d{1,3})", re.ASCII)


def convert_array(value: Any) -> Any:
    """NumPy and JAX arrays, and tuples, as lists; any other value unchanged."""
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return list(value) if isinstance(value, (tuple, range)) else value


def flatten_array(value: Any, rank: int = _MAX_ARRAY_RANK) -> list[str] | None:
    """The elements as text; None unless `value` is an array of strings and numbers."""
    value = convert_array(value)
    if isinstance(value, (str, int, float)):
        return [f"{value:g}" if isinstance(value, float) else str(value)]
    if not isinstance(value, list) or rank == 0:
        return None
    elements: list[str] = []
    for item in value:
        if (inner := flatten_array(item, rank - 1)) is None:
            return None
        elements += inner
    return elements


def is_single_cube(value: object) -> bool:
    """Whether `value` is one cube for `read_cube`, as opposed to a batch of cubes."""
    return isinstance(value, (str, Mapping)) or _is_sticker_array(convert_array(value))


def _is_sticker_array(value: Any) -> bool:
    """About 6 N² symbols, either flat or grouped by face or by row."""
    if not isinstance(value, list) or len(value) > _MAX_ARRAY_LENGTH:
        return False
    elements = flatten_array(value) or []
    text = " ".join(elements)
    if "'" in text:
        return False
    cells = split_cells(text)
    if len(value) in _GROUP_COUNTS:
        # A batch of scrambles can have this shape too, so spaces require exact color counts.
        is_exact = len(cells) > len(elements)
        candidates = [cells, list("".join(cells))]
    else:
        is_exact, candidates = False, [cells] if len(cells) == len(value) else []
    return any(_are_stickers(symbols, is_exact) for symbols in candidates)


def _are_stickers(symbols: list[str], is_exact: bool) -> bool:
    counts = [count for count in SIZE_BY_STICKER_COUNT if is_near(len(symbols), count)]
    # About 24 items is also the usual length of a scramble.
    if not counts or (counts == [24] and len(symbols) != 24):
        return False
    if is_exact and set(Counter(symbols).values()) != {counts[0] // 6}:
        return False
    if all(symbol.isdecimal() for symbol in symbols):  # Colors, or sticker numbers.
        return max(map(float, symbols)) <= counts[-1]
    return len(set(symbols)) >= 5 and len(set(map(str.upper, symbols))) <= 8


def format_stickers(value: Any) -> str | None:
    """Text for an array of stickers, a dict of faces or of stickers, or cubie arrays; else None."""
    if isinstance(value, Mapping):
        if all(key in value for key in _CUBIE_KEYS):
            return _format_cubies(value)
        if faces := _get_faces(value):
            return _format_faces(faces)
        value = _sort_stickers(value)
    if isinstance(value, list) and len(value) <= _MAX_ARRAY_LENGTH:
        _reject_rgb(value)
    return " ".join(flatten_array(value) or ()) if _is_sticker_array(value) else None


def _reject_rgb(value: list[Any]) -> None:
    elements = flatten_array(value, _MAX_ARRAY_RANK + 1) or []
    are_triples = len(elements) / 3 in SIZE_BY_STICKER_COUNT and all(map(str.isdecimal, elements))
    if are_triples and 100 < max(map(float, elements)) < 256:
        raise InputError("these are RGB values: classify each sticker as one of six colours first")


def _get_faces(fields: Mapping[Any, Any]) -> dict[str, Any] | None:
    """The values by face, if most faces have one. Styles also use keys such as `left`."""
    labeled = ((FACE_BY_LABEL.get(str(key).upper()), value) for key, value in fields.items())
    faces = {face: value for face, value in labeled if face}
    return faces if len(faces) >= 5 else None


def _format_faces(faces: dict[str, Any]) -> str | None:
    if missing := [face for face in FACES if face not in faces]:
        raise InputError(f"the dict of faces has no key for the face {missing[0]}")
    _reject_rgb(list(faces.values()))
    stickers = {face: flatten_array(value) for face, value in faces.items()}
    if not all(stickers.values()):
        return None
    return " ".join(f"{face}: {' '.join(stickers[face] or ())}" for face in FACES)


def _sort_stickers(fields: Mapping[Any, Any]) -> list[Any] | None:
    """The values in key order, if the keys are sticker numbers such as `1` or `U1`."""
    stickers = {}
    for key, value in fields.items():
        if not (match := _STICKER_KEY.fullmatch(str(key))):
            return None
        stickers[FACES.find(match[1]), int(match[2])] = value
    return [stickers[key] for key in sorted(stickers)]


def _get_indices(fields: Mapping[Any, Any], key: str, length: int, limit: int) -> list[int]:
    indices = convert_array(fields.get(key, range(length)))
    if not isinstance(indices, list) or len(indices) != length:
        raise InputError(f"{key!r} must be a list of {length} integers")
    if not all(index in range(limit) for index in indices):
        raise InputError(f"{key!r} must contain integers from 0 to {limit - 1}")
    return [int(index) for index in indices]


def _format_cubies(fields: Mapping[Any, Any]) -> str:
    positions, colors = list(FACES), [FACES[i] for i in _get_indices(fields, "center", 6, 6)]
    for kind, names in _CUBIE_NAMES.items():
        pieces = names.split()
        perm = _get_indices(fields, f"{kind}p", len(pieces), len(pieces))
        ori = _get_indices(fields, f"{kind}o", len(pieces), len(pieces[0]))
        positions += pieces
        colors += [pieces[p][-o:] + pieces[p][:-o] for p, o in zip(perm, ori, strict=True)]
    stickers = "".join(colors)
    facelets = "".join(stickers[index] for index in get_piece_list_indices(positions))
    return " ".join(f"{face}: {facelets[9 * i : 9 * i + 9]}" for i, face in enumerate(FACES))

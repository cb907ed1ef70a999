"""Distinguishes stickers, even mistyped ones, from a scramble, and extracts their symbols."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cubejax.puzzles.geometry import FACES
from cubejax.puzzles.nets import COLOR_NAMES, get_net_row_lengths
from cubejax.puzzles.text.algorithms import parse_turn
from cubejax.puzzles.text.layouts import Layout

INTEGERS = re.compile(r"[\s\[(]*+-?\d{1,9}(?:[\s,;\[\]]++-?\d{1,9})*+[\s,;\])]*+", re.ASCII)
FACE_BY_LABEL = dict(
    zip((*FACES, "UP", "RIGHT", "FRONT", "DOWN", "LEFT", "BACK"), FACES * 2, strict=True)
) | {"TOP": "U", "BOTTOM": "D"}
FACE_LABEL = re.compile(rf"\b({'|'.join(FACE_BY_LABEL)})(?: face)? ?[:=]", re.IGNORECASE)
MAX_TYPOS = 2
"""Text this close to a cube's stickers is rejected as stickers, never read as moves."""

_MIN_STICKER_COUNT = 20
_MAX_DECORATED_LENGTH = 20_000
_SEPARATORS = re.compile(r"[\s,;|/+\-\u2500-\u257f]+")
# All punctuation except the prime and the question mark, which is a typo or an unknown sticker.
_DECORATION = re.compile(r"[\s!-&(-/:->@\[-`{-~\u2500-\u257f]+")
_QUOTED_WORD = re.compile(r"(?<![\w')\]])'([^\s',]++)'")
_MOVE_SUFFIX = re.compile(r"['*()\[\]]|(?<=[URFDLB])[iw]|(?<=[URFDLBMESurfdlbxyz])\d")
_COMMENT = re.compile(r"(?<!\S)(?:#|//)[^\n]*")


class Stickers(NamedTuple):
    symbols: Sequence[str]
    layout: Layout | None = None
    """The layout, if the shape of the text determines it."""


def split_words(text: str) -> list[str]:
    return [word for word in _SEPARATORS.split(text) if word]


def split_cells(line: str) -> list[str]:
    """The words of `line` without decoration: quotes, brackets, rules and other punctuation."""
    return [cell for cell in _DECORATION.split(_QUOTED_WORD.sub(r" \1 ", line)) if cell]


def is_near(count: int, sticker_count: int) -> bool:
    return abs(count - sticker_count) <= sticker_count // 6


def parse_stickers(text: str, size: int) -> Stickers | None:
    """The sticker symbols of cleaned `text`; None if it is a move sequence."""
    text = _COMMENT.sub("", text) if "#" in text or "//" in text else text
    if len(text) < _MIN_STICKER_COUNT:
        return None
    if (":" in text or "=" in text) and (faces := _sort_labeled_faces(text)):
        return Stickers(_find_symbols(faces, size) or "".join(split_cells(faces)), "URFDLB")
    if not (symbols := _find_symbols(text, size)):
        return None
    rows = [cells for line in text.splitlines()[:200] if (cells := split_cells(line))]
    row_lengths = ([len(row) for row in rows], [len("".join(row)) for row in rows])
    if get_net_row_lengths(size) in row_lengths:
        return Stickers(symbols, "net")
    return Stickers(symbols, "reid" if size == 3 and _is_reid(split_words(text)) else None)


def _find_symbols(text: str, size: int) -> Sequence[str] | None:
    sticker_count = 6 * size * size
    if INTEGERS.fullmatch(text):
        numbers = re.findall(r"\d+", text)
        if len("".join(numbers)) < 2.7 * len(numbers):  # Otherwise digits are grouped by row.
            return _convert_integers([int(number) for number in numbers], sticker_count)
    return _find_balanced_symbols(text, size) or _find_bare_symbols(text, sticker_count)


def _find_balanced_symbols(text: str, size: int) -> Sequence[str] | None:
    """Six words or characters that occur about N² times each, whatever decoration is around."""
    if len(text) > _MAX_DECORATED_LENGTH:
        return None
    cells = split_cells(text)
    characters = "".join(cells)
    if "'" in characters or all(len(cell) > 1 and parse_turn(cell, size) for cell in cells):
        return None
    for candidate in (characters, cells):
        if abs(len(candidate) - 6 * size * size) <= MAX_TYPOS:
            symbols = _fold_case(candidate)
            counts = [count for _, count in Counter(symbols).most_common(6)]
            if sum(min(count, size * size) for count in counts) >= 6 * size * size - MAX_TYPOS:
                return symbols
    return None


def _find_bare_symbols(text: str, sticker_count: int) -> Sequence[str] | None:
    """Symbols that are far from a valid cube, but have too few suffixes to be moves."""
    words = split_words(text)
    color_count = sum(word.lower() in COLOR_NAMES for word in words)
    if len(words) >= _MIN_STICKER_COUNT and color_count > len(words) / 2:
        return _fold_case(words)
    symbols = "".join(words)
    is_grouped = len(symbols) >= 2.3 * len(words)
    # Among grouped letters, one or two primes or digits are typos.
    max_suffixes = is_grouped * min(MAX_TYPOS, len(symbols) // 25)
    if len(symbols) < _MIN_STICKER_COUNT or len(_MOVE_SUFFIX.findall(symbols)) > max_suffixes:
        return None
    if is_near(len(symbols), sticker_count):
        return _fold_case(symbols) if is_grouped or len(set(symbols.upper())) >= 5 else None
    has_hyphen_primes = len(re.findall(r"-[URFDLB]-", text)) >= MAX_TYPOS
    return _fold_case(symbols) if is_grouped and not has_hyphen_primes else None


def _fold_case(symbols: Sequence[str]) -> Sequence[str]:
    """In upper case, unless the six colors differ only by case."""
    folded = [symbol.upper() for symbol in symbols]
    return symbols if len(set(folded)) < 6 <= len(set(symbols)) else folded


def _is_reid(words: Sequence[str]) -> bool:
    """Twelve edges, then eight corners, allowing for typos."""
    lengths = [len(word) for word in words]
    return 18 <= len(words) <= 22 and lengths[:12].count(2) >= 10 and lengths[-8:].count(3) >= 6


def _sort_labeled_faces(text: str) -> str | None:
    """`F: ... U: ...` in URFDLB order without the labels, if each face has exactly one."""
    prefix, *parts = FACE_LABEL.split(text, maxsplit=7)
    labels = [FACE_BY_LABEL.get(label.upper(), "") for label in parts[::2]]
    if sorted(labels) != sorted(FACES) or split_cells(prefix) or "[" in prefix:
        return None
    return " ".join(parts[1::2][labels.index(face)] for face in FACES)


def _convert_integers(numbers: list[int], sticker_count: int) -> list[str] | None:
    """Symbols for colors or sticker numbers; None for move indices."""
    if not is_near(len(numbers), sticker_count):
        return None
    distinct_count = len(set(numbers))
    if distinct_count > 12:
        return [str(number // (sticker_count // 6)) for number in numbers]
    are_colors = 5 <= distinct_count <= 7 and sorted(numbers)[-3] <= 6
    return [str(number) for number in numbers] if are_colors else None

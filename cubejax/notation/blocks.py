"""Joins the lines of a multi-line value: a document, a net, or one face or row per line."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cubejax.errors import InputError
from cubejax.notation.documents import DOCUMENT_START, LENGTH_LIMIT_MESSAGE, MAX_DOCUMENT_LENGTH
from cubejax.notation.reader import read_cube
from cubejax.puzzles.cubes import Cube
from cubejax.puzzles.nets import get_net_row_lengths
from cubejax.puzzles.text.cleaning import clean_text
from cubejax.puzzles.text.symbols import FACE_LABEL, MAX_TYPOS, parse_stickers, split_cells

RULE = re.compile(r"[\s,;|/+\-=*_~:\u2500-\u257f]*+")
"""A blank or purely decorative line."""

_MAX_ROW_LENGTH = 600
_OPEN_ENDINGS = ("[", "{", ",", ":")
_SPACED_LETTERS = re.compile(r"[A-Za-z]+ +[A-Za-z]")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_CONTINUATION = re.compile(r"""[\s\]})"',\d]|$""")


class Line(NamedTuple):
    number: int
    text: str


def _count_open_brackets(text: str) -> int:
    text = _STRING.sub("", text)
    return sum(map(text.count, "[{(")) - sum(map(text.count, "]})"))


def join_documents(lines: Iterator[Line]) -> Iterator[Line]:
    """Joins a JSON document or a printed array, until its brackets close."""
    line = next(lines, None)
    while line:
        following = None
        if DOCUMENT_START.match(line.text):
            parts, length, depth = [line.text], len(line.text), _count_open_brackets(line.text)
            is_open = line.text.rstrip().endswith(_OPEN_ENDINGS)
            while depth > 0 and length <= MAX_DOCUMENT_LENGTH and (following := next(lines, None)):
                text = following.text
                if not (is_open or _CONTINUATION.match(text)):  # The previous line is truncated.
                    break
                parts.append(text)
                length, depth = length + len(text) + 1, depth + _count_open_brackets(text)
                is_open, following = text.rstrip().endswith(_OPEN_ENDINGS) or not text.strip(), None
            line = Line(line.number, "\n".join(parts))
            if length > MAX_DOCUMENT_LENGTH and depth > 0:
                raise InputError(LENGTH_LIMIT_MESSAGE)
        yield line
        line = following or next(lines, None)


def _count_symbols(text: str, size: int) -> tuple[int, int] | None:
    """A row's symbol count, as words and as characters; None if it cannot be part of a cube."""
    is_unspaced = len(text) > size * max(size, 4) + MAX_TYPOS and text.isalnum()
    if is_unspaced or len(text) > _MAX_ROW_LENGTH or ("'" in text and "," not in text):
        return None
    text = clean_text(text) if "\x1b" in text or "\ufe0f" in text else text
    cells = split_cells(FACE_LABEL.sub("", text))
    characters = "".join(cells)
    has_digits = any(map(str.isdigit, characters))
    if any(mark in text for mark in "(#{") or (has_digits and not characters.isdigit()):
        return None
    return None if "'" in characters or len(characters) < 2 else (len(cells), len(characters))


def _attach_labels(lines: Iterator[Line]) -> Iterator[Line]:
    """Drops rules, and joins a line such as `Front:` to the row below it."""
    for line in lines:
        is_label = ":" in line.text and FACE_LABEL.fullmatch(line.text.strip())
        if is_label and (row := next(lines, None)):
            yield Line(line.number, f"{line.text} {row.text}")
        elif not RULE.fullmatch(line.text):
            yield line


def join_stickers(
    lines: Iterator[Line], cube: Cube, may_block: bool, is_boundary: Callable[[str], object]
) -> Iterator[Line]:
    """Joins a cube's rows. No line after one that `is_boundary` is read until that is yielded.

    Unless `may_block` allows waiting for more input, the same holds for a line such as `R U F`.
    """
    size = cube.size
    net = get_net_row_lengths(size)
    shapes = (net, [size * size] * 6, [size] * (6 * size))
    pending: list[tuple[Line, tuple[int, int]]] = []

    def matches_prefix(shape: list[int]) -> bool:
        rows = list(zip(pending, shape, strict=False))
        errors = (sum(abs(counts[i] - length) for (_, counts), length in rows) for i in (0, 1))
        return len(pending) <= len(shape) and min(errors) <= MAX_TYPOS

    def flush_pending() -> list[Line]:
        flushed = [line for line, _ in pending]
        pending.clear()
        return flushed

    for line in _attach_labels(lines):
        counts = _count_symbols(line.text, size)
        must_yield = not (pending or may_block) and _SPACED_LETTERS.match(line.text)
        if not counts or must_yield or is_boundary(line.text):
            yield from flush_pending()
            yield line
            continue
        pending.append((line, counts))
        while pending:
            matching = [shape for shape in shapes if matches_prefix(shape)]
            if complete := [shape for shape in matching if len(shape) == len(pending)]:
                text = "\n".join(line.text for line, _ in pending)
                if net in complete or _is_state(text, cube):
                    yield Line(flush_pending()[0].number, text)
                    break
            if len(matching) > len(complete):
                break
            yield pending.pop(0)[0]
    yield from flush_pending()


def _is_state(text: str, cube: Cube) -> bool:
    stickers = parse_stickers(clean_text(text), cube.size)
    if not stickers or not 5 <= len(set(stickers.symbols)) <= 8:
        return False
    if stickers.layout or len(split_cells(text)) <= len(stickers.symbols) / 2:
        return True
    try:  # Spaced letters may be short scrambles, so only a valid cube counts.
        return bool(read_cube(text, cube))
    except InputError:
        return False

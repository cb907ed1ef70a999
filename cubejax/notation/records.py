"""A cube's text in a table or a document, and how to recognize it by name or content."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from cubejax.puzzles.text.algorithms import parse_turn
from cubejax.puzzles.text.cleaning import NUMBERING, clean_text
from cubejax.puzzles.text.labels import identify_puzzle, is_multi_blind, normalize_name
from cubejax.puzzles.text.links import LINK
from cubejax.puzzles.text.symbols import parse_stickers, split_words

_SAMPLE_LENGTH = 2000
_LARGEST_WCA_SIZE = 7
_DATE = re.compile(r"\s*+\d{4}-\d\d-\d\d")
# By priority. Facelets come before scrambles, because they are the cube itself.
_CUBE_FIELDS = tuple(
    re.compile(rf"(?:{names})(?:urfdlb|string|text|moves)?")
    for names in (
        "facelets?",
        "scrambles?",
        "(?:initial|start|scrambled|cube)state",
        "state|stickers|kociemba",
    )
)
_PUZZLE_FIELDS = (
    re.compile(r"(?:puzzle|event)(?:id|type|name)?|(?:cube|scr|scramble)type"),
    re.compile("type|category|discipline|cube"),
)


class Record(NamedTuple):
    text: str
    puzzle_label: str | None = None
    error: str | None = None
    columns: tuple[tuple[str, str], ...] = ()


@lru_cache(maxsize=256)
def _find_fields(names: tuple[str, ...], patterns: tuple[re.Pattern[str], ...]) -> list[int]:
    return [i for pattern in patterns for i, name in enumerate(names) if pattern.fullmatch(name)]


def find_cube_fields(names: Iterable[object]) -> list[int]:
    """Indices of the names that denote a cube, by priority."""
    return _find_fields(tuple(map(normalize_name, names)), _CUBE_FIELDS)


def find_puzzle_label(record: Mapping[Any, Any]) -> str | None:
    """The value of the puzzle or event field with the highest priority that identifies a puzzle."""
    values = list(record.values())
    for index in _find_fields(tuple(map(normalize_name, record)), _PUZZLE_FIELDS):
        value = values[index]
        for label in map(value.get, ("id", "name")) if isinstance(value, Mapping) else [value]:
            if isinstance(label, (str, int)) and identify_puzzle(str(label)):
                return str(label)
    return None


def resembles_cube(text: str) -> bool:
    """Whether `text` is meant as a cube, even a mistyped one, as opposed to prose or a number."""
    text = clean_text(text[:_SAMPLE_LENGTH])
    if LINK.match(text):
        return bool(re.search("alg=|setup=|scramble=|case=", text))
    words = [word.strip("()[]:") for word in split_words(text)]
    if sum(bool(parse_turn(word, _LARGEST_WCA_SIZE)) for word in words) > len(words) / 3:
        return True
    stickers = None if _DATE.match(text) else parse_stickers(text, 3)
    return stickers is not None and len(set(stickers.symbols)) <= 8


def split_record(record: Record, size: int) -> list[Record]:
    """One record for each scramble of a field that has several, as a multi-blind attempt does."""
    text = record.text
    if record.error or ("|" not in text and "\n" not in text):
        return [record]
    parts = [part for part in re.split(r"[|\n]", text) if part.strip()]
    is_list = (
        is_multi_blind(record.puzzle_label)
        or all(NUMBERING.match(part) for part in parts)
        or ("|" in text and all(map(resembles_cube, parts)))
    )
    if not (parts and is_list) or parse_stickers(clean_text(text[:_SAMPLE_LENGTH]), size):
        return [record]
    return [record._replace(text=part.strip()) for part in parts]

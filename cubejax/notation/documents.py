"""Finds the cubes in a JSON document or a Python value, whatever its schema.

A cube is the value of a field such as `scramble`, or an item of the top-level list. Only in a
document without such cubes is any other value taken for a cube, by its content.
"""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cubejax.errors import InputError
from cubejax.notation.records import Record, find_cube_fields, find_puzzle_label, resembles_cube
from cubejax.notation.values import convert_array, flatten_array, format_stickers
from cubejax.puzzles.text.grammar import MAX_NESTING_DEPTH
from cubejax.puzzles.text.labels import identify_puzzle, normalize_name

MAX_DOCUMENT_LENGTH = 20_000_000
LENGTH_LIMIT_MESSAGE = f"the JSON is too long: the limit is {MAX_DOCUMENT_LENGTH:,} characters"
DOCUMENT_START = re.compile(
    r"""\s*+(?:[\w.]{1,20}\()?(?:\[[\s\[]*+(?:["'{]|-?\d++[\s,.\]]|$)|\{\s*+(?:["'}]|\d++:|$))"""
)

_DEPTH_LIMIT_MESSAGE = f"the JSON nests deeper than the limit of {MAX_NESTING_DEPTH}"
_MAX_LITERAL_LENGTH = 20_000
_MAX_MOVE_LENGTH = 6
_EXTRA_FIELD = re.compile("extra(?:scramble)?s?")
_SESSION_FIELDS = ("session", "sessionid")
_NON_CUBE_FIELD = re.compile("solution|target|goal|comment|note")


def parse_document(text: str) -> Any:
    """JSON, or a Python literal. None for other text in square brackets, such as NumPy's."""
    if len(text) > MAX_DOCUMENT_LENGTH:
        raise InputError(LENGTH_LIMIT_MESSAGE)
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(_DEPTH_LIMIT_MESSAGE) from None
    except ValueError as error:
        if "{" not in text:
            return None
        if len(text) <= _MAX_LITERAL_LENGTH and "\\" not in text:
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(text.strip())
        raise InputError(f"the JSON is malformed: {str(error)[:100]}") from None


def find_records(document: Any) -> list[Record]:
    """The document's cubes in order; at least one."""
    context = _Context(_find_session_labels(document))
    found = list(_visit_value(convert_array(document), context))
    records = [record for record, is_named in found if is_named] or [record for record, _ in found]
    if not records:
        raise InputError(
            "found no cube: expected text, an array of stickers, a dict of faces U R F D L B, "
            "or a field named scramble or facelets"
        )
    return records


@dataclass(frozen=True)
class _Context:
    session_labels: Mapping[str, str]
    puzzle_label: str | None = None
    is_named: bool = True
    """Whether the value's position says that it is a cube, so that its content need not."""
    depth: int = 0
    key: str = ""

    def make_record(self, text: str, error: str | None = None) -> tuple[Record, bool]:
        return Record(text, self.puzzle_label, error), self.is_named


def _is_cube_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) > 3 and resembles_cube(value)


def _visit_value(value: Any, context: _Context) -> Iterator[tuple[Record, bool]]:
    if isinstance(value, str):
        if context.is_named or _is_cube_text(value):
            yield context.make_record(value, None if value.strip() else "the cube's text is empty")
        return
    if not isinstance(value := convert_array(value), (list, Mapping)):
        return
    if context.depth > MAX_NESTING_DEPTH:
        raise InputError(_DEPTH_LIMIT_MESSAGE)
    if isinstance(value, Mapping):
        context = replace(context, puzzle_label=_get_puzzle_label(value, context))
    try:
        stickers = format_stickers(value)
    except InputError as error:
        yield context.make_record("", str(error))
        return
    context = replace(context, depth=context.depth + 1)
    if stickers:
        yield context.make_record(stickers)
    elif isinstance(value, list):
        yield from _visit_list(value, context)
    else:
        yield from _visit_object(value, context)


def _visit_list(items: list[Any], context: _Context) -> Iterator[tuple[Record, bool]]:
    if context.is_named and items and (moves := _format_move_list(items)):
        yield context.make_record(moves)
        return
    rows = items if all(isinstance(item, list) for item in items) else [items]
    if (column := _find_cube_column(rows)) is None:
        for item in items:
            yield from _visit_value(item, context)
        return
    for row in rows:
        cell = row[column] if column < len(row) else None
        if not isinstance(cell, str) or not cell.strip():
            yield context.make_record("", f"item {column} of this row is not a cube's text")
        elif not find_cube_fields([cell]):  # Otherwise the row is a header.
            yield context.make_record(cell)


def _format_move_list(items: list[Any]) -> str | None:
    """Text for a list with one move or move index per item."""
    moves = flatten_array(items, rank=1) or []
    if any(len(move) > _MAX_MOVE_LENGTH or " " in move.strip() for move in moves):
        return None
    return " ".join(moves)


def _find_cube_column(rows: list[list[Any]]) -> int | None:
    """The index of the cube in rows that also have other data, such as times."""
    for row in rows:
        is_cube = [_is_cube_text(cell) for cell in row]
        if any(is_cube):
            has_data = any(isinstance(cell, (int, float)) for cell in row) or (
                len(rows) > 1 and not all(is_cube) and all(isinstance(cell, str) for cell in row)
            )
            return is_cube.index(True) if has_data else None
    return None


def _visit_object(fields: Mapping[Any, Any], context: _Context) -> Iterator[tuple[Record, bool]]:
    keys = list(fields)
    cube_keys = [keys[index] for index in find_cube_fields(keys)] + ["text"] * ("text" in fields)
    named_context = replace(context, is_named=True)
    fallback: list[tuple[Record, bool]] = []
    for key in cube_keys:
        value = fields[key]
        is_generic = normalize_name(key) == "state" and isinstance(value, str)
        if is_generic and not _is_cube_text(value):  # Such as "state": "finished".
            continue
        if not (found := list(_visit_value(value, named_context))) or found[0][0].error:
            fallback = fallback or found
            continue
        yield from found
        for extra in (key for key in keys if _EXTRA_FIELD.fullmatch(normalize_name(key))):
            yield from _visit_value(fields[extra], named_context)
        return
    yield from fallback
    is_by_puzzle = all(identify_puzzle(str(key)) for key in keys)
    for key, value in fields.items():
        name = normalize_name(key)
        if key not in cube_keys and not _NON_CUBE_FIELD.search(name):
            label = context.session_labels.get(name.removeprefix("session"), context.puzzle_label)
            label = str(key) if is_by_puzzle else label
            is_named = bool(cube_keys and _EXTRA_FIELD.fullmatch(name))
            child = _Context(context.session_labels, label, is_named, context.depth, name)
            yield from _visit_value(value, child)


def _get_puzzle_label(fields: Mapping[Any, Any], context: _Context) -> str | None:
    """From the object's own fields, else from the session it refers to, else from its parent."""
    if label := find_puzzle_label(fields):
        return label
    if context.key == "events" and "id" in fields:
        return str(fields["id"])
    sessions = (value for key, value in fields.items() if normalize_name(key) in _SESSION_FIELDS)
    return context.session_labels.get(normalize_name(next(sessions, "")), context.puzzle_label)


def _find_session_labels(value: Any, depth: int = 2) -> dict[str, str]:
    """Puzzle labels by session ID, for timers that describe sessions apart from their solves."""
    labels: dict[str, str | None] = {}
    for key, sessions in value.items() if isinstance(value, Mapping) and depth else ():
        if normalize_name(key) not in ("sessions", "sessiondata"):
            labels |= _find_session_labels(sessions, depth - 1)
            continue
        if isinstance(sessions, str):
            with suppress(ValueError, RecursionError):
                sessions = json.loads(sessions)
        if isinstance(sessions, list):
            sessions = {str(item.get("id")): item for item in sessions if isinstance(item, Mapping)}
        for session_id, session in sessions.items() if isinstance(sessions, Mapping) else ():
            parts = [session, *session.values()] if isinstance(session, Mapping) else []
            found = (find_puzzle_label(part) for part in parts if isinstance(part, Mapping))
            labels[normalize_name(session_id)] = next(filter(None, found), None)
    # Timers omit the puzzle of a session that has their default, the 3x3x3.
    return {key: label or "333" for key, label in labels.items()} if any(labels.values()) else {}

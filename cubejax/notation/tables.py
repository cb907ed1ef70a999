"""Finds the cubes in delimited text: by the header's names, or without one by the content."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cubejax.notation.blocks import RULE, Line
from cubejax.notation.records import Record, find_cube_fields, find_puzzle_label, resembles_cube
from cubejax.puzzles.text.cleaning import MAX_TEXT_LENGTH

NUMBERED_ROW = re.compile(r'[\s"]*+#\s*+\d++"?\s*?[\t;,|]')
"""A row whose first cell is a number such as `# 1`, which is not a comment."""

_DELIMITERS = "\t;,|"
_MAX_SNIFFED_LENGTH = 10_000
_HEADER_HINT = re.compile("facelet|scramble|state|stickers|kociemba")
# A number, a date or a word: anything but a mistyped move.
_DATA_CELL = re.compile(r"^\W{0,2}\d|[^\W\d]{3}")


def _split_row(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each delimiter with the cells that it gives, the most frequent delimiter first."""
    unquoted = re.sub(r'"[^"]*"', "", text)
    for delimiter in sorted(_DELIMITERS, key=unquoted.count, reverse=True):
        row = csv.reader([text.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)
        yield delimiter, [cell.strip() for cell in next(row, [])]


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    cube_columns: list[int]
    """By priority."""


def parse_header(text: str) -> Header | None:
    """None unless a cell of `text` names a column of cubes."""
    if len(text) > _MAX_SNIFFED_LENGTH or not _HEADER_HINT.search(text.lower()):
        return None
    if re.match(r"# ++[^\t;,|]|\s*+[\[{]", text):  # A comment or JSON. A column may be named "#".
        return None
    headers = (Header(d, names, find_cube_fields(names)) for d, names in _split_row(text))
    return next((header for header in headers if header.cube_columns), None)


def read_rows(header: Header, lines: Iterator[Line]) -> Iterator[tuple[int, Record]]:
    """A record with its line number for each of the remaining `lines`."""
    if not (first := next((line for line in lines if line.text.strip()), None)):
        return
    # Some exports use another delimiter in the rows than in the header.
    splits = dict(_split_row(first.text[:_MAX_SNIFFED_LENGTH]))
    if len(splits[header.delimiter]) != len(header.names):
        matching = (d for d, cells in splits.items() if len(cells) == len(header.names))
        header = replace(header, delimiter=next(matching, header.delimiter))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_LENGTH))
    texts = (line.text.rstrip(" ") + "\n" for line in itertools.chain([first], lines))
    # Strict, so that a stray quote is an error instead of consuming the following rows.
    rows = csv.reader(texts, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    while True:
        number = first.number + rows.line_num
        try:
            cells = [cell.strip() for cell in next(rows)]
        except StopIteration:
            return
        except csv.Error as error:
            span = f"lines {number} to {first.number + rows.line_num - 1}"
            yield number, Record("", error=f"{span} have a stray quote or a huge cell ({error})")
            continue
        if _is_header(cells):  # Concatenated exports, or a title that looked like a header.
            header = Header(header.delimiter, cells, find_cube_fields(cells))
        elif record := _convert_row(header, cells):
            yield number, record


def _is_header(cells: list[str]) -> bool:
    return (
        bool(_HEADER_HINT.search(" ".join(cells).lower()))
        and bool(find_cube_fields(cells))
        and not any(cell[:1].isdigit() or (cell[3:] and resembles_cube(cell)) for cell in cells)
    )


def _convert_row(header: Header, cells: list[str]) -> Record | None:
    """None for a row without data: a blank row, a rule or a comment."""
    text = next((cells[c] for c in header.cube_columns if c < len(cells) and cells[c]), "")
    if all(map(RULE.fullmatch, cells)):
        return None
    is_comment = cells[0].startswith(("#", "```")) and not re.fullmatch(r"# *\d+", cells[0])
    if is_comment and (text == cells[0] or not resembles_cube(text)):
        return None
    columns = tuple(zip(header.names, cells, strict=False))
    error = None
    if any(cells[len(header.names) :]):
        error = f"more cells than column names: quote a cell that contains {header.delimiter!r}"
    elif not text:
        error = f"the {header.names[header.cube_columns[0]]!r} cell is empty"
    return Record(text, find_puzzle_label(dict(columns)), error, columns)


def parse_headerless_row(text: str) -> tuple[list[str], str] | None:
    """The cells and the cube of a row where one cell is a cube and another is other data."""
    for delimiter, cells in _split_row(text[:_MAX_SNIFFED_LENGTH]):
        cubes = [cell for cell in cells if resembles_cube(cell)]
        data = [cell for cell in cells if cell not in cubes]
        # An unquoted comma can also be inside the cube, where a typo must not split it.
        is_whole = delimiter != "," or len(cubes) != 1 or len(cubes[0]) > 3
        if len(cubes) == 1 and is_whole and any(map(_DATA_CELL.search, data)):
            return (cells, cubes[0]) if len(text) <= _MAX_SNIFFED_LENGTH else None
    return None

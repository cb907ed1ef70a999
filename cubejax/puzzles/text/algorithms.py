"""A cube's move tokens: WCA and SiGN notation, and other programs' spellings of it."""

import itertools
import re
from functools import cache, lru_cache, partial
from typing import NamedTuple

from cubejax.errors import InputError
from cubejax.puzzles.geometry import SLICE_FOLLOWS
from cubejax.puzzles.text.grammar import (
    AMOUNT_PATTERN,
    MAX_MOVES,
    Grammar,
    blank_comments,
    format_position,
    parse_amount,
)

_MAX_TOKEN_LENGTH = 20
_MOVE = re.compile(
    rf"(?:(\d\d?)-)?(\d\d?)?([URFDLB][wW]?|[urfdlbMESxyzXYZ])({AMOUNT_PATTERN})", re.ASCII
)
_ROTATION_FACES = {"x": "R", "y": "U", "z": "F"}
# As in "(R U)x3". After a space, x2 is a rotation.
_REPEAT_OR_ROTATION = re.compile(r"[)\]](?: (?=.[3-9]|.\d\d))?([xX]\d{1,9})")
_ROTATION_OR_WIDE_TURN = re.compile(r"\[[urfdlb]['2]?\]")
_SPACED_HYPHEN = re.compile(r"(?<=\s)-(?=\s)")
_INFIX_HYPHEN = re.compile(r"(?<=[\w')\]])-(?=[A-Za-z])")
# Two moves without a hyphen between them, or a hyphen that no move follows.
_NON_SEPARATING_HYPHEN = re.compile(r"[A-Za-z]\d?[URFDLB]|\w-(?!\S)")


class Turn(NamedTuple):
    """Layers `first`..`last`, counted from 1 at `face`, turned clockwise `amount` times."""

    face: str
    first: int
    last: int
    amount: int


def parse_turn(token: str, size: int) -> Turn | None:
    """None unless `token` is one move that a cube of this size has."""
    return _parse_short_token(token, size) if len(token) < _MAX_TOKEN_LENGTH else None


@lru_cache(maxsize=4096)
def _parse_short_token(token: str, size: int) -> Turn | None:
    if not (match := _MOVE.fullmatch(token)):
        return None
    outer, inner, name, suffix = match.groups()
    if name.lower() in _ROTATION_FACES:
        face, first, last, exists = _ROTATION_FACES[name.lower()], 1, size, not (outer or inner)
    elif name in SLICE_FOLLOWS:
        face, exists = SLICE_FOLLOWS[name], size % 2 == 1 and not (outer or inner)
        first = last = (size + 1) // 2
    else:
        is_wide = name.islower() or len(name) == 2
        face, last = name[0].upper(), int(inner or 1 + is_wide)
        first = int(outer or (1 if is_wide else last))
        exists = 1 <= first <= last <= size and bool(inner or not outer)
    return Turn(face, first, last, parse_amount(suffix) % 4) if exists else None


@cache
def _build_grammar(size: int) -> Grammar[Turn]:
    return Grammar(
        f"a {size}x{size}x{size} cube",
        _MOVE.pattern,
        partial(_parse_short_token, size=size),
        lambda turn: turn._replace(amount=-turn.amount % 4),
    )


def parse_plain_turns(text: str, size: int) -> list[Turn] | None:
    """The fast path: None unless `text` is only moves and whitespace."""
    tokens = text.split()
    turns = list(itertools.takewhile(bool, (parse_turn(token, size) for token in tokens)))
    return turns if len(turns) == len(tokens) <= MAX_MOVES else None  # type: ignore[return-value]


def parse_turns(text: str, size: int) -> list[Turn]:
    """Every turn in order, with brackets expanded."""
    if (turns := parse_plain_turns(text, size)) is not None:
        return turns
    text = blank_comments(text)
    if match := _REPEAT_OR_ROTATION.search(text):
        raise InputError(
            f"{match[1]!r} at {format_position(text, match.start(1))} may be a repeat or a "
            f"rotation: write (...){match[1][1:]} to repeat, or (...). {match[1]} to rotate"
        )
    if match := _ROTATION_OR_WIDE_TURN.search(text):
        raise InputError(
            f"{match[0]} at {format_position(text, match.start())} may be a rotation or a wide "
            "turn: write x, y or z, or remove the brackets"
        )
    return _build_grammar(size).parse_algorithm(_resolve_hyphens(text))


def _resolve_hyphens(text: str) -> str:
    """A hyphen is a separator in `R-U'-F`, a prime in `FR-D-L`, and ambiguous in `R-U-F`."""
    text = _SPACED_HYPHEN.sub(" ", text)
    if not (hyphen := _INFIX_HYPHEN.search(text)):
        return text
    if "'-" in text or re.search(r"-[A-Za-z]{1,2}'", text):
        return _INFIX_HYPHEN.sub(" ", text)
    if _NON_SEPARATING_HYPHEN.search(text) and all(
        _MOVE.match(text, match.end()) for match in _INFIX_HYPHEN.finditer(text)
    ):
        return _INFIX_HYPHEN.sub("'", text)
    if _MOVE.match(text, hyphen.end()) and _MOVE.match(text.lstrip()):
        raise InputError(
            f"the '-' at {format_position(text, hyphen.start())} may be a prime or a separator: "
            "write ' for a prime, and spaces between moves"
        )
    return text

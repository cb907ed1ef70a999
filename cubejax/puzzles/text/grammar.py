"""The algorithm grammar that all puzzles share: repeats, commutators, conjugates and comments.

The caller defines what a move token is. Puzzle definitions need this too, for `derivedMoves`.
"""

import re
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field
from functools import cache, partial

from cubejax.errors import InputError

MAX_MOVES = 1_000_000
MAX_NESTING_DEPTH = 50
AMOUNT_PATTERN = r"(?:\^?-\d{1,9}|\^[({]-?\d{1,9}[)}]|-(?![A-Za-z])|['i]\d{0,9}|\^?\d{1,9}['i]?)?"

_COMMENT = re.compile(r"(?://|#)[^\n]*|/\*(?:.*?(\*/)|.*)", re.DOTALL)


@dataclass
class _Bracket[Move]:
    symbol: str
    offset: int
    operands: list[list[Move]] = field(default_factory=lambda: [[]])
    operators: str = ""
    """The commas and colons between the operands."""


def parse_amount(suffix: str) -> int:
    """The signed repeat count of a suffix that matches `AMOUNT_PATTERN`."""
    return int(suffix.strip("*^-'i(){}") or 1) * (-1 if set(suffix) & set("-'i") else 1)


def format_position(text: str, offset: int) -> str:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}" if "\n" in text.strip() else f"column {column}"


def blank_comments(text: str) -> str:
    """Replaces comments with spaces, which preserves the offsets in error messages."""

    def blank_comment(match: re.Match[str]) -> str:
        if match[0].startswith("/*") and not match[1]:
            position = format_position(text, match.start())
            raise InputError(f"the comment '/*' at {position} is never closed")
        return "\n".join(" " * len(line) for line in match[0].split("\n"))

    return _COMMENT.sub(blank_comment, text)


@cache
def _compile_tokenizer(move_pattern: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<move>{move_pattern})(?!\d)|(?P<separator>[\s.;*]+)|(?P<open>[(\[])"
        rf"|(?P<close>[)\]](?:\*(?=\d))?{AMOUNT_PATTERN})(?!\d)|(?P<operator>[,:])|(?P<other>.)",
        re.ASCII | re.DOTALL,
    )


@dataclass(frozen=True)
class Grammar[Move: Hashable]:
    """A parser of algorithms over one puzzle's move tokens."""

    puzzle_name: str
    move_pattern: str
    parse_move: Callable[[str], Move | None]
    """Returns None for a token that matches `move_pattern` but that the puzzle lacks."""
    invert_move: Callable[[Move], Move]
    max_moves: int = MAX_MOVES

    def parse_algorithm(self, text: str) -> list[Move]:
        """The moves with brackets expanded. `max_moves` is checked before each allocation."""
        stack: list[_Bracket[Move]] = [_Bracket("", 0)]
        move_count = 0
        for match in _compile_tokenizer(self.move_pattern).finditer(blank_comments(text)):
            token, kind, top = match[0], match.lastgroup, stack[-1]
            if kind == "move" and (move := self.parse_move(token)):
                top.operands[-1].append(move)
                move_count = self._check_count(move_count + 1)
            elif kind == "open":
                if len(stack) > MAX_NESTING_DEPTH:
                    raise InputError(
                        f"brackets nest deeper than the limit of {MAX_NESTING_DEPTH}, at "
                        f"{format_position(text, match.start())}"
                    )
                stack.append(_Bracket(token, match.start()))
            elif kind == "operator" and top.symbol == "[":
                top.operands.append([])
                top.operators += token
            elif kind == "close" and top.symbol + token[0] in ("()", "[]"):
                amount = parse_amount(token[1:])
                moves, move_count = self._expand_bracket(stack.pop(), amount, move_count, text)
                stack[-1].operands[-1] += moves
            elif kind != "separator" and token != ",":
                raise InputError(self._describe_token(text, match))
        if len(stack) > 1:
            position = format_position(text, stack[-1].offset)
            raise InputError(f"the bracket '{stack[-1].symbol}' at {position} is never closed")
        return stack[0].operands[0]

    def _check_count(self, move_count: int) -> int:
        if move_count > self.max_moves:
            raise InputError(
                f"too many moves: the limit is {self.max_moves:,}, with repeats expanded"
            )
        return move_count

    def _invert_moves(self, moves: list[Move]) -> list[Move]:
        inverses = {move: self.invert_move(move) for move in set(moves)}
        return [inverses[move] for move in reversed(moves)]

    def _expand_bracket(
        self, bracket: _Bracket[Move], amount: int, move_count: int, text: str
    ) -> tuple[list[Move], int]:
        """A closed bracket's moves, and the updated count of all generated moves."""
        *setups, moves = bracket.operands
        if len(bracket.operators) > 1 and ":" not in bracket.operators:  # A list: [R, U, F].
            setups, moves = [], [move for operand in bracket.operands for move in operand]
        elif not re.fullmatch(":{0,3},?", bracket.operators) or (
            setups and not all(bracket.operands)
        ):
            position = format_position(text, bracket.offset)
            raise InputError(f"the bracket '[' at {position} is neither [A, B] nor [A: B]")
        for setup, operator in reversed([*zip(setups, bracket.operators, strict=False)]):
            suffix = moves if operator == "," else []
            move_count = self._check_count(move_count + len(setup) + len(suffix))
            moves = setup + moves + self._invert_moves(suffix + setup)
        move_count = self._check_count(move_count + len(moves) * max(abs(amount) - 1, 0))
        return (self._invert_moves(moves) if amount < 0 else moves) * abs(amount), move_count

    def _describe_token(self, text: str, match: re.Match[str]) -> str:
        start, position = match.start(), format_position(text, match.start())
        if match.lastgroup == "move":
            return f"{self.puzzle_name} has no move {match[0][:20]!r}, at {position}"
        if match.lastgroup == "close":
            return f"the bracket {match[0][0]!r} at {position} has no matching opening bracket"
        if match[0] == "\ufffd":
            return f"the character at {position} is not UTF-8: save the file as UTF-8"
        word = re.split(r"[\s,]", text[start : start + 12])[0] or match[0]
        return f"unknown move {word!r} at {position}"


def _split_named_move(token: str, names: Container[str]) -> tuple[str, int] | None:
    """`(name, signed amount)` for a token such as `BR2'`; None if `names` lacks the name."""
    body = token.removesuffix("'")
    name = body if body in names else body.rstrip("0123456789")
    if name not in names or len(body) - len(name) > 9:
        return None
    return name, parse_amount(token.removeprefix(name))


def build_named_grammar(
    puzzle_name: str, names: Container[str], max_moves: int = MAX_MOVES
) -> Grammar[tuple[str, int]]:
    """For a puzzle whose moves are arbitrary words, separated by spaces."""
    return Grammar(
        puzzle_name,
        r"(?u:[\w-]++)'?(?![\w'])",
        partial(_split_named_move, names=names),
        lambda move: (move[0], -move[1]),
        max_moves,
    )

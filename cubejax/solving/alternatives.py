"""Selects solutions that are really different from each other."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from cubejax.puzzles.sequences import MoveSequence

MAX_SHARED_FRACTION = 0.5


def _is_variation(first: MoveSequence, second: MoveSequence) -> bool:
    """Whether one is mostly the other, in order, with turns inserted or replaced."""
    blocks = SequenceMatcher(None, first.turns, second.turns, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) > MAX_SHARED_FRACTION * min(first.htm, second.htm)


def select_alternatives(
    candidates: Iterable[MoveSequence], max_count: int
) -> tuple[MoveSequence, ...]:
    """Up to `max_count` solutions, shortest first, none a variation of an earlier one."""
    selected: list[MoveSequence] = []
    for candidate in sorted(dict.fromkeys(candidates), key=lambda candidate: candidate.cost):
        if len(selected) == max_count:
            break
        if not any(_is_variation(answer, candidate) for answer in selected):
            selected.append(candidate)
    return tuple(selected)

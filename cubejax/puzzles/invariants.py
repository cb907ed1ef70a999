"""The invariants of the moves, which identify unsolvable states."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cubejax.puzzles.puzzle import Orbit, Puzzle


@dataclass(frozen=True)
class _Invariants:
    """Found from the tables: an invariant is preserved by every move and every goal."""

    orbits: tuple[tuple[Orbit, slice, list[int]], ...]
    """Each with its positions and its sorted labels."""
    untwisted: tuple[tuple[Orbit, slice], ...]
    """Orbits whose orientations sum to 0."""
    even: tuple[tuple[slice, ...], ...]
    """Sets of orbits whose permutations, taken together, are even."""
    alternating: tuple[slice, ...]
    """Orbits whose permutation, taken together, changes parity with every move; or none."""


def _is_odd(perm: Sequence[int], spans: Sequence[slice]) -> bool:
    remaining, odd = list(perm), False
    for span in spans:
        for position in range(span.start, span.stop):
            while (piece := remaining[position]) != position:
                remaining[position], remaining[piece], odd = remaining[piece], piece, not odd
    return odd


@cache
def _find_invariants(puzzle: Puzzle) -> _Invariants:
    stops = itertools.accumulate(orbit.size for orbit in puzzle.orbits)
    spans = [(o, slice(stop - o.size, stop)) for o, stop in zip(puzzle.orbits, stops, strict=True)]
    perms, oris = puzzle.to_pieces(np.vstack([puzzle.move_slots, puzzle.goals]))
    distinct = [span for orbit, span in spans if len(set(puzzle.labels[span])) == orbit.size]
    parities = {
        indices: [_is_odd(perm, [distinct[i] for i in indices]) for perm in perms.tolist()]
        for count in (1, 2, 3)
        for indices in itertools.combinations(range(len(distinct)), count)
    }
    odd_moves_even_goals = [True] * puzzle.num_moves + [False] * len(puzzle.goals)
    alternating = next((p for p, odd in parities.items() if odd == odd_moves_even_goals), ())
    return _Invariants(
        orbits=tuple((o, span, sorted(puzzle.labels[span].tolist())) for o, span in spans),
        untwisted=tuple(
            (o, span) for o, span in spans if not (oris[:, span].sum(1) % o.orientations).any()
        ),
        even=tuple(
            tuple(distinct[i] for i in indices) for indices, odd in parities.items() if not any(odd)
        ),
        alternating=tuple(distinct[i] for i in alternating),
    )


def lengths_share_parity(puzzle: Puzzle) -> bool:
    """Whether the solutions of one state are all odd in length, or all even."""
    return bool(_find_invariants(puzzle).alternating)


def parity_allows_length(puzzle: Puzzle, perm: Any, length: Any) -> Any:
    """Whether parity lets one state be solved in `length` moves. Works under jit."""
    if not lengths_share_parity(puzzle):
        return True
    inversions = sum(
        ((part[:, None] > part[None]) & ~np.tri(len(part), dtype=bool)).sum()
        for part in (perm[span] for span in _find_invariants(puzzle).alternating)
    )
    return (inversions + length) % 2 == 0


def find_violation(puzzle: Puzzle, perm: list[int], ori: list[int]) -> str | None:
    """Why one state cannot be solved, or None."""
    invariants = _find_invariants(puzzle)
    for orbit, span, labels in invariants.orbits:
        if sorted(perm[span]) != labels:
            return f"`perm` does not hold each {orbit.name} once"
        if not 0 <= min(ori[span]) <= max(ori[span]) < orbit.orientations:
            return f"`ori` of each {orbit.name} must be in 0..{orbit.orientations - 1}"
    for orbit, span in invariants.untwisted:
        if sum(ori[span]) % orbit.orientations:
            description = "flipped" if orbit.orientations == 2 else "twisted"
            return f"one {orbit.name} is {description} in its place"
    if any(_is_odd(perm, spans) for spans in invariants.even):
        return "two pieces are swapped (a parity error)"
    return None

"""What each turn costs: in a metric, or as the user states."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cubejax.errors import CubejaxError
from cubejax.puzzles.puzzle import Puzzle, normalize_amount
from cubejax.puzzles.sequences import MoveSequence

type Turn = tuple[int, int]
"""A turn's index and its signed amount."""
COST_UNIT = 1000
"""Costs are integers, in thousandths, so that equal sums compare equal."""
MIN_COST, MAX_COST = 0.001, 1e6


@dataclass(frozen=True)
class MoveCosts:
    """The turns that a solution may use, each with its cost."""

    puzzle: Puzzle
    table: frozendict[Turn, int]
    is_axial: bool = False
    """Whether turns about one axis are made together, at the cost of the costliest."""

    @classmethod
    def from_metric(cls, puzzle: Puzzle, metric: str, turn_names: tuple[str, ...]) -> Self:
        table = {
            (turn, amount): COST_UNIT * (abs(amount) if metric in ("qtm", "slice") else 1)
            for turn, order in enumerate(puzzle.turn_orders.tolist())
            for amount in (normalize_amount(count, order) for count in range(1, order))
            if puzzle.turn_names[turn] in turn_names
        }
        return cls(puzzle, frozendict(table), metric == "axial")

    def override(self, costs: str | Mapping[str, float]) -> Self:
        """With `costs` such as "F=3 U2=1.5". A half turn that they omit is two quarter turns."""
        stated = _parse_costs(costs)
        names = {
            self.puzzle.format_move(turn, amount)
            for turn, amount in MoveCosts.from_metric(self.puzzle, "", self.puzzle.turn_names).table
        }
        if unknown := stated.keys() - names:
            raise CubejaxError(
                f"`costs` names {min(unknown)!r:.20}, which is not a move: use "
                f"{' '.join(self.puzzle.turn_names)}, alone or followed by ' or 2"
            )

        def get_cost(turn: int, amount: int) -> int:
            # An axial half turn is one move, as without costs, unless its face is named.
            face = self.puzzle.turn_names[turn]
            count = 1 if self.is_axial and face not in stated else abs(amount)
            cost = stated.get(self.puzzle.format_move(turn, amount), stated.get(face, 1) * count)
            return round(cost * COST_UNIT)

        return replace(self, table=frozendict({turn: get_cost(*turn) for turn in self.table}))

    @property
    def turn_names(self) -> tuple[str, ...]:
        return tuple(self.puzzle.turn_names[turn] for turn in sorted({t for t, _ in self.table}))

    def allows(self, sequence: MoveSequence) -> bool:
        return all(turn in self.table for turn in sequence.turns)

    def measure(self, sequence: MoveSequence) -> int:
        if not self.is_axial:
            return sum(self.table[turn] for turn in sequence.turns)
        runs = itertools.groupby(sequence.turns, lambda turn: self._axes[turn[0]])
        return sum(max(self.table[turn] for turn in run) for _, run in runs)

    def iterate_steps(self) -> Iterator[tuple[Turn, ...]]:
        """The turns of each step that a search can take."""
        groups: dict[int, dict[int, list[Turn]]] = {}
        for turn, amount in sorted(self.table):
            group = groups.setdefault(self.get_group(turn), {})
            group.setdefault(turn, []).append((turn, amount))
        for group in groups.values():
            for count in range(1, len(group) + 1):
                for layers in itertools.combinations(group.values(), count):
                    yield from itertools.product(*layers)

    def get_group(self, turn: int) -> int:
        """Two consecutive steps of one group would merge into one."""
        return self._axes[turn] if self.is_axial else turn

    @cached_property
    def _axes(self) -> list[int]:
        """For each turn, the first that commutes with it."""
        return list(np.argmax(self.puzzle.turns_commute, axis=1).tolist())


def _parse_costs(costs: str | Mapping[str, float]) -> dict[str, float]:
    if isinstance(costs, str):
        text = re.sub(r" ?[=:] ?", "=", " ".join(costs.replace("\u2019", "'").split()))
        # A comma between digits is a decimal mark; any other separates entries.
        entries = re.sub(r"[,;]", " ", re.sub(r"(?<=\d),(?=\d+(?![\w=]))", ".", text)).split()
        pairs: list[tuple[str, str | float]] = [entry.partition("=")[::2] for entry in entries]
    else:
        pairs = list(costs.items())
    stated: dict[str, float] = {}
    for name, value in pairs:
        try:
            cost = float(value)
        except TypeError, ValueError:
            raise CubejaxError(f"`costs` takes entries such as F=3, not {name!r:.20}") from None
        if not MIN_COST <= cost <= MAX_COST:
            raise CubejaxError(
                f"the cost of {name:.20} must be positive, from {MIN_COST} to {MAX_COST:,.0f}, "
                f"not {cost:g}"
            )
        if stated.setdefault(name, cost) != cost:
            raise CubejaxError(f"`costs` gives {name:.20} two different costs")
    return stated

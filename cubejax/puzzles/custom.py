"""A puzzle that is built from a definition, and the text of its moves."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cubejax.errors import InputError
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.sequences import get_turn_moves
from cubejax.puzzles.text.cleaning import clean_text
from cubejax.puzzles.text.grammar import build_named_grammar


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CustomPuzzle(Puzzle):
    """A puzzle whose scrambles may use more names than its turns: aliases and rotations."""

    named_powers: Mapping[str, np.ndarray]
    """For each name in the definition, [order, S]: its slot permutation applied 0, 1... times."""
    rotation_names: frozenset[str]

    def parse(self, text: str) -> np.ndarray:
        if (moves := self.parse_scramble(text)[1]) is None:
            raise InputError(f"the moves {' '.join(self.turn_names)} cannot express {text[:40]!r}")
        return np.array(moves, np.int32)

    def parse_scramble(self, text: str) -> tuple[np.ndarray, tuple[int, ...] | None]:
        """The scramble's slot permutation, and its move indices if the move set has them.

        Both are for the puzzle as it is held at the end, so each turn is conjugated by the
        rotations that follow it.
        """
        grammar = build_named_grammar(self.name, self.named_powers)
        product = rotation = inverse_rotation = np.arange(len(self.slot_position))
        moves: list[int] | None = []
        for name, amount in reversed(grammar.parse_algorithm(clean_text(text))):
            powers = self.named_powers[name]
            permutation = powers[amount % len(powers)][rotation]
            if name in self.rotation_names:
                rotation, inverse_rotation = permutation, np.argsort(permutation)
                continue
            permutation = inverse_rotation[permutation]
            product = permutation[product]
            if moves is not None and permutation.tobytes() in self._moves_by_permutation:
                moves += self._moves_by_permutation[permutation.tobytes()]
            else:
                moves = None
        return product, None if moves is None else tuple(reversed(moves))

    @cached_property
    def _moves_by_permutation(self) -> dict[bytes, tuple[int, ...]]:
        """The shortest move sequence for each power of each turn."""
        shortest: dict[bytes, tuple[int, ...]] = {}
        for turn, powers in enumerate(self.turn_powers):
            for amount, power in enumerate(powers):
                key, moves = power.tobytes(), get_turn_moves(self, turn, amount)
                shortest[key] = min(shortest.get(key, moves), moves, key=len)
        return shortest

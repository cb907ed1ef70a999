"""The flags that `solve` and `evaluate` pass to the solver as keyword options."""

from dataclasses import dataclass, fields
from typing import Any

from cubejax.search.registry import SearchName


@dataclass(frozen=True, kw_only=True)
class TuningFlags:
    """What is left unset comes from the model's preset, or else from the search's defaults."""

    max_width: int | None = None
    """Beam: one that fails is retried 4 times as wide, up to this (65536)."""
    seconds: float | None = None
    """Beam: keep widening for this long on each cube, and give the best answer found."""
    weight: float | None = None
    """A*: order by weight x moves so far + estimate (0.4). 1 is classic A*."""
    batch: int | None = None
    """A* and MCTS: nodes expanded in each step (1000 and 512)."""
    budget: int | None = None
    """A* and MCTS: the most nodes to expand (100000). Greedy: the most moves (200)."""
    exploration: float | None = None
    """MCTS: the constant c, which weighs the policy against the values (1)."""
    virtual_loss: float | None = None
    """MCTS: what keeps the descents of one batch apart (0.2)."""
    table: bool | None = None
    """Use the goal table (on). Turn it off to measure a network alone."""


@dataclass(frozen=True, kw_only=True)
class _ChoiceFlags:
    search: SearchName | None = None
    """Which search; the beam by default."""
    width: int | None = None
    """Beam: states kept in each layer (1536). Wider is slower, and finds shorter solutions."""
    solutions: int = 1
    """How many different answers to give, shortest first."""


@dataclass(frozen=True, kw_only=True)
class SearchFlags(TuningFlags, _ChoiceFlags):
    pass


def extract_options(flags: TuningFlags, group: type[TuningFlags]) -> dict[str, Any]:
    """The fields of `group` that are set in `flags`."""
    values = {field.name: getattr(flags, field.name) for field in fields(group)}
    return {name: value for name, value in values.items() if value is not None}

"""The interface of every network, and the base class of the built-in ones."""

from collections.abc import Callable
from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from cubejax.models.architecture import Architecture
from cubejax.models.prediction import HEAD_FIELDS, Prediction
from cubejax.puzzles.moves import choose_best_coloring
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.state import State

EXPANDED = "expanded"
"""The variable collection for weights that are derived from the parameters alone."""

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu2": lambda x: jnp.square(jnp.maximum(x, 0)),
    "relu": nn.relu,
    "elu": nn.elu,
    "silu": nn.silu,
}


class Network(Protocol):
    """What training and search use. It is hashable, so it can be a static argument."""

    @property
    def puzzle(self) -> Puzzle: ...
    @property
    def architecture(self) -> Architecture: ...
    @property
    def precision(self) -> str: ...
    @property
    def matmul_precision(self) -> str | None: ...

    def initialize_params(self, key: jax.Array) -> Any: ...

    def prepare(self, params: Any) -> Any:
        """Return variables for `predict`, with derived weights computed once, not in every call."""

    def predict(self, variables: Any, states: State) -> Prediction:
        """`states` is a flat batch."""


class BuiltInNetwork(nn.Module):
    """A `Network` whose subclasses supply `compute_heads`."""

    puzzle: Puzzle
    architecture: Architecture
    precision: str = "float32"
    layer: str = "fourier"
    """The basis of group convolutions, "fourier" or "dense". It changes only the speed."""
    is_accelerator: bool = False
    """Whether to lay the computation out for a GPU or TPU. It changes only the speed."""

    @property
    def matmul_precision(self) -> str | None:
        """By default a GPU rounds float32 operands to TF32, and a TPU to bfloat16."""
        return "highest" if self.is_accelerator and self.precision == "float32" else None

    @property
    def side_count(self) -> int:
        """2 where actions include the moves on the state's inverse."""
        return 1

    def compute_heads(self, states: State) -> dict[str, jax.Array]:
        """Return the raw output of each head, [B, 1] or [B, A]."""
        raise NotImplementedError

    @nn.compact
    def __call__(self, states: State) -> Prediction:
        with jax.default_matmul_precision(self.matmul_precision):
            raw = self.compute_heads(choose_best_coloring(states))
        raw = jax.tree.map(lambda x: x.astype(jnp.float32), raw)
        offset, scale = self.architecture.value_offset, self.architecture.value_scale
        heads = {"distance": offset + scale * raw["value"][:, 0]} if "value" in raw else {}
        for head in sorted(raw.keys() - {"value"}):
            sides = raw[head].reshape(len(states), self.side_count, -1)
            name = HEAD_FIELDS[head]
            sides = nn.log_softmax(sides) if head == "policy" else offset + scale * sides
            heads |= zip((name, f"inverse_{name}"), jnp.unstack(sides, axis=1), strict=False)
        return Prediction(**heads)

    @nn.nowrap
    def initialize_params(self, key: jax.Array) -> Any:
        return self.init(key, self.puzzle.solved[None], mutable=["params"])["params"]

    @nn.nowrap
    def prepare(self, params: Any) -> Any:
        _, derived = self.apply({"params": params}, self.puzzle.solved[None], mutable=[EXPANDED])
        return {"params": params, **derived}

    @nn.nowrap
    def predict(self, variables: Any, states: State) -> Any:
        return self.apply(variables, states)

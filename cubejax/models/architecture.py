"""The settings that rebuild a network. Imports no JAX, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

NetworkName = Literal["symmetric", "mlp", "residual", "conv3d", "transformer"]
Encoding = Literal["pieces", "stickers", "cubie-grid"]
Head = Literal["value", "policy", "q"]
ActivationName = Literal["relu2", "relu", "elu", "silu"]
Symmetry = Literal["full", "spatial", "none"]
PositiveFloat = Annotated[float, Meta(ge=1e-12, le=1e12)]
_Width = Annotated[int, Meta(ge=0, le=65_536)]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    network: Literal[NetworkName, "custom"] = "symmetric"
    """A "custom" network is a user's module, to which only `heads` applies."""
    encoding: Encoding = "pieces"
    """The input representation of a state."""
    heads: tuple[Head, ...] = ()
    """The network's outputs. Empty: those that the target needs."""
    channels: _Width = 0
    """Units for each symmetry, grid cell or token. 0: to suit the backend and the run's length."""
    blocks: Annotated[int, Meta(ge=0, le=100)] = 1
    """Residual or transformer blocks, or convolutions after the first."""
    hidden: tuple[Annotated[int, Meta(ge=1)], ...] = (512, 512)
    """Widths of the dense layers of an mlp, residual or conv3d network."""
    head_width: _Width = 0
    """A hidden layer of this width in each head of such a network; 0 for none."""
    attention_heads: Annotated[int, Meta(ge=1, le=256)] = 4
    """In each transformer block."""
    activation: ActivationName = "relu2"
    """relu2 is the squared ReLU."""
    symmetry: Symmetry = "full"
    """The symmetric network's group: with inversion, without it, or trivial."""
    value_offset: Annotated[float, Meta(ge=-1e6, le=1e6)] = 12.0
    """A distance is this plus value-scale times the network's raw output."""
    value_scale: PositiveFloat = 5.0
    """The squared error is measured in this unit."""

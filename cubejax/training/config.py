"""The settings of a training run. Imports no JAX, so that `--help` is quick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

import msgspec
from msgspec import Meta

from cubejax.errors import CubejaxError
from cubejax.models.architecture import (
    ActivationName,
    Architecture,
    Encoding,
    Head,
    NetworkName,
    PositiveFloat,
    Symmetry,
)

TargetName = Literal["walk", "monte-carlo", "paper", "zero-goal", "value-iteration", "q-pivot"]
OptimizerName = Literal["muon", "adam", "sgd"]
WalkRuleName = Literal["even", "no-cancel", "no-undo", "free"]
Depths = Literal["deep", "uniform", "curriculum"]
_Metric = Literal["qtm", "htm", "slice"]
_DepthWeights = Literal["none", "fixed", "fading"]
_Schedule = Literal["linear", "cosine", "exponential", "constant"]
_Precision = Literal["auto", "float32", "bfloat16"]
_Layer = Literal["fourier", "dense"]
_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
_PositiveCount = Annotated[int, Meta(ge=1, le=2 * 10**9)]
_Weight = Annotated[float, Meta(ge=0, le=1e6)]
_Fraction = Annotated[float, Meta(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class CommonSettings:
    """The settings that have the same type in a request and in a complete config."""

    steps: _PositiveCount | None = None
    """Stop after this many steps."""
    minutes: PositiveFloat | None = None
    """Stop after this long, counted across resumes. With neither limit: 10 minutes."""
    seed: _Count = 0
    """Of the initial weights and of every walk."""
    preset: str = "default"
    """The source of the other defaults: monte-carlo, deepcube, deepcubea or q-pivot."""
    puzzle: str = "cube3"
    """cube2, cube3, cube4, cube5, or a KPuzzle definition in a .json file."""
    metric: _Metric = "qtm"
    """The moves: quarter turns, half turns too, or quarter turns with M, E and S."""
    moves: str | None = None
    """Only these turns, such as "R U"."""
    goal: str | None = None
    """Learn to reach this partial goal, such as f2l, instead of the solved cube."""

    bellman_share: _Fraction = 0.1
    """The last part of a walk-target run, in which Bellman targets replace walk lengths."""
    bellman_children: _PositiveCount = 3
    """The number of children, the most probable under the policy, that this phase backs up."""
    refresh_every: _PositiveCount = 100
    """Steps between copies into the frozen network; 1 is the same as having none."""
    refresh_below: PositiveFloat | None = None
    """Make that copy only if the mean loss since the last check is under this."""
    depths: Depths = "deep"
    """Fewer short walks; all lengths equally; or short walks first, growing over the run."""
    depth_weights: _DepthWeights = "none"
    """Weight each example by 1/depth, throughout or fading to equal weights."""
    replay_size: _Count = 0
    """Draw each batch from this many recent states; 0 for fresh ones only."""
    value_weight: _Weight = 0.5
    """Of the squared error, relative to the cross-entropy."""
    entropy_weight: _Weight = 0.0
    """Of the policy's entropy bonus."""

    schedule: _Schedule = "linear"
    """Linear and cosine end at final-rate; exponential falls by rate-decay every decay-every."""
    warmup_steps: _Count = 50
    """The learning rate rises from 0 over these steps."""
    final_rate: _Weight = 0.0
    rate_decay: _Fraction = 0.95
    decay_every: _PositiveCount = 1000
    precision: _Precision = "auto"
    """Of matrix products' inputs. Weights and sums are float32."""
    layer: _Layer = "fourier"
    """How the symmetric network computes; the function is the same."""


@dataclass(frozen=True, kw_only=True)
class TrainRequest(Architecture, CommonSettings):
    """The flat settings of flags, TOML and keywords. `sizing` chooses those left at 0 or None."""

    network: NetworkName = "symmetric"
    """The kind of network."""
    target: TargetName = "walk"
    """The method that labels the examples."""
    walk_length: Annotated[int, Meta(ge=0, le=1000)] = 0
    """The longest walk. 0: about the puzzle's typical distance."""
    walk_rule: WalkRuleName | None = None
    """Which moves may follow each other. By default even: no-cancel, with U D and D U as one."""
    batch_size: Annotated[int, Meta(ge=0, le=2**24)] = 0
    """States per step, over all devices. 0: to suit the backend and the run's length."""
    optimizer: OptimizerName = "muon"
    """Muon leaves biases and heads to Adam."""
    learning_rate: PositiveFloat | None = None
    """At its peak. By default 0.1 for Muon, 0.003 for Adam and 0.01 for SGD."""
    weight_decay: _Weight | None = None
    """By default, with Muon, less the longer the run; else 0."""


@dataclass(frozen=True, kw_only=True)
class TrainConfig(CommonSettings):
    """Complete settings. A user's target is named by its class, and an optimizer "custom"."""

    architecture: Architecture
    target: str
    walk_length: int
    walk_rule: WalkRuleName
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float

    def flatten(self) -> dict[str, Any]:
        """Return the settings as run.json stores them."""
        return vars(self.architecture) | {
            k: v for k, v in vars(self).items() if k != "architecture"
        }

    @classmethod
    def unflatten(cls, settings: Mapping[str, Any]) -> TrainConfig:
        architecture = Architecture(**select_fields(Architecture, settings))
        return cls(architecture=architecture, **select_fields(cls, settings))


class TrainSettings(TypedDict, total=False):
    """The keywords of `train` that are plain fields of `TrainRequest`, which describes them."""

    steps: int | None
    minutes: float | None
    seed: int
    preset: str
    metric: _Metric
    moves: str | None
    goal: str | None
    bellman_share: float
    bellman_children: int
    refresh_every: int
    refresh_below: float | None
    depths: Depths
    depth_weights: _DepthWeights
    replay_size: int
    value_weight: float
    entropy_weight: float
    schedule: _Schedule
    warmup_steps: int
    final_rate: float
    rate_decay: float
    decay_every: int
    precision: _Precision
    layer: _Layer
    encoding: Encoding
    heads: Sequence[Head]
    channels: int
    blocks: int
    hidden: Sequence[int]
    head_width: int
    attention_heads: int
    activation: ActivationName
    symmetry: Symmetry
    value_offset: float
    value_scale: float
    walk_length: int
    walk_rule: WalkRuleName | None
    batch_size: int
    learning_rate: float | None
    weight_decay: float | None


@dataclass(frozen=True)
class Saving:
    """How often to validate and save, besides at each tenth of the run and at its end."""

    minutes: float = 2.0
    steps: int = 10_000

    def __post_init__(self) -> None:
        if not (self.minutes > 0 and self.steps > 0):
            raise CubejaxError(f"the intervals between saves must be above 0, not {self}")


def select_fields(cls: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `settings` that are fields of the dataclass `cls`."""
    return {field.name: settings[field.name] for field in fields(cls) if field.name in settings}


def convert_settings(settings: Mapping[str, Any], source: str, *classes: type) -> dict[str, Any]:
    """Check each key, type and range against the fields of `classes`. Keys may have hyphens."""
    types = {k: v for cls in classes for k, v in get_type_hints(cls, include_extras=True).items()}
    converted = {}
    for key, value in settings.items():
        if (name := key.replace("-", "_")) not in types:
            hint = "".join(f"; did you mean {n!r}?" for n in get_close_matches(name, types, n=1))
            raise CubejaxError(f"{source}: unknown key {key!r}{hint}")
        try:
            converted[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            raise CubejaxError(f"{source}: `{name}` cannot be {value!r:.60}: {error}") from None
    return converted

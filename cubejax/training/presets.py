"""The published methods at their published sizes, as settings of the shared parts."""

from dataclasses import dataclass, field
from typing import Any

from cubejax.errors import CubejaxError
from cubejax.training.config import TrainRequest, convert_settings


@dataclass(frozen=True)
class Preset:
    training: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)


_PUBLISHED = {
    "optimizer": "adam",
    "activation": "relu",
    "depths": "uniform",
    "walk_rule": "no-undo",
    "warmup_steps": 0,
    "value_weight": 1.0,
    "value_offset": 0.0,
    "value_scale": 1.0,
}

PRESETS = {
    "default": Preset(),
    "monte-carlo": Preset(
        _PUBLISHED
        | {
            "target": "monte-carlo",
            "network": "mlp",
            "encoding": "cubie-grid",
            "heads": ["value"],
            "hidden": [512, 512],
            "walk_length": 19,
            "walk_rule": "free",
            "batch_size": 512,
            "learning_rate": 1e-3,
            "schedule": "constant",
        },
        {"search": "greedy", "table": False},
    ),
    "deepcube": Preset(
        _PUBLISHED
        | {
            "target": "zero-goal",
            "network": "mlp",
            "heads": ["value", "policy"],
            "hidden": [4096, 2048],
            "head_width": 512,
            "activation": "elu",
            "walk_length": 20,
            "depth_weights": "fixed",
            "refresh_every": 1,
            "batch_size": 10_000,
            "learning_rate": 1e-4,
            "schedule": "exponential",
        },
        {"search": "mcts", "exploration": 100.0, "virtual_loss": 100.0, "table": False},
    ),
    "deepcubea": Preset(
        _PUBLISHED
        | {
            "target": "value-iteration",
            "network": "residual",
            "encoding": "stickers",
            "heads": ["value"],
            "hidden": [5000, 1000],
            "blocks": 4,
            "walk_length": 30,
            "refresh_every": 50,
            "refresh_below": 0.2,
            "batch_size": 10_000,
            "learning_rate": 1e-3,
            "schedule": "constant",
        },
        {"search": "astar", "weight": 0.6, "batch": 1000, "budget": 1_000_000, "table": False},
    ),
    "q-pivot": Preset(
        _PUBLISHED
        | {
            "target": "q-pivot",
            "metric": "slice",
            "network": "transformer",
            "heads": ["q"],
            "channels": 64,
            "blocks": 3,
            "activation": "silu",
            "walk_length": 20,
            "walk_rule": "no-cancel",
            # The mean and standard deviation of the labels p - 1 and p + 1, for p on 2..19.
            "value_offset": 10.5,
            "value_scale": 5.28,
            "steps": 20_000,
            "batch_size": 512,
            "learning_rate": 1e-3,
            "warmup_steps": 500,
            "schedule": "cosine",
            "final_rate": 1e-5,
        },
        {"search": "beam", "width": 32, "table": False},
    ),
}


def create_request(settings: dict[str, Any], source: str = "settings") -> TrainRequest:
    """Return `settings` merged over the preset that they name."""
    name = settings.get("preset", "default")
    if not isinstance(name, str) or name not in PRESETS:
        raise CubejaxError(f"unknown preset {name!r}: choose from {', '.join(PRESETS)}")
    base = PRESETS[name].training
    if settings.get("minutes") is not None:
        base = base | {"steps": None}
    return TrainRequest(**convert_settings(base | settings, source, TrainRequest))

"""The built-in optimizers, and a learning rate that follows the run's progress."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from cubejax.models.prediction import HEAD_FIELDS
from cubejax.training.config import TrainConfig

type OptimizerFactory = Callable[[Any], optax.GradientTransformation]
"""From a scalar learning rate to an optax transformation, like `optax.adamw`."""

# With Muon, Adam updates the biases and heads at this fraction of the learning rate.
_ADAM_FRACTION = 0.1


def compute_learning_rate(config: TrainConfig, step: jax.Array, progress: jax.Array) -> jax.Array:
    """`progress` runs from 0 to 1, by steps or by the clock."""
    peak, final = config.learning_rate, config.final_rate
    rates: dict[str, Any] = {
        "linear": optax.linear_schedule(peak, final, 1)(progress),
        "cosine": optax.cosine_decay_schedule(peak, 1, final / peak)(progress),
        "exponential": peak * config.rate_decay ** (step // config.decay_every),
        "constant": peak,
    }
    return rates[config.schedule] * jnp.minimum((step + 1) / max(config.warmup_steps, 1), 1)


def _get_muon_axes(path: Any, leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
    """A kernel is a matrix from its input axes to its output axes. None selects Adam."""
    *modules, name = (entry.key for entry in path)
    if name != "kernel" or leaf.ndim < 2 or path[0].key in HEAD_FIELDS:
        return None
    # Attention's input projections are [features, heads, head features]. Every other kernel has
    # one output axis, the last.
    split = 1 if modules and modules[-1] in ("query", "key", "value") else leaf.ndim - 1
    axes = tuple(range(leaf.ndim))
    return optax.contrib.MuonDimensionNumbers(axes[:split], axes[split:])


def create_optimizer_factory(name: str, weight_decay: Any) -> OptimizerFactory:
    if name == "sgd":
        direction = optax.chain(optax.add_decayed_weights(weight_decay), optax.sgd(1.0))
    elif name == "adam":
        direction = optax.adamw(1.0, weight_decay=weight_decay)
    else:
        direction = optax.contrib.muon(
            1.0,
            weight_decay=weight_decay,
            muon_weight_dimension_numbers=lambda tree: jax.tree.map_with_path(_get_muon_axes, tree),
            adam_learning_rate=_ADAM_FRACTION,
        )
    return lambda learning_rate: optax.chain(direction, optax.scale(learning_rate))

"""The interface of a training target, with the examples and the loss that most targets share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from cubejax.errors import CubejaxError
from cubejax.models.architecture import Head
from cubejax.models.prediction import Prediction, validate_shape
from cubejax.puzzles.state import State
from cubejax.training.config import TrainRequest
from cubejax.training.examples import Examples, WalkSampler

type Predict = Callable[[State], Prediction]
type Metrics = dict[str, jax.Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Labels:
    """The labels of B examples for the default loss."""

    distance: jax.Array | None = None
    """[B] for the value head. A method that learns a value V learns the distance -V."""
    moves: jax.Array | None = None
    """[B, 1] the policy's best move, or [B, 2] with that of the inverse state."""


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    """A training method. Its methods are pure, and are traced under `jax.jit`."""

    heads: ClassVar[tuple[Head, ...]] = ("value", "policy")
    """The network outputs that it trains."""
    value_weight: float = TrainRequest.value_weight
    value_scale: float = TrainRequest.value_scale
    entropy_weight: float = TrainRequest.entropy_weight

    @property
    def phases(self) -> Sequence[tuple[float, Target]]:
        """The targets whose `label` is used in turn, each from a progress between 0 and 1."""
        return [(0, self)]

    def sample(self, walks: WalkSampler, key: jax.Array, progress: jax.Array) -> Examples:
        """Return `walks.batch_size` examples. `progress` runs from 0 to 1."""
        return Examples.from_walk(walks.sample(key, progress))

    @abstractmethod
    def label(self, examples: Examples, frozen: Predict) -> Any:
        """Return `Labels`, or any pytree of [B, ...] arrays. `frozen` is the frozen network."""

    def compute_loss(self, prediction: Prediction, labels: Any) -> Metrics:
        """Return [B] arrays: the "loss" to minimize, and other metrics to report."""
        if not isinstance(labels, Labels) or "q" in self.heads:
            raise CubejaxError("a target with a q head, or without Labels, needs a compute_loss")
        metrics: dict[str, Any] = {"loss": 0}
        if (distance := prediction.distance) is not None:
            validate_shape("Labels.distance", labels.distance, distance.shape)
            squared_error = jnp.square(distance - labels.distance)
            metrics["loss"] = self.value_weight * squared_error / self.value_scale**2
            metrics |= {"squared_error": squared_error, "mean_distance": distance}
        if prediction.log_policy is not None:
            size, move_count = prediction.log_policy.shape
            moves = validate_shape("Labels.moves", labels.moves, (size, {1, 2}))
            side_count = min(prediction.side_count, moves.shape[1])
            log_policy = prediction.action_log_policy.reshape(size, -1, move_count)[:, :side_count]
            one_hot = jax.nn.one_hot(moves[:, :side_count], move_count)
            metrics["cross_entropy"] = -(log_policy * one_hot).sum(2).mean(1)
            entropy = -(jnp.exp(log_policy) * log_policy).sum(2).mean(1)
            metrics["loss"] += metrics["cross_entropy"] - self.entropy_weight * entropy
        return metrics

"""A training step as pure programs: sample walks, label a batch, update, refresh the frozen copy.

None has a conditional or a loop of variable length, either of which makes the host wait for a GPU.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cubejax.devices import AXIS, Backend
from cubejax.errors import CubejaxError
from cubejax.models.base import Network
from cubejax.models.custom import FlaxModule
from cubejax.models.params import flatten_tree
from cubejax.models.prediction import HEAD_FIELDS, validate_shape
from cubejax.training.config import TrainConfig, select_fields
from cubejax.training.examples import Examples, WalkSampler, replay_examples
from cubejax.training.optimizer import (
    OptimizerFactory,
    compute_learning_rate,
    create_optimizer_factory,
)
from cubejax.training.target import Metrics, Target
from cubejax.training.targets import TARGETS

_MAX_STEPS_PER_SAMPLE = 64


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TrainState:
    """All that changes in a run. Randomness is a function of the seed and the step."""

    step: jax.Array
    params: Any
    frozen: Any
    optimizer: Any
    loss_since_refresh: jax.Array
    buffer: Examples | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batch:
    """One step's examples, as [chunks, chunk size] with the chunks sharded over the devices."""

    examples: Examples
    labels: Any
    weight: jax.Array
    """Each example's weight in the mean; 0 for padding."""


@dataclass(frozen=True, eq=False)  # Hashed by identity, since the objects need not be hashable.
class CustomParts:
    """The user's objects that replace built-in parts."""

    network: FlaxModule | None = None
    target: Target | None = None
    optimizer: OptimizerFactory | None = None

    def __post_init__(self) -> None:
        if (target := self.target) is not None:
            if not isinstance(target, Target):
                raise CubejaxError(f"`target` must be a name or a Target instance, not {target!r}")
            if not (target.heads and set(target.heads) <= HEAD_FIELDS.keys()):
                raise CubejaxError(f"heads must be among {(*HEAD_FIELDS,)}, not {target.heads!r}")
        if (factory := self.optimizer) is not None and not (
            callable(factory) and isinstance(factory(1.0), optax.GradientTransformation)
        ):
            raise CubejaxError(
                "`optimizer` must be a name, or a function from a learning rate to an optax "
                "transformation, such as optax.adamw"
            )


BUILT_IN_PARTS = CustomParts()


def _validate_rows(name: str, tree: Any, row_count: int) -> Any:
    """Return a target's output `tree`, if each array in it has `row_count` rows."""
    for path, leaf in flatten_tree(tree).items():
        validate_shape(f"{name} {path}".strip(), leaf, (row_count, *jnp.shape(leaf)[1:]))
    return tree


def compute_depth_weights(kind: str, depth: jax.Array, progress: jax.Array) -> jax.Array:
    """Return [B] each example's weight in the loss."""
    power = 1 - progress if kind == "fading" else float(kind == "fixed")
    return jnp.maximum(depth, 1).astype(jnp.float32) ** -power


@dataclass(frozen=True)
class Trainer:
    config: TrainConfig
    network: Network
    backend: Backend
    custom: CustomParts

    @cached_property
    def target(self) -> Target:
        if self.custom.target is not None:
            return self.custom.target
        target_type = TARGETS[self.config.target]
        return target_type(**select_fields(target_type, self.config.flatten()))

    def get_phase(self, progress: float) -> int:
        """Return the index in `target.phases` of the phase at `progress`."""
        starts = np.float32([start for start, _ in self.target.phases[1:]])
        return int(np.sum(starts <= np.float32(progress)))

    def create_optimizer(
        self, learning_rate: Any = 1.0, weight_decay: Any = 0.0
    ) -> optax.GradientTransformation:
        name = self.config.optimizer
        factory = self.custom.optimizer or create_optimizer_factory(name, weight_decay)
        return factory(jnp.asarray(learning_rate, jnp.float32))

    def sample_examples(self, key: jax.Array, progress: jax.Array) -> Examples:
        settings = vars(self.config) | {"puzzle": self.network.puzzle}
        walks = WalkSampler(**select_fields(WalkSampler, settings))
        examples = self.target.sample(walks, key, progress)
        if not isinstance(examples, Examples):
            raise CubejaxError(f"sample must return Examples, not {type(examples).__name__}")
        validate_shape("Examples.depth", examples.depth, (walks.batch_size,))
        return _validate_rows("the examples'", examples, walks.batch_size)

    @property
    def steps_per_sample(self) -> int:
        """How many steps' walks `sample` draws at once, since a walk is many small kernels."""
        row_count = 64 * self.backend.chunk_size * self.backend.mesh.size
        return min(max(row_count // self.config.batch_size, 1), _MAX_STEPS_PER_SAMPLE)

    @jax.jit(static_argnums=0)
    def create_state(self) -> TrainState:
        config, key = self.config, jax.random.key(self.config.seed)
        params = self.network.initialize_params(key)
        buffer = None
        if config.replay_size:
            batch_count = math.ceil(config.replay_size / config.batch_size)
            buffer = jax.tree.map(
                lambda x: jnp.zeros((batch_count * len(x), *x.shape[1:]), x.dtype),
                self.sample_examples(key, jnp.float32(0)),
            )
        optimizer = self.create_optimizer().init(params)
        state = TrainState(jnp.int32(0), params, params, optimizer, jnp.float32(0), buffer)
        return jax.lax.with_sharding_constraint(state, self.backend.replicated)

    @jax.jit(static_argnums=0)
    def sample(self, first_step: jax.Array, progress: jax.Array) -> Examples:
        """[steps, batch] fresh examples for consecutive steps, the i-th at `progress[i]`."""

        def sample_step(step: jax.Array, progress: jax.Array) -> Examples:
            walk_key, _ = self._derive_keys(step)
            return self.sample_examples(walk_key, progress)

        mesh = self.backend.mesh
        spec = jax.P() if self.config.batch_size % mesh.size else jax.P(None, AXIS)
        examples = jax.vmap(sample_step)(first_step + jnp.arange(len(progress)), progress)
        return jax.lax.with_sharding_constraint(examples, jax.NamedSharding(mesh, spec))

    @jax.jit(static_argnums=(0, 1), donate_argnums=2)
    def make_batch(
        self,
        phase: int,
        buffer: Examples | None,
        state: TrainState,
        samples: Examples,
        first_step: jax.Array,
    ) -> tuple[Examples | None, Batch]:
        """The replay buffer with this step's samples in it, and the step's labelled batch."""
        examples = jax.tree.map(lambda x: x[state.step - first_step], samples)
        if buffer is not None:
            buffer, examples = replay_examples(
                buffer, examples, state.step, self._derive_keys(state.step)[1]
            )
            buffer = jax.lax.with_sharding_constraint(buffer, self.backend.replicated)

        batch_size, mesh = self.config.batch_size, self.backend.mesh
        chunk_count = math.ceil(batch_size / (self.backend.chunk_size * mesh.size)) * mesh.size

        def split(x: jax.Array) -> jax.Array:
            # Padding, of no weight, lets any batch run on any number of devices.
            x = jnp.pad(x, [(0, -batch_size % chunk_count)] + [(0, 0)] * (x.ndim - 1))
            return x.reshape(chunk_count, -1, *x.shape[1:])

        def label_chunks(frozen: Any, chunks: tuple[Examples, jax.Array]) -> Batch:
            predict = partial(self.network.predict, self.network.prepare(frozen))
            target = self.target.phases[phase][1]
            labels = jax.lax.map(
                lambda x: _validate_rows("the labels'", target.label(x, predict), len(x.depth)),
                chunks[0],
            )
            return Batch(chunks[0], labels, chunks[1])

        chunks = jax.tree.map(split, (examples, jnp.full(batch_size, 1 / batch_size, "float32")))
        return buffer, self._shard(label_chunks, jax.P(AXIS))(state.frozen, chunks)

    @jax.jit(static_argnums=0, donate_argnums=1)
    def update(
        self, state: TrainState, batch: Batch, progress: jax.Array, weight_decay: jax.Array
    ) -> tuple[TrainState, Metrics]:
        """`weight_decay` is an argument so that it can follow this program's measured speed."""
        compute_gradient = self._shard(self._compute_gradient, jax.P())
        gradient, metrics = compute_gradient((state.params, progress), batch)
        rate = compute_learning_rate(self.config, state.step, progress)
        with jax.default_matmul_precision(self.network.matmul_precision):
            updates, optimizer = self.create_optimizer(rate, weight_decay).update(
                gradient, state.optimizer, state.params
            )
        params = optax.apply_updates(state.params, updates)
        # The loss is from before this update, so check the parameters that may be saved next.
        metrics["finite"] = jnp.isfinite(optax.tree.norm(params))

        loss_sum = state.loss_since_refresh + metrics["loss"]
        state = TrainState(state.step + 1, params, state.frozen, optimizer, loss_sum, state.buffer)
        return jax.lax.with_sharding_constraint((state, metrics), self.backend.replicated)

    @jax.jit(static_argnums=0, donate_argnums=1)
    def refresh_frozen(self, state: TrainState) -> TrainState:
        """Every `refresh_every` steps: copy the parameters, if the loss is low enough."""
        threshold = (self.config.refresh_below or math.inf) * self.config.refresh_every
        frozen = optax.tree.where(state.loss_since_refresh < threshold, state.params, state.frozen)
        state = replace(state, frozen=frozen, loss_since_refresh=jnp.float32(0))
        return jax.lax.with_sharding_constraint(state, self.backend.replicated)

    def _derive_keys(self, step: jax.Array) -> jax.Array:
        """The step's keys for walks and for replay."""
        return jax.random.split(jax.random.fold_in(jax.random.key(self.config.seed), step))

    def _shard(self, function: Callable[[Any, Any], Any], out_specs: jax.P) -> Callable[..., Any]:
        """Replicate the first argument of `function`, and shard the second."""
        return jax.shard_map(
            function,
            mesh=self.backend.mesh,
            in_specs=(jax.P(), jax.P(AXIS)),
            out_specs=out_specs,
            check_vma=False,
        )

    def _compute_gradient(self, shared: tuple[Any, jax.Array], batch: Batch) -> tuple[Any, Metrics]:
        """The batch's mean gradient and metrics, accumulated over this device's chunks."""
        config, network, (params, progress) = self.config, self.network, shared
        variables, to_params = jax.vjp(network.prepare, params)

        def compute_loss(variables: Any, chunk: Batch) -> tuple[jax.Array, Metrics]:
            prediction = network.predict(variables, chunk.examples.states)
            metrics, depth = (
                self.target.compute_loss(prediction, chunk.labels),
                chunk.examples.depth,
            )
            if not isinstance(metrics, dict) or "loss" not in metrics:
                raise CubejaxError('compute_loss must return a dict with the key "loss"')
            for name, values in metrics.items():
                validate_shape(f"the per-example metric {name!r}", values, depth.shape)
            metrics["loss"] *= compute_depth_weights(config.depth_weights, depth, progress)
            metrics = {name: jnp.sum(values * chunk.weight) for name, values in metrics.items()}
            return metrics["loss"], metrics

        # Jitted so that it is traced once, for the shapes and for the scan.
        differentiate = jax.jit(partial(jax.grad(compute_loss, has_aux=True), variables))
        first_chunk = jax.tree.map(lambda x: x[0], batch)
        (gradient, metrics), _ = jax.lax.scan(
            lambda total, chunk: (optax.tree.add(total, differentiate(chunk)), None),
            optax.tree.zeros_like(jax.eval_shape(differentiate, first_chunk)),
            batch,
        )
        return jax.lax.psum((to_params(gradient)[0], metrics), AXIS)

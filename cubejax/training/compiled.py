"""A trainer's programs, compiled ahead of time and dispatched without waiting for the device."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from jax.stages import Compiled

from cubejax import devices
from cubejax.training.step import Trainer, TrainState
from cubejax.training.target import Metrics

_PROBE_SECONDS = 0.3


def _count_bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def check_state_fits(trainer: Trainer) -> None:
    """Refuse a state that cannot fit, before the compiler spends minutes on it."""
    state = Trainer.create_state.eval_shape(trainer)
    sizes = {
        "the network's size": _count_bytes(replace(state, buffer=None)),
        "`replay_size`": _count_bytes(state.buffer),
    }
    devices.check_memory(sum(sizes.values()), max(sizes, key=sizes.__getitem__))


@dataclass(frozen=True)
class CompiledTrainer:
    trainer: Trainer
    sample: Compiled
    make_batch: dict[int, Compiled]
    """By the index of the target's phase."""
    update: Compiled
    refresh_frozen: Compiled

    @classmethod
    def compile(cls, trainer: Trainer) -> Self:
        """From shapes alone, so that nothing is allocated before the memory check."""
        progress = np.zeros(trainer.steps_per_sample, np.float32)
        state, progress, scalar = trainer.backend.make_abstract(
            (Trainer.create_state.eval_shape(trainer), progress, np.float32(0))
        )
        buffer, state = state.buffer, replace(state, buffer=None)
        sample = Trainer.sample.lower(trainer, state.step, progress).compile()
        make_batch = {
            phase: Trainer.make_batch.lower(
                trainer, phase, buffer, state, sample.out_info, state.step
            ).compile()
            for phase in range(trainer.get_phase(0), trainer.get_phase(1) + 1)
        }
        _, batch = next(iter(make_batch.values())).out_info
        update = Trainer.update.lower(trainer, state, batch, scalar, scalar).compile()
        refresh_frozen = Trainer.refresh_frozen.lower(trainer, state).compile()
        return cls(trainer, sample, make_batch, update, refresh_frozen)

    @property
    def peak_bytes(self) -> int:
        """On each device: the largest program, and the arrays that outlive it."""
        buffer, _ = next(iter(self.make_batch.values())).out_info
        resident = _count_bytes(buffer) + _count_bytes(self.sample.out_info)
        return max(
            devices.get_peak_bytes(self.sample) + resident + _count_bytes(self.update.out_info),
            devices.get_peak_bytes(self.update) + resident,
            *map(devices.get_peak_bytes, self.make_batch.values()),
        )

    def advance(
        self, state: TrainState, first_step: int, progress: Sequence[float], weight_decay: float
    ) -> tuple[TrainState, list[Metrics]]:
        """Enqueue a step for each of `progress`, and return each one's metrics. Consumes `state`.

        The result does not depend on how a run is divided into calls.
        """
        config, sample_length = self.trainer.config, self.trainer.steps_per_sample
        buffer, state = state.buffer, replace(state, buffer=None)
        history = []
        for offset in range(0, len(progress), sample_length):
            start, group = np.int32(first_step + offset), progress[offset : offset + sample_length]
            samples = self.sample(start, np.resize(np.float32(group), sample_length))
            for step_progress in group:
                make_batch = self.make_batch[self.trainer.get_phase(step_progress)]
                buffer, batch = make_batch(buffer, state, samples, start)
                scalars = np.float32(step_progress), np.float32(weight_decay)
                state, metrics = self.update(state, batch, *scalars)
                history.append(metrics)
                if (first_step + len(history)) % config.refresh_every == 0:
                    state = self.refresh_frozen(state)
        return replace(state, buffer=buffer), history

    def measure_step_seconds(self, seconds: float = _PROBE_SECONDS) -> float:
        """The time of one step, from about `seconds` of steps on a state that is discarded."""
        state, step_seconds = self.trainer.create_state(), math.inf
        # The first call loads the programs, and the second sizes the third.
        for duration in (0, 0, seconds):
            step_count = max(round(devices.take_global_maximum(duration / step_seconds)), 1)
            start_time = time.monotonic()
            state, _ = self.advance(state, int(state.step), [0] * step_count, 0)
            jax.block_until_ready(state)
            step_seconds = (time.monotonic() - start_time) / step_count
        return float(devices.take_global_maximum(step_seconds))

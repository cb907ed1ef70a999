"""The host loop: paces the steps by their count or by the clock, and checks the loss."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import jax
import numpy as np

from cubejax import devices
from cubejax.errors import DivergedError
from cubejax.training.compiled import CompiledTrainer
from cubejax.training.config import TrainConfig
from cubejax.training.step import TrainState
from cubejax.training.target import Metrics

_SECONDS_PER_CALL = 0.5
_MAX_STEPS_PER_CALL = 1024
_DIVERGENCE_FACTOR = 1000
# A window of steps, not of time, so that one seed always reports the same metrics for a step.
METRIC_WINDOW = 16


@dataclass(frozen=True)
class LoopStatus:
    """A run between two calls to the device. The next call consumes `state`."""

    state: TrainState
    step: int
    seconds: float
    progress: float
    first_loss: float | None
    metrics: dict[str, float] = field(default_factory=dict)
    """Means over the last `METRIC_WINDOW` steps."""
    step_seconds: float | None = None
    """The time of one step in the last call."""
    stop_signal: int = 0
    """The number of a signal that any process has received, or 0."""


def compute_progress(
    config: TrainConfig, step: np.ndarray | int, seconds: np.ndarray | float
) -> np.ndarray:
    """From 0 to 1, by whichever limit is nearer."""
    by_steps = step / config.steps if config.steps else 0 * step
    by_clock = seconds / (60 * config.minutes) if config.minutes else 0 * seconds
    return np.minimum(np.maximum(by_steps, by_clock), 1)


def estimate_seconds_left(config: TrainConfig, status: LoopStatus) -> float:
    steps_left = (config.steps or math.inf) - status.step
    by_clock = 60 * (config.minutes or math.inf) - status.seconds
    return (
        max(min(steps_left * (status.step_seconds or math.inf), by_clock), 0) if steps_left else 0
    )


def run_loop(
    config: TrainConfig,
    compiled: CompiledTrainer,
    start: LoopStatus,
    start_time: float,
    pause_interval: int,
    get_stop_signal: Callable[[], int],
) -> Iterator[LoopStatus]:
    """Yields about twice a second, and at each multiple of `pause_interval` steps, to the end.

    All the time since `start_time`, on the monotonic clock, counts: compiling and saving too.
    """
    status, window = start, deque[Metrics](maxlen=METRIC_WINDOW)
    while status.progress < 1 and not status.stop_signal:
        step_seconds = status.step_seconds
        step_count = min(
            math.ceil(_SECONDS_PER_CALL / step_seconds) if step_seconds else 1,
            _MAX_STEPS_PER_CALL,
            pause_interval - status.step % pause_interval,
        )
        offsets = np.arange(step_count)
        progress = compute_progress(
            config, status.step + offsets, status.seconds + offsets * (step_seconds or 0)
        )
        progress = progress[progress < 1]

        call_time = time.monotonic()
        state, history = compiled.advance(
            status.state, status.step, progress.tolist(), config.weight_decay
        )
        window.extend(history)
        rows = jax.device_get(list(window))
        metrics = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        step = status.step + len(progress)
        first_loss = metrics["loss"] if status.first_loss is None else status.first_loss
        is_finite = metrics.pop("finite") == 1
        if not (is_finite and metrics["loss"] < _DIVERGENCE_FACTOR * max(first_loss, 1)):
            raise DivergedError(
                f"training diverged by step {step:,} (loss {metrics['loss']:.3g}). The last good "
                "checkpoint is kept; start from it with `init` and a lower `learning_rate`"
            )

        now = time.monotonic()
        # Every process must make the same calls.
        step_seconds, seconds, stop_signal = devices.take_global_maximum(
            [(now - call_time) / len(progress), start.seconds + now - start_time, get_stop_signal()]
        )
        status = LoopStatus(
            state=state,
            step=step,
            seconds=seconds,
            progress=float(compute_progress(config, step, seconds)),
            first_loss=first_loss,
            metrics=metrics,
            step_seconds=step_seconds,
            stop_signal=int(stop_signal),
        )
        yield status

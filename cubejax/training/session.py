"""One process's session on a run: resume, step, validate, save and record metrics."""

import json
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import optax

from cubejax.errors import CheckpointError
from cubejax.models.model import Model
from cubejax.models.params import select_params, validate_params
from cubejax.storage.checkpoint import find_and_read_model
from cubejax.storage.directories import list_step_directories
from cubejax.training.compiled import CompiledTrainer
from cubejax.training.config import Saving, TrainConfig
from cubejax.training.loop import LoopStatus, compute_progress, estimate_seconds_left, run_loop
from cubejax.training.metrics import Record
from cubejax.training.presets import PRESETS
from cubejax.training.runs import Run
from cubejax.training.step import Trainer
from cubejax.training.validation import measure_solve_rates

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_RECORDS = 2
_SECONDS_BETWEEN_TENTHS = 5


def _is_save_due(saving: Saving, saved: LoopStatus, status: LoopStatus) -> bool:
    elapsed = status.seconds - saved.seconds
    is_new_tenth = int(10 * status.progress) > int(10 * saved.progress)
    return (
        status.progress >= 1
        or status.step % saving.steps == 0
        or elapsed >= 60 * saving.minutes
        or (is_new_tenth and elapsed >= _SECONDS_BETWEEN_TENTHS)
    )


@dataclass(frozen=True)
class TrainingSession:
    config: TrainConfig
    compiled: CompiledTrainer
    run: Run
    command: str | None
    parent: Model | None

    def train(
        self,
        saving: Saving,
        callback: Callable[[Record], object] | None,
        start_time: float,
        get_stop_signal: Callable[[], int],
    ) -> tuple[Model, int]:
        """Return the latest model, and the signal that stopped the run early, or 0."""
        status, history = self._load_or_create_state()
        self._log_start(status)
        trainer, has_estimate = self.compiled.trainer, False
        saved = recorded = start = status
        with self.run.open_metrics(status.step) as write_record:
            for status in run_loop(
                self.config, self.compiled, start, start_time, saving.steps, get_stop_signal
            ):
                # The first step also loads the programs, so its time would mislead.
                if not has_estimate and (status.step > start.step + 1 or status.progress >= 1):
                    self._log_estimate(status)
                    has_estimate = True
                record: Record = {
                    "step": status.step,
                    "seconds": status.seconds,
                    "progress": status.progress,
                    "examples_per_second": self.config.batch_size
                    / (status.step_seconds or math.inf),
                }
                record |= status.metrics
                should_validate = _is_save_due(saving, saved, status) and not status.stop_signal
                if should_validate:
                    record["solved"] = measure_solve_rates(
                        trainer.network,
                        jax.device_get(status.state.params),
                        trainer.backend.chunk_size,
                    )
                    record["validation"] = float(np.mean([*record["solved"].values()]))
                if should_validate or status.stop_signal:
                    self.run.save(
                        self._build_model(status, history, record.get("validation")), status.state
                    )
                    saved = status
                if saved is status or status.seconds - recorded.seconds >= _SECONDS_BETWEEN_RECORDS:
                    write_record(record)
                    recorded = status
                if callback:
                    callback(record | {"seconds_left": estimate_seconds_left(self.config, status)})
        model = self._build_model(status, history, None)
        return replace(model, params=jax.device_get(model.params)), status.stop_signal

    def _load_or_create_state(self) -> tuple[LoopStatus, dict[str, Any]]:
        """Return the status to continue from, and the run's training record so far."""
        trainer, config = self.compiled.trainer, self.config
        replicated = trainer.backend.replicated
        template = Trainer.create_state.eval_shape(trainer).params
        if self.parent:
            # The parent may have heads that this run does not train.
            initial_params = select_params(self.parent.params, template)
            validate_params(initial_params, template, "the `init` model")
            self._check_parent(self.parent)
        self.run.store_config(config)
        if restored := self.run.restore(trainer):
            state, history = restored
            step, seconds = int(state.step), history["seconds"]
            self.run.quarantine_steps_after(step)
            progress = float(compute_progress(config, step, seconds))
            state = jax.device_put(state, replicated, may_alias=False)
            return LoopStatus(state, step, seconds, progress, history["first_loss"]), history
        state = trainer.create_state()
        if self.parent:
            # Separate copies, because each step donates both.
            params, frozen = jax.device_put((initial_params,) * 2, replicated, may_alias=False)
            state = replace(state, params=params, frozen=frozen)
        history = {"commands": [], "started_from": self.parent and self.parent.training}
        start = LoopStatus(state, 0, 0.0, 0.0, None)
        self.run.save(self._build_model(start, history, None), state)
        return start, history

    def _check_parent(self, parent: Model) -> None:
        """Reject an `init` model that the run did not start from, before the run is modified."""
        if list_step_directories(self.run.directory):
            started_from = find_and_read_model(self.run.directory).training["started_from"]
            if len({json.dumps(x, sort_keys=True) for x in (parent.training, started_from)}) > 1:
                raise CheckpointError(
                    f"{self.run.directory} is a run that did not start from the `init` model: "
                    "choose another `out`, or omit `init` to resume it"
                )

    def _build_model(
        self, status: LoopStatus, history: dict[str, Any], validation: float | None
    ) -> Model:
        config, trainer = self.config, self.compiled.trainer
        record = {
            "commands": list(dict.fromkeys(filter(None, [*history["commands"], self.command]))),
            "config": config.flatten(),
            "steps": status.step,
            "examples": status.step * config.batch_size,
            "seconds": status.seconds,
            "hardware": str(trainer.backend),
            "first_loss": status.first_loss,
            "validation": validation,
            "started_from": history["started_from"],
        }
        search, params = PRESETS[config.preset].search, status.state.params
        puzzle, module = trainer.network.puzzle, trainer.custom.network
        return Model(puzzle, config.architecture, params, search, record, module)

    def _log_start(self, status: LoopStatus) -> None:
        config, trainer = self.config, self.compiled.trainer
        architecture, network = config.architecture, trainer.network
        units = "-".join(map(str, architecture.hidden)) + " units, "
        size = {"mlp": units, "residual": units, "custom": ""}.get(
            architecture.network, f"{architecture.channels} channels, "
        )
        logger.info(
            f"Training a {architecture.network} network ({size}"
            f"{optax.tree.size(status.state.params):,} parameters) on {config.target} targets for "
            f"{network.puzzle.name} ({config.metric}): batches of {config.batch_size:,}, "
            f"{network.precision}, {trainer.backend}, in {self.run.directory}"
        )
        if status.progress >= 1:
            logger.info(
                f"The run is finished, at step {status.step:,}. Raise `steps` or `minutes` to "
                "extend it."
            )
        elif status.step:
            logger.info(f"Resuming at step {status.step:,}")

    def _log_estimate(self, status: LoopStatus) -> None:
        seconds_left = estimate_seconds_left(self.config, status)
        step_count = status.step + round(seconds_left / (status.step_seconds or math.inf))
        logger.info(
            f"Expecting {step_count * self.config.batch_size:,} examples in {step_count:,} steps, "
            f"and {(status.seconds + seconds_left) / 60:,.1f} minutes in all"
        )

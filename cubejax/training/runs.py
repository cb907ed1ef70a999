"""A training run's directory: its settings, lock, checkpoints and metrics."""

import json
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import jax

from cubejax.errors import CheckpointError
from cubejax.models.architecture import Architecture
from cubejax.models.model import Model
from cubejax.processes import gather_text, is_primary_process, propagate_errors
from cubejax.storage import checkpoint, directories
from cubejax.storage.directories import MODEL_FILE, RUN_FILE, STEPS, TRAINING
from cubejax.storage.filesystem import (
    convert_io_errors,
    create_directory,
    get_temporary_path,
    is_remote,
    list_names,
    remove_directory,
    write_atomically,
)
from cubejax.training.config import TrainConfig, convert_settings
from cubejax.training.metrics import Record, open_metrics_writer
from cubejax.training.step import Trainer, TrainState
from cubejax.training.stored_state import flatten_state, unflatten_state

KEPT_CHECKPOINT_COUNT = 3
_LOCK_FILE, _OWNER_FILE, _PROBE_FILE = ".lock", ".owner", ".probe"
_LIMIT_FIELDS = ("steps", "minutes")


@contextmanager
def open_run(directory: Path) -> Iterator[Run]:
    """Open an existing run, or a new or empty directory, and lock it where files can be locked."""
    run = Run(directory, gather_text(uuid.uuid4().hex)[0])
    with ExitStack() as stack:
        with propagate_errors():
            if is_primary_process():
                _check_is_run(run)
                if not is_remote(directory):
                    stack.enter_context(_lock_directory(directory))
        if jax.process_count() > 1:
            _check_is_shared(run)
        yield run


def _check_is_run(run: Run) -> None:
    """Reject another program's directory before anything is written to it."""
    temporary_names = (get_temporary_path(Path(name)).name for name in (RUN_FILE, _PROBE_FILE))
    own_names = {_LOCK_FILE, _PROBE_FILE, *temporary_names}
    if run.read_config() is None and list_names(run.directory) - own_names:
        raise CheckpointError(
            f"{run.directory} exists and is not a training run: choose another `out`"
        )


def _check_is_shared(run: Run) -> None:
    with propagate_errors():
        if is_primary_process():
            write_atomically(run.directory / _PROBE_FILE, run.job_id.encode())
    with propagate_errors():
        if not _contains_job_id(run, _PROBE_FILE):
            raise CheckpointError(
                f"{run.directory} is not the directory that process 0 writes: `out` must be on a "
                "file system that all hosts share, or a gs:// URL"
            )


def _contains_job_id(run: Run, name: str) -> bool:
    with convert_io_errors("read", path := run.directory / name):
        return name in list_names(run.directory) and path.read_bytes() == run.job_id.encode()


def _lock_directory(directory: Path) -> filelock.AcquireReturnProxy:
    create_directory(directory)
    with convert_io_errors("write", directory):
        try:
            return filelock.FileLock(directory / _LOCK_FILE).acquire(blocking=False)
        except filelock.Timeout:
            raise CheckpointError(f"another process is training in {directory}") from None


@dataclass(frozen=True)
class Run:
    """Every process of a job calls each method. Only process 0 writes."""

    directory: Path
    job_id: str
    """Stored in the owner file. Without a file lock, the job that started last owns the run."""

    def read_config(self) -> TrainConfig | None:
        if RUN_FILE not in list_names(self.directory):
            return None
        path = self.directory / RUN_FILE
        header = directories.read_header(path)
        try:
            settings = convert_settings(header["config"], str(path), Architecture, TrainConfig)
            return TrainConfig.unflatten(settings)
        except KeyError, AttributeError, TypeError:
            raise CheckpointError(f"{path} is not a cubejax run's") from None

    def store_config(self, config: TrainConfig) -> None:
        """Store `config` and take ownership. Of a stored config, only the limits may change."""
        with propagate_errors():
            if is_primary_process():
                if stored := self.read_config():
                    self._check_config(stored, config)
                if config != stored:
                    header = {"format": directories.FORMAT, "config": config.flatten()}
                    content = json.dumps(header, indent=1).encode()
                    write_atomically(self.directory / RUN_FILE, content)
                write_atomically(self.directory / _OWNER_FILE, self.job_id.encode())

    def _check_config(self, stored: TrainConfig, config: TrainConfig) -> None:
        old, new = stored.flatten(), config.flatten()
        if differing := [k for k in old if k not in _LIMIT_FIELDS and old[k] != new[k]]:
            listed = ", ".join(f"{k} ({old[k]!r} there, {new[k]!r} here)" for k in differing)
            raise CheckpointError(
                f"{self.directory} is a run with other settings: {listed}. Choose another "
                f"`out`, and add `init='{self.directory}'` to start from its model"
            )

    def restore(self, trainer: Trainer) -> tuple[TrainState, dict[str, Any]] | None:
        """Return the latest valid state, on the host, and its model's training record."""

        def read_state(directory: Path) -> tuple[TrainState, dict[str, Any]]:
            model = checkpoint.read_model(directory)
            arrays = checkpoint.read_arrays(directory, TRAINING)
            if model.puzzle != trainer.network.puzzle:
                raise CheckpointError(
                    f"{self.directory} is a run on another definition of {model.puzzle.name}"
                )
            return unflatten_state(trainer, model.params, arrays, directory), model.training

        with propagate_errors():
            steps = directories.list_step_directories(self.directory)
            return directories.load_first_valid(steps, read_state) if steps else None

    def quarantine_steps_after(self, step: int) -> None:
        """Rename the corrupt checkpoints that a resume skipped, to free their step numbers."""
        with propagate_errors():
            for directory in directories.list_step_directories(self.directory):
                if int(directory.name) > step and is_primary_process():
                    remove_directory(target := directory.with_suffix(".damaged"), MODEL_FILE)
                    with convert_io_errors("rename", directory):
                        directory.rename(target)

    @contextmanager
    def open_metrics(self, resume_step: int) -> Iterator[Callable[[Record], None]]:
        """Yield a function that appends a record. All processes must call it at the same steps."""

        def write_record(record: Record) -> None:
            with propagate_errors():
                if write:
                    write(record)

        with ExitStack() as stack:
            with propagate_errors():
                writer = open_metrics_writer(self.directory, resume_step)
                write = stack.enter_context(writer) if is_primary_process() else None
            yield write_record

    def save(self, model: Model, state: TrainState) -> None:
        with propagate_errors():
            if not is_primary_process():
                return
            if not _contains_job_id(self, _OWNER_FILE):
                raise CheckpointError(f"another process has taken over the run in {self.directory}")
            self._remove_incomplete_steps()
            directory = self.directory / STEPS / f"{int(state.step):09d}"
            try:
                checkpoint.write_checkpoint(directory, model, flatten_state(state))
            except CheckpointError as error:
                raise CheckpointError(f"{error}; earlier checkpoints are kept") from error
            steps = directories.list_step_directories(self.directory)
            best = directories.sort_by_validation(steps)[0]
            for expired in set(steps[KEPT_CHECKPOINT_COUNT:]) - {best}:
                remove_directory(expired, MODEL_FILE)

    def _remove_incomplete_steps(self) -> None:
        """Remove what an interrupted write or removal left."""
        published = {step.name for step in directories.list_step_directories(self.directory)}
        for name in list_names(self.directory / STEPS) - published:
            if name.isdecimal():
                remove_directory(self.directory / STEPS / name, MODEL_FILE)
            elif re.match(r"\.\d", name):
                shutil.rmtree(self.directory / STEPS / name, ignore_errors=True)

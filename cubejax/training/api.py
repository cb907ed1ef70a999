"""The entry point of training."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any, Unpack

import jax

from cubejax.devices import Backend
from cubejax.errors import CheckpointError, CubejaxError
from cubejax.models.architecture import Architecture, NetworkName
from cubejax.models.custom import FlaxModule
from cubejax.models.model import Model
from cubejax.processes import propagate_errors
from cubejax.puzzles.projections import remove_goal
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.registry import find_puzzle, override_puzzle
from cubejax.storage.checkpoint import load_model
from cubejax.storage.filesystem import parse_path
from cubejax.training.config import OptimizerName, Saving, TargetName, TrainRequest, TrainSettings
from cubejax.training.metrics import Record
from cubejax.training.optimizer import OptimizerFactory
from cubejax.training.presets import create_request
from cubejax.training.runs import open_run
from cubejax.training.session import TrainingSession
from cubejax.training.sizing import plan_run
from cubejax.training.step import BUILT_IN_PARTS, CustomParts
from cubejax.training.target import Target
from cubejax.training.targets import WalkTarget

# The settings that configure a built-in part, and so have no effect on a user's object.
_PART_SETTINGS = {
    "network": {field.name for field in fields(Architecture)} - {"network", "heads", "value_scale"}
    | {"precision", "layer"},
    "target": {field.name for field in fields(WalkTarget)} - {"value_scale"},
    "optimizer": {"weight_decay"},
}


def train(
    out: str | os.PathLike[str],
    *,
    puzzle: str | Puzzle | None = None,
    network: NetworkName | FlaxModule | None = None,
    target: TargetName | Target | None = None,
    optimizer: OptimizerName | OptimizerFactory | None = None,
    init: str | os.PathLike[str] | None = None,
    saving: Saving | None = None,
    command: str | None = None,
    watch: Callable[[Record], object] | None = None,
    **settings: Unpack[TrainSettings],
) -> Model:
    """Train in the directory `out`, or resume the run that is there, and return the latest model.

    After a KeyboardInterrupt, the same call resumes from the last checkpoint.

    Args:
        network: A name, or a linen or NNX module from a flat batch of states to a `Prediction`.
        target: A name, or a `Target`.
        optimizer: A name, or a function from a learning rate to an optax transformation.
        init: A model to start from. Its puzzle and architecture become the defaults.
        command: Recorded in the checkpoints.
        watch: Called with the latest metrics about twice a second.
        settings: The flags of `cubejax train`, with underscores. They override the preset.
    """
    parts = {"puzzle": puzzle, "network": network, "target": target, "optimizer": optimizer}
    given = {**settings, **{name: part for name, part in parts.items() if part is not None}}
    return train_until_signal(out, given, init, saving or Saving(), command, watch, lambda: 0)[0]


def train_until_signal(
    out: str | os.PathLike[str],
    settings: Mapping[str, Any],
    init: str | os.PathLike[str] | None,
    saving: Saving,
    command: str | None,
    callback: Callable[[Record], object] | None,
    get_stop_signal: Callable[[], int],
) -> tuple[Model, int]:
    """Save and stop once `get_stop_signal` is not 0 on any process. Also return that signal."""
    start_time = time.monotonic()
    custom, settings = _split_custom_parts(settings)
    with propagate_errors():
        parent = None if init is None else load_model(init, network=custom.network)
    request, puzzle = _resolve_request(settings, parent, custom)
    with open_run(parse_path(out)) as run:
        stored = run.read_config()
        if stored and stored.architecture.network == "custom" and custom.network is None:
            raise CheckpointError(
                f"{out} is a run of a custom network: resume it with "
                "cubejax.train(out, network=module)"
            )
        backend = Backend.from_devices(jax.devices())
        config, compiled = plan_run(request, puzzle, backend, stored, custom)
        session = TrainingSession(config, compiled, run, command, parent)
        return session.train(saving, callback, start_time, get_stop_signal)


def _split_custom_parts(settings: Mapping[str, Any]) -> tuple[CustomParts, dict[str, Any]]:
    """Return the user's objects, and the other settings."""
    parts = {k: settings[k] for k in _PART_SETTINGS if not isinstance(settings.get(k, ""), str)}
    for part in parts:
        if unused := sorted(_PART_SETTINGS[part] & settings.keys()):
            raise CubejaxError(f"`{unused[0]}` applies only to a built-in {part}")
    other_settings = {name: value for name, value in settings.items() if name not in parts}
    return CustomParts(**parts) if parts else BUILT_IN_PARTS, other_settings


def _resolve_request(
    settings: dict[str, Any], parent: Model | None, custom: CustomParts
) -> tuple[TrainRequest, Puzzle]:
    """Return `settings` merged over those of the preset and of `parent`, and their puzzle."""
    given = settings.get("puzzle")
    puzzle = given if isinstance(given, Puzzle) else None
    if parent:
        puzzle = puzzle or override_puzzle(
            parent.puzzle,
            given,
            settings.get("metric"),
            settings.get("moves"),
            settings.get("goal"),
        )
        if puzzle != parent.puzzle:
            raise CheckpointError(f"the `init` model is for {parent.puzzle}, not for {puzzle}")
        inherited = asdict(parent.architecture)
        if "preset" not in settings:
            inherited |= {name: parent.training["config"][name] for name in ("preset", "target")}
        settings = {k: v for k, v in inherited.items() if vars(custom).get(k) is None} | settings
    if puzzle:
        spec = {name: puzzle.spec.get(name) for name in ("metric", "moves", "goal")}
        return create_request(settings | spec | {"puzzle": remove_goal(puzzle).name}), puzzle
    request = create_request(settings)
    return request, find_puzzle(request.puzzle, request.metric, request.moves, request.goal)

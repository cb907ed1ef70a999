"""Fills in the settings that were left to suit the puzzle, the backend and the run's length."""

import math
from dataclasses import replace

from cubejax import devices
from cubejax.devices import Backend
from cubejax.errors import CubejaxError
from cubejax.models.model import build_network
from cubejax.puzzles.group import count_states
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.symmetry import build_symmetry_group
from cubejax.training.compiled import CompiledTrainer, check_state_fits
from cubejax.training.config import TrainConfig, TrainRequest
from cubejax.training.step import BUILT_IN_PARTS, CustomParts, Trainer
from cubejax.training.targets import TARGETS

DEFAULT_MINUTES = 10.0
# docs/training.md has the runs behind this power law.
_CHANNELS_PER_MILLION, _CHANNEL_EXPONENT = 24, 0.25
_MIN_CHANNELS, _MAX_CPU_CHANNELS, _MAX_ACCELERATOR_CHANNELS = 16, 48, 256
_MAX_WIDTH_FACTOR = 4
# A step's time is about proportional to this power of the channel count.
_COST_EXPONENT = 1.2
# Near the best size the loss is flat, so a smaller change is not worth compiling again.
_RESIZE_RATIO = 1.4
_CPU_BATCH_SIZE, _ACCELERATOR_BATCH_SIZE = 512, 4096
_LEARNING_RATES = {"muon": 0.1, "adam": 0.003, "sgd": 0.01}
# Muon's weight decay x steps: weights are forgotten about twelve times over in a run.
_DECAY_PER_RUN = 250
_LEARNABLE_STATES = 10**7


def _choose_walk_length(puzzle: Puzzle) -> int:
    """A small puzzle can be learnt to its depths. A large one looks random a little sooner."""
    factor = 1.3 if count_states(puzzle) <= _LEARNABLE_STATES else 0.9
    return max(round(factor * puzzle.typical_depth), 3)


def _get_width_factor(config: TrainConfig, puzzle: Puzzle) -> float:
    """A puzzle with few symmetries has few units per channel, so it gets more channels."""
    group_order = len(build_symmetry_group(puzzle))
    is_narrow = config.architecture.network == "symmetric" and group_order < 48
    return min(math.sqrt(96 / group_order), _MAX_WIDTH_FACTOR) if is_narrow else 1


def choose_channels(example_count: float, backend: Backend) -> float:
    """The channel count that learns the most from the time of these examples."""
    channels = _CHANNELS_PER_MILLION * (example_count / 1e6) ** _CHANNEL_EXPONENT
    maximum = _MAX_ACCELERATOR_CHANNELS if backend.is_accelerator else _MAX_CPU_CHANNELS
    return float(min(max(channels, _MIN_CHANNELS), maximum))


def _count_steps(config: TrainConfig, step_seconds: float) -> float:
    return min(config.steps or math.inf, 60 * (config.minutes or math.inf) / step_seconds)


def _fit_channels(
    config: TrainConfig, puzzle: Puzzle, backend: Backend, channels: float, step_seconds: float
) -> int:
    """The size that suits the examples that it would see, given the step time at `channels`."""
    size, width_factor = channels, _get_width_factor(config, puzzle)
    for _ in range(4):  # Each iteration cuts the error to a third.
        step_count = _count_steps(config, step_seconds * (size / channels) ** _COST_EXPONENT)
        size = width_factor * choose_channels(step_count * config.batch_size, backend)
    return 8 * round(size / 8)


def _set_channels(config: TrainConfig, channels: int) -> TrainConfig:
    return replace(config, architecture=replace(config.architecture, channels=channels))


def resolve_defaults(
    request: TrainRequest,
    puzzle: Puzzle,
    backend: Backend,
    stored: TrainConfig | None = None,
    custom: CustomParts = BUILT_IN_PARTS,
) -> TrainConfig:
    """Return complete settings, with channels for a nominal speed and no default weight decay.

    A resumed run keeps its `stored` choices, on any hardware and for any length.
    """
    device_count = backend.mesh.size
    batch_size = _ACCELERATOR_BATCH_SIZE * device_count
    defaults = (stored and stored.flatten()) or {
        "batch_size": batch_size if backend.is_accelerator else _CPU_BATCH_SIZE,
        "walk_length": _choose_walk_length(puzzle),
        "walk_rule": "even",
        "channels": 0,
        "weight_decay": 0.0,
    }
    settings = dict(vars(request))
    for name in ("batch_size", "walk_length", "walk_rule", "channels"):
        settings[name] = settings[name] or defaults[name]
    if request.weight_decay is None:
        settings["weight_decay"] = defaults["weight_decay"]
    if not (request.minutes or request.steps):
        settings["minutes"] = DEFAULT_MINUTES
    optimizer = "adam" if custom.optimizer else request.optimizer
    settings["learning_rate"] = request.learning_rate or _LEARNING_RATES[optimizer]
    for name, part in vars(custom).items():
        if part is not None:
            settings[name] = type(part).__name__ if name == "target" else "custom"
    # A head that the target does not train would mislead a search.
    settings["heads"] = heads = tuple((custom.target or TARGETS[request.target]).heads)
    if request.heads and (missing := [head for head in heads if head not in request.heads]):
        raise CubejaxError(
            f"the {settings['target']} target needs a {' and a '.join(missing)} head, and this "
            f"{settings['network']} network has only {' and '.join(request.heads)}: change `heads`"
        )
    config = TrainConfig.unflatten(settings)
    # Examples per second at 32 channels: only a first estimate, for the program that is timed.
    nominal_rate = (3e6 if backend.is_accelerator else 5e3) * device_count
    estimate = _fit_channels(
        config,
        puzzle,
        backend,
        32 * _get_width_factor(config, puzzle),
        config.batch_size / nominal_rate,
    )
    return _set_channels(config, config.architecture.channels or estimate)


def build_trainer(
    config: TrainConfig, puzzle: Puzzle, backend: Backend, custom: CustomParts = BUILT_IN_PARTS
) -> Trainer:
    architecture, precision = config.architecture, config.precision
    is_cpu_bfloat16 = precision == "bfloat16" and not backend.is_accelerator
    if is_cpu_bfloat16 and architecture.network != "symmetric":
        raise CubejaxError('on a CPU, `precision="bfloat16"` trains only the symmetric network')
    network = build_network(puzzle, architecture, precision, config.layer, backend, custom.network)
    # The programs do not read these, so runs that differ only in them share a compilation.
    config = replace(config, steps=None, minutes=None, weight_decay=0)
    return Trainer(config, network, backend, custom)


def _compile_within_memory(trainer: Trainer) -> CompiledTrainer:
    check_state_fits(trainer)
    compiled = CompiledTrainer.compile(trainer)
    devices.check_memory(compiled.peak_bytes, "`batch_size` or the network's size")
    return compiled


def plan_run(
    request: TrainRequest,
    puzzle: Puzzle,
    backend: Backend,
    stored: TrainConfig | None = None,
    custom: CustomParts = BUILT_IN_PARTS,
) -> tuple[TrainConfig, CompiledTrainer]:
    """Return complete settings and their programs. A new run with `minutes` is timed to size it."""
    config = resolve_defaults(request, puzzle, backend, stored, custom)
    compiled = _compile_within_memory(build_trainer(config, puzzle, backend, custom))
    network, channels = config.architecture.network, config.architecture.channels
    may_resize = not (request.channels or stored or network in ("mlp", "residual", "custom"))
    needs_decay = not stored and request.weight_decay is None and config.optimizer == "muon"
    step_count = float(config.steps or 0)
    if config.minutes and (may_resize or needs_decay):
        step_seconds = compiled.measure_step_seconds()
        fitted = _fit_channels(config, puzzle, backend, channels, step_seconds)
        if may_resize and not 1 / _RESIZE_RATIO < fitted / channels < _RESIZE_RATIO:
            config = _set_channels(config, fitted)
            compiled = _compile_within_memory(build_trainer(config, puzzle, backend, custom))
            step_seconds = compiled.measure_step_seconds()
        step_count = _count_steps(config, step_seconds)
    if needs_decay:
        config = replace(config, weight_decay=round(_DECAY_PER_RUN / max(step_count, 5000), 6))
    return config, compiled

"""Measurements that the benchmarks share. Each leaves compilation out."""

import time
from collections.abc import Callable
from typing import Any

import jax

import cubejax as cj
from cubejax import devices
from cubejax.devices import Backend
from cubejax.training.compiled import CompiledTrainer
from cubejax.training.config import TrainRequest
from cubejax.training.sizing import build_trainer, resolve_defaults


def measure_seconds(function: Callable[[], Any], repeats: int = 3) -> float:
    """The best of a few calls, after one to warm up."""
    times = []
    for _ in range(1 + repeats):
        start_time = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start_time)
    return min(times[1:])


def measure_network_rate(solver: cj.Solver, chunks: int = 64) -> float:
    """Bare forward passes a second, over all the local devices."""
    mesh, heuristic = solver.backend.mesh, solver.heuristic
    states = cj.random_states(solver.puzzle, 0, mesh.size * chunks * heuristic.chunk_size)
    forward = jax.shard_map(
        lambda variables, chunked: jax.lax.map(lambda x: heuristic.predict(variables, x), chunked),
        mesh=mesh,
        in_specs=(jax.P(), jax.P(devices.AXIS)),
        out_specs=jax.P(devices.AXIS),
        check_vma=False,
    )
    compiled, chunked = jax.jit(forward), states.reshape(-1, heuristic.chunk_size)
    return len(states) / measure_seconds(lambda: compiled(heuristic.params, chunked))


def measure_search_rate(solver: cj.Solver, cubes: int, **options: Any) -> tuple[float, float]:
    """Evaluations a second, and seconds a cube, on random cubes."""
    results = solver.solve(cj.random_states(solver.puzzle, 2027, cubes), **options)
    elapsed = sum(result.seconds for result in results)
    return sum(result.evaluations for result in results) / elapsed, elapsed / cubes


def compile_trainer(puzzle: cj.Puzzle, backend: Backend, **settings: Any) -> CompiledTrainer:
    config = resolve_defaults(TrainRequest(**settings), puzzle, backend)
    return CompiledTrainer.compile(build_trainer(config, puzzle, backend))


def measure_training_rate(compiled: CompiledTrainer, duration: float = 2) -> float:
    """Examples per second, with walk labels."""
    return compiled.trainer.config.batch_size / compiled.measure_step_seconds(duration)


def measure_move_rate(puzzle: cj.Puzzle, cubes: int = 16_384, length: int = 26) -> float:
    moves = jax.random.randint(jax.random.key(0), (cubes, length), 0, puzzle.num_moves)
    scramble = jax.jit(jax.vmap(lambda row: cj.apply_moves(puzzle.solved, row)))
    return cubes * length / measure_seconds(lambda: scramble(moves))

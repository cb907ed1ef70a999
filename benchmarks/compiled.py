"""Compiles training and search for an H100, with no GPU, and reports what the programs move.

pip install ".[cuda-compiler]" && python benchmarks/compiled.py

These are counts from the optimised HLO, not timings. The exit status is 1 if one is over its limit.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import h100
import jax
import numpy as np
from h100 import Program
from timing import compile_trainer

import cubejax as cj
from cubejax import devices
from cubejax.devices import Backend
from cubejax.solving.runner import search_batch

CUBE = cj.cube(3)


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    limit: float | None = None


def count_gigabytes(program: Program, computation: str | None = None) -> float:
    return sum(size for _, size in program.iterate_kernels(computation or program.entry)) / 1e9


def measure_training(backend: Backend) -> Iterator[Row]:
    compiled = compile_trainer(CUBE, backend, channels=64, batch_size=4096)
    programs = [
        Program.parse(str(program.as_text()))
        for program in (
            compiled.sample,
            *compiled.make_batch.values(),
            compiled.update,
            compiled.refresh_frozen,
        )
    ]
    sample, walk_labels, bellman_labels, update, refresh = map(count_gigabytes, programs)
    step = sample / compiled.trainer.steps_per_sample + walk_labels + update
    step += refresh / compiled.trainer.config.refresh_every
    yield Row("Training step, 64 channels, batch 4,096: GB", step, 2.8)
    yield Row("Its Bellman phase, in addition: GB", bellman_labels - walk_labels)
    conditionals = [i for program in programs for i in program.find_instructions("conditional")]
    yield Row("Conditionals in a step", len(conditionals), 0)
    loops = [i for program in programs for i in program.find_instructions("while")]
    variable_loops = [loop for loop in loops if "known_trip_count" not in loop.attributes]
    yield Row("Loops of variable length in a step", len(variable_loops), 0)
    for name, sized in (
        ("64 channels, batch 4,096", compiled),
        (
            "256 channels, 4 blocks, batch 16,384",
            compile_trainer(CUBE, backend, channels=256, blocks=4, batch_size=16_384),
        ),
    ):
        programs_peak = max(
            map(devices.get_peak_bytes, (sized.sample, *sized.make_batch.values(), sized.update))
        )
        yield Row(f"Memory check, {name}: GB", sized.peak_bytes / 1e9)
        yield Row("  over the largest memory_analysis()", sized.peak_bytes / programs_peak, 1.25)


def measure_search(backend: Backend) -> Iterator[Row]:
    # The arrays stay on the CPU; only their shapes go to the H100's compiler.
    solver = cj.Solver.load(backend=replace(Backend.from_devices(), is_accelerator=True))
    for name, search_name, limit in (
        ("A layer of the default beam", "beam", 0.8),
        ("A greedy move", "greedy", 0.05),
    ):
        pipeline = solver.create_pipeline(search=search_name)
        search, executor = pipeline.settings.first_search, pipeline.executor
        size = executor.get_batch_size(search, 1)
        cubes = CUBE.solved[None][np.zeros(size, int)], np.ones(size, bool)
        arguments = backend.make_abstract((search, executor.heuristic, executor.table, *cubes))
        compiled = search_batch.lower(backend.mesh, *arguments).compile()
        program = Program.parse(str(compiled.as_text()))
        # The search's own loop contains the network, so it has the most kernels.
        bodies = [loop.callees[0] for loop in program.find_instructions("while")]
        body = max(bodies, key=lambda body: len({i.name for i, _ in program.iterate_kernels(body)}))
        yield Row(f"{name}, one cube: GB", count_gigabytes(program, body), limit)


def main() -> None:
    h100.configure_compiler()
    backend = Backend.from_devices(h100.get_devices())
    print(f"JAX {jax.__version__}, compiling for {backend}")
    has_failed = False
    for measure in (measure_training, measure_search):
        for row in measure(backend):
            limit = "" if row.limit is None else f" (limit {row.limit:g})"
            print(f"{row.name}: {row.value:.3g}{limit}", flush=True)
            has_failed |= row.limit is not None and row.value > row.limit
    sys.exit(has_failed)


if __name__ == "__main__":
    main()

"""Times moves, the goal table, training and search on each puzzle, at one size of network.

python benchmarks/puzzles.py

The networks are untrained, which costs the same time; a search runs to its depth limit.
"""

import time
from pathlib import Path

import jax
from timing import (
    compile_trainer,
    measure_move_rate,
    measure_network_rate,
    measure_search_rate,
    measure_training_rate,
)

import cubejax as cj
from cubejax.devices import Backend
from cubejax.models.model import Model
from cubejax.search.goal_table import build_goal_table

PUZZLES = {
    "3x3x3": cj.cube(3),
    "Half turns": cj.cube(3, metric="htm"),
    "Slices": cj.cube(3, metric="slice"),
    "R and U": cj.cube(3, moves="R U"),
    "2x2x2": cj.cube(2),
    "4x4x4": cj.cube(4),
    "5x5x5": cj.cube(5),
    "Pyraminx": cj.load_puzzle(Path(__file__).parents[1] / "examples/pyraminx.json"),
}


def measure_puzzle(puzzle: cj.Puzzle) -> list[str]:
    start_time = time.perf_counter()
    table = build_goal_table(puzzle)
    build_seconds = time.perf_counter() - start_time
    compiled = compile_trainer(puzzle, Backend.from_devices(), channels=24)
    params = jax.jit(compiled.trainer.network.initialize_params)(jax.random.key(0))
    solver = cj.Solver(Model(puzzle(compiled.trainer.config), params))
    # A proof that reaches random states would leave nothing to search for.
    proven = table.is_whole or table.proven_radius >= puzzle.typical_depth
    options = {"width": 256, "max_width": 256, "table": not proven}
    return [
        f"{puzzle.num_positions}",
        f"{measure_move_rate(puzzle) / 1e6:.0f}M",
        f"{table.radius} ({table.proven_radius})",
        f"{build_seconds:.1f}",
        f"{measure_training_rate(compiled):,.0f}",
        f"{measure_network_rate(solver, chunks=16):,.0f}",
        f"{measure_search_rate(solver, jax.local_device_count(), **options)[0]:,.0f}",
    ]


def main() -> None:
    cj.use_cores_as_devices()
    print(
        "| Puzzle | Pieces | Moves a second | Table's radius (proof's) | Seconds to build it "
        "| Examples a second | Bare evaluations a second | In a beam of 256 |\n" + "|---" * 8 + "|"
    )
    for name, puzzle in PUZZLES.items():
        print(f"| {' | '.join([name, *measure_puzzle(puzzle)])} |", flush=True)


if __name__ == "__main__":
    main()

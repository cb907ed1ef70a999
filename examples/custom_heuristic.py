"""Solve with a hand-written heuristic, in A* and in the beam."""

import jax.numpy as jnp

import cubejax as cj

cube = cj.cube(3)


def count_misplaced(pieces_per_move: float, states: cj.State) -> cj.Prediction:
    """A lower bound on the distance, since a move changes 4 corners and 4 edges."""
    is_misplaced = (states.perm != cube.solved.perm[None]) | (states.ori != 0)
    corners, edges = is_misplaced[:, :8].sum(1), is_misplaced[:, 8:].sum(1)
    return cj.Prediction(distance=jnp.maximum(corners, edges) / pieces_per_move)


solver = cj.Solver.from_function(cube, count_misplaced, params=4.0)
state = cj.apply_moves(cube.solved, cube.parse("R U F' L D"))

# At weight 1, A* with a lower bound finds a shortest solution.
for search in (cj.AStar(weight=1, batch=64, budget=20_000), cj.Beam(width=256)):
    [result] = solver.solve([state], search=search, table=False)
    print(f"{search}: {result.solution} after {result.evaluations:,} evaluations")
    assert result.status == cj.SolveStatus.SOLVED
    assert result.solution == "D' L' F U' R'"

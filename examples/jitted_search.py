"""Run beam search inside your own jax.jit and jax.vmap."""

from typing import Any

import jax

import cubejax as cj

heuristic = cj.Solver.load().heuristic  # The shipped model, as `predict` and `params`.
cube = heuristic.puzzle


def scramble_and_solve(params: Any, key: jax.Array) -> tuple[cj.State, cj.Solutions]:
    states = cj.generate_walk(cube, key, count=4, length=8).states
    return states, cj.run_search(heuristic.predict, params, states, search=cj.Beam(width=16))


keys = jax.random.split(jax.random.key(0), 3)
states, solutions = jax.jit(jax.vmap(scramble_and_solve, (None, 0)))(heuristic.params, keys)

print("Solution lengths:", solutions.lengths.tolist())
assert solutions.solved.shape == (3, 4)
assert solutions.solved.all()
assert solutions.lengths.max() <= 8
assert cj.is_solved(cj.apply_moves(states, solutions.moves)).all()  # NO_MOVE is padding.

"""Heuristics that need no training, and a way to search with them."""

import jax
import jax.numpy as jnp

import cubejax as cj
from cubejax.puzzles.actions import get_successors
from cubejax.search.hashing import compute_state_keys
from tests.helpers import get_reference_facelets, has_uniform_faces

CUBE = cj.cube(3)
SUBGROUP = cj.cube(3, moves="R U")


def get_exact_distance(table, states):
    return jnp.minimum(table.get_distance(states), table.radius + 1)


def predict_value(table, states):
    return cj.Prediction(distance=get_exact_distance(table, states))


def predict_q(table, states):
    q, inverse_q = jnp.split(get_exact_distance(table, get_successors(states, 2)), 2, axis=1)
    return cj.Prediction(q=q, inverse_q=inverse_q)


def predict_policy(table, states):
    logits = -3.0 * get_exact_distance(table, get_successors(states, 2))
    normal, inverse = jnp.split(jax.nn.log_softmax(logits), 2, axis=1)
    return cj.Prediction(get_exact_distance(table, states), normal, inverse_log_policy=inverse)


def predict_inconsistent(table, states):
    """Admissible but inconsistent, so that A* has to reopen nodes."""
    is_exact = compute_state_keys(states)[:, 1] % 2 > 0
    return cj.Prediction(distance=get_exact_distance(table, states) * is_exact)


def predict_constant(_, states):
    return cj.Prediction(distance=jnp.zeros(len(states)))


def solve_with(predict, params, states, **options):
    """The results without the goal table, each replayed on an independent cube."""
    puzzle = states[0].puzzle
    results = cj.Solver.from_function(puzzle, predict, params).solve(states, table=False, **options)
    for result in filter(lambda result: result.solved, results):
        assert has_uniform_faces(
            get_reference_facelets(result.solution, result.facelets, puzzle.size)
        )
    return results

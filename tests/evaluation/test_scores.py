import jax.numpy as jnp
import pytest

import cubejax as cj

PUZZLE = cj.cube(2, moves="R U")
SCRAMBLES = ["R", "R U", "R U R U R"]


def predict_overestimate(table, states):
    return cj.Prediction(distance=table.get_distance(states) + jnp.float32(0.5))


@pytest.fixture(scope="module")
def exact_solver():
    return cj.Solver.from_function(PUZZLE, predict_overestimate, cj.load_goal_table(PUZZLE))


def test_evaluate_scores_the_search_and_not_the_scramble(exact_solver):
    options, results = {"search": cj.Greedy(budget=3), "table": False}, []
    score = cj.evaluate(exact_solver, SCRAMBLES, callback=results.append, **options)
    assert [result.solution for result in results] == ["R'", "U' R'", None]
    assert (score.cubes, score.solved, score.length, score.metric) == (3, 2 / 3, 1.5, "qtm")
    assert (score.optimal, score.known, score.evaluations) == (2 / 3, 3, 4 * (0 + 1 + 3) / 3)
    score = cj.evaluate(exact_solver, SCRAMBLES, distances=[1, 1, None], **options)
    assert (score.optimal, score.known) == (0.5, 2)


def test_evaluate_rejects_mismatched_input(exact_solver):
    with pytest.raises(cj.CubejaxError, match="`distances` has length 1; expected 3"):
        cj.evaluate(exact_solver, SCRAMBLES, distances=[1])
    with pytest.raises(cj.CubejaxError, match="`cubes` is empty"):
        cj.evaluate(exact_solver, [])


def test_calibration_compares_a_heuristic_with_exact_distances(exact_solver):
    calibration = cj.measure_calibration(exact_solver)
    assert len(calibration.true) > 4000
    assert (calibration.error, calibration.best_move.all()) == (0.5, True)

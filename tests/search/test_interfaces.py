"""A user's own heuristic, own search, and own jit."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubejax as cj
from cubejax.search.goal_table import build_goal_table
from tests.search.heuristics import CUBE, predict_constant, solve_with

PUZZLE = cj.cube(2, moves="R U")


def predict_exact(table, states):
    return cj.Prediction(distance=table.get_distance(states))


@dataclass(frozen=True)
class Descent(cj.Search):
    budget: int = 20

    def run(self, heuristic, table, start, active):
        def step(state, _):
            is_active = active & ~table.contains(state)
            cost = heuristic.score_actions(state[None], is_active[None]).cost[0]
            move = jnp.where(is_active, cost[: state.puzzle.num_moves].argmin(), cj.NO_MOVE)
            return cj.apply_move(state, move), move

        state, moves = jax.lax.scan(step, start, length=self.budget)
        return cj.SearchResult(table.contains(state), moves, (moves != cj.NO_MOVE).sum())


class FixedResult(cj.Search):
    def __init__(self, create_result):
        self.create_result = create_result

    def run(self, heuristic, table, start, active):
        return self.create_result()


@pytest.fixture(scope="module")
def states():
    return cj.generate_walk(PUZZLE, 0, 6, 9, exact=True, no_cancel=True).states


@pytest.fixture(scope="module")
def distances(small_table, states):
    return jax.jit(cj.GoalTable.get_distance)(small_table, states).tolist()


def test_a_custom_search_takes_options_and_reports_failure(small_table, states, distances):
    results = solve_with(predict_exact, small_table, states, search=Descent())
    assert [(r.qtm, r.evaluations) for r in results] == [(d, 4 * d) for d in distances]
    [result] = solve_with(predict_exact, small_table, states[:1], search=Descent(), budget=1)
    assert (result.status, result.expanded) == (cj.SolveStatus.BUDGET_LIMIT, 1)
    assert "Descent" in result.message


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        (None, cj.CubejaxError, "FixedResult.run must return a SearchResult, not NoneType"),
        (
            cj.SearchResult(np.ones(1, bool), np.zeros(3, int), 0),
            cj.CubejaxError,
            r"reached of shape \(1,\); expected \(\)",
        ),
        (cj.SearchResult(True, np.zeros(3, int), 0), RuntimeError, "FixedResult failed its replay"),
    ],
)
def test_a_wrong_search_result_is_rejected(states, result, error, message):
    with pytest.raises(error, match=message):
        solve_with(predict_constant, None, states, search=FixedResult(lambda: result))


@pytest.mark.parametrize(
    ("heads", "side_count", "distance", "cost"),
    [
        ("distance", 1, 6, 5),
        ("q", 1, 4, 3),
        ("log_policy", 1, 1, 2),
        ("distance q", 1, 4, 3),
        ("log_policy q", 1, 4, 5),
        ("distance log_policy q inverse_q", 1, 5, 6),
        ("log_policy inverse_log_policy q", 1, 4, 5),
        ("log_policy inverse_log_policy q inverse_q", 2, 4, 5),
    ],
)
def test_the_shapes_of_a_prediction_select_its_heads(heads, side_count, distance, cost):
    def predict(_, states):
        values = {"distance": 5, "q": 3, "log_policy": -2}
        return cj.Prediction(
            **{
                name: np.full(
                    states.shape + (12,) * (name != "distance"),
                    values[name.removeprefix("inverse_")],
                )
                for name in heads.split()
            }
        )

    heuristic = cj.Solver.from_function(CUBE, predict).heuristic
    scores = jax.jit(heuristic.score_actions)(cj.random_states(CUBE, 0)[None], np.ones(1, bool))
    assert scores.distance.tolist() == [distance]
    assert scores.cost.tolist() == [[cost] * 12 * side_count]


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda _, s: jnp.zeros(len(s)), "expected a cubejax.Prediction"),
        (lambda _, s: cj.Prediction(jnp.zeros((len(s), 1))), r"\(5, 1\); expected \(5,\)"),
        (lambda _, s: cj.Prediction(q=jnp.zeros((4, len(s)))), r"\(4, 5\); expected \(5, 4\)"),
        (
            lambda _, s: cj.Prediction(q=jnp.zeros((5, 4)), inverse_q=jnp.zeros((5, 4))),
            "no inverse",
        ),
    ],
)
def test_a_wrong_prediction_is_rejected(predict, message):
    with pytest.raises(cj.CubejaxError, match=message):
        cj.Solver.from_function(PUZZLE, predict)


@pytest.mark.parametrize(
    "search", [cj.Beam(2), cj.AStar(batch=2, budget=100)], ids=["beam", "astar"]
)
def test_run_search_can_be_mapped_over_parameters(small_table, states, distances, search):
    def predict(sign, states):
        return cj.Prediction(sign * small_table.get_distance(states))

    def run(sign):
        return cj.run_search(predict, sign, states.reshape(2, 3), search=search)

    solutions = jax.jit(jax.vmap(run))(jnp.array([1.0, -1.0]))
    assert solutions.solved.reshape(2, 6).tolist() == [[True] * 6, [False] * 6]
    assert solutions.lengths.reshape(2, 6).tolist() == [distances, [0] * 6]
    is_used = np.arange(solutions.moves.shape[-1]) < np.asarray(solutions.lengths)[..., None]
    assert np.array_equal(solutions.moves != cj.NO_MOVE, is_used)
    assert cj.is_solved(cj.apply_moves(states.reshape(2, 3), solutions.moves[0])).all()


def test_run_search_completes_paths_from_a_table(small_table):
    table = build_goal_table(PUZZLE, 100, 20)
    states = cj.generate_walk(PUZZLE, 0, 32, 12, no_cancel=True).states
    states = replace(
        states, perm=states.perm.at[0].set(PUZZLE.solved.perm), ori=states.ori.at[0].set(0)
    )
    distances = jax.jit(cj.GoalTable.get_distance)(small_table, states)
    solutions = cj.run_search(predict_exact, small_table, states, search=Descent(), table=table)
    assert distances.max() > table.proven_radius > table.radius > 0
    assert solutions.solved.all()
    assert solutions.lengths.tolist() == distances.tolist()
    with pytest.raises(cj.CubejaxError, match=r"`table` is for .*cube2"):
        cj.run_search(predict_constant, None, CUBE.solved, table=table)

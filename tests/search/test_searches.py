"""The built-in searches against exact distances."""

import jax
import jax.numpy as jnp
import pytest

import cubejax as cj
from cubejax import devices
from cubejax.puzzles.sequences import merge_moves
from cubejax.search.hashing import compute_state_keys
from cubejax.search.ranking import rank_children
from cubejax.solving.executor import SearchExecutor
from tests.helpers import get_reference_facelets, has_uniform_faces
from tests.search.heuristics import (
    CUBE,
    SUBGROUP,
    predict_constant,
    predict_inconsistent,
    predict_policy,
    predict_q,
    predict_value,
    solve_with,
)

SCRAMBLE = "R U F L B D " * 3
SEARCHES = [
    cj.Greedy(),
    cj.Beam(3),
    cj.AStar(weight=1, batch=4, budget=500),
    cj.MCTS(batch=2, budget=500),
]


@pytest.mark.parametrize("predict", [predict_value, predict_q, predict_policy])
@pytest.mark.parametrize("search", SEARCHES, ids=lambda search: type(search).__name__)
def test_an_exact_heuristic_gives_a_shortest_path(subgroup_table, predict, search):
    states = cj.generate_walk(SUBGROUP, 0, 6, 6, exact=True).states
    results = solve_with(predict, subgroup_table, states, search=search)
    assert [result.qtm for result in results] == jax.jit(cj.GoalTable.get_distance)(
        subgroup_table, states
    ).tolist()
    per_state = 4 if predict is predict_value else 1
    assert all(result.evaluations == per_state * result.expanded > 0 for result in results)


@pytest.mark.parametrize("distance", [8, 9])
def test_lookahead_skips_the_last_two_layers_of_a_wide_beam(table, distance):
    states = cj.generate_walk(CUBE, 2, 8, distance, exact=True, no_cancel=True).states
    state = states[jnp.argmax(jax.jit(cj.GoalTable.get_distance)(table, states) == distance)]
    [result] = solve_with(predict_policy, table, [state], width=4096)
    assert result.qtm == distance
    # Layers are full from depth 3, and the last needs no network. The second lookahead succeeds.
    lookahead_count = result.expanded - (distance - 6) * 4096
    assert 4 * 128 < lookahead_count < 4 * 128 + 24**2


@pytest.mark.parametrize("undo_cost", [5, jnp.inf])
def test_ranking_prefers_the_same_side_and_an_improbable_undo(undo_cost):
    turn, undo = CUBE.parse("R R'").tolist()
    negative_log_prob = jnp.ones((3, 24)).at[1, 12 + undo].set(undo_cost)
    scores = cj.ActionScores(jnp.zeros(3), jnp.zeros((3, 24)), negative_log_prob)
    last_action = jnp.array([12 + turn, 12 + turn, cj.NO_MOVE])
    score, _ = rank_children(CUBE, scores, jnp.zeros(3), last_action, has_policy=True)
    assert not jnp.isnan(score).any()
    assert score[0, 12:].min() > score[0, :12].max()
    assert score[0, 12 + turn] < score[1, 12 + turn] < jnp.inf
    assert score[2].tolist() == [-1] * 24


@pytest.mark.parametrize("has_policy", [False, True])
def test_only_a_policy_is_penalized_for_changing_sides(has_policy):
    scores = cj.ActionScores(jnp.zeros(1), jnp.zeros((1, 24)), jnp.zeros((1, 24)))
    score, _ = rank_children(CUBE, scores, jnp.zeros(1), jnp.array([0]), has_policy=has_policy)
    assert (score[0] < 0).tolist() == [False] * 12 + [has_policy] * 12


def test_astar_reopens_nodes_under_an_inconsistent_heuristic(small_table):
    states = cj.random_states(small_table.puzzle, 1, 96)
    distances = jax.jit(cj.GoalTable.get_distance)(small_table, states)
    results = solve_with(predict_inconsistent, small_table, states, weight=1, batch=64, budget=8000)
    assert [result.qtm for result in results] == distances.tolist()


def test_mcts_shortens_its_tree_path():
    def predict_noise(_, states):
        return cj.Prediction(distance=compute_state_keys(states)[:, 0] % 8)

    puzzle = cj.cube(2, moves="R U")
    states = cj.generate_walk(puzzle, 0, 4, 10, exact=True, no_cancel=True).states
    results = solve_with(predict_noise, None, states, search=cj.MCTS(batch=16, budget=30_000))
    assert all(has_uniform_faces(get_reference_facelets(r.walked, r.facelets, 2)) for r in results)
    savings = [merge_moves(puzzle, puzzle.parse(r.walked)).qtm - r.qtm for r in results]
    assert max(savings) > 0 <= min(savings)


@pytest.mark.parametrize(
    ("options", "status", "keyword", "max_expanded"),
    [
        ({"search": "greedy", "budget": 9}, cj.SolveStatus.BUDGET_LIMIT, "`budget`", 9),
        (
            {"search": "astar", "batch": 16, "budget": 50},
            cj.SolveStatus.BUDGET_LIMIT,
            "`budget`",
            50,
        ),
        (
            {"search": "mcts", "batch": 16, "budget": 50},
            cj.SolveStatus.BUDGET_LIMIT,
            "`budget`",
            50,
        ),
        ({"width": 1, "max_width": 4}, cj.SolveStatus.WIDTH_LIMIT, "`max_width`", 5 * 63),
        (
            {"search": cj.Beam(1, max_depth=9), "max_width": 1},
            cj.SolveStatus.WIDTH_LIMIT,
            "`max_width`",
            8,
        ),
    ],
)
def test_a_failed_search_names_its_limit(options, status, keyword, max_expanded):
    [result] = solve_with(predict_constant, None, [cj.read_cube(SCRAMBLE).state], **options)
    assert (result.solved, result.solution, result.optimal) == (False, None, False)
    assert (result.status, keyword in result.message) == (status, True)
    assert 0.9 * max_expanded <= result.expanded <= max_expanded


@pytest.mark.parametrize("search", [SEARCHES[0], *SEARCHES[2:]], ids=["greedy", "astar", "mcts"])
def test_a_policy_that_allows_only_one_move_reaches_a_dead_end(search):
    def predict(_, states):
        return cj.Prediction(log_policy=jnp.log(jax.nn.one_hot(jnp.zeros(len(states), int), 4)))

    puzzle = cj.cube(2, moves="R U")
    states = [cj.apply_moves(puzzle.solved, puzzle.parse(text)) for text in ("U R", "U R U")]
    solved, failed = solve_with(predict, None, states, search=search)
    assert (solved.solution, failed.status) == ("R' U'", cj.SolveStatus.DEAD_END)


def test_a_failed_beam_is_retried_wider_within_memory(monkeypatch):
    states = [cj.read_cube("B' D' B").state]
    [result] = solve_with(predict_constant, None, states, width=4, max_width=256)
    assert result.solved
    assert result.expanded > 4 * 63
    # Enough for the first beam, but a retry may use only half.
    monkeypatch.setattr(SearchExecutor, "estimate_memory", lambda *_: devices.get_memory_bytes())
    [result] = solve_with(predict_constant, None, states, width=4, max_width=256)
    assert result.status == cj.SolveStatus.MEMORY_LIMIT

"""`solutions=K`: solutions that are really different, from one search."""

import itertools

import pytest

import cubejax as cj
from cubejax.puzzles.sequences import merge_moves
from cubejax.solving.alternatives import select_alternatives
from tests.helpers import get_reference_facelets, has_uniform_faces

CUBE = cj.cube(3)
RANDOM = cj.random_states(CUBE, 0).facelets()


def assert_different_solutions(result, count, size=3):
    assert (len(result.solutions), result.message) == (count, None)
    assert [a.length for a in result.answers] == sorted(a.length for a in result.answers)
    for solution in result.solutions:
        assert has_uniform_faces(get_reference_facelets(solution, result.facelets, size))
    for shorter, longer in itertools.combinations(result.solutions, 2):
        remaining = iter(longer.split())
        assert not all(turn in remaining for turn in shorter.split())


def test_variations_of_a_solution_are_not_alternatives():
    texts = [
        "R U F L B D",
        "D' R U F L B D2",
        "R U F R2 U2 R2 U2 L B D",
        "R U F L D' B'",
        "F' U2 B' D' L2 U' R'",
    ]
    selected = select_alternatives((merge_moves(CUBE, CUBE.parse(text)) for text in texts), 5)
    assert [str(answer) for answer in selected] == [texts[0], texts[-1]]


@pytest.mark.parametrize("text", ["R", "R U R' U'", "B' U' L F' D' R B U' F L D"])
def test_a_cube_near_solved_has_alternatives_to_its_proven_solution(solver, text):
    result = solver.solve(get_reference_facelets(text), solutions=3)
    assert_different_solutions(result, 3)
    assert (result.qtm, result.optimal) == (len(text.split()), True)


@pytest.mark.usefixtures("optimized_code")
def test_many_solutions_cost_less_than_two_searches(solver):
    single, several = (solver.solve(RANDOM, solutions=count) for count in (1, 10))
    assert_different_solutions(several, 10)
    assert several.qtm <= single.qtm <= several.answers[-1].qtm <= single.qtm + 6
    assert several.evaluations < 2 * single.evaluations


def test_a_solved_cube_has_only_the_empty_solution(solver):
    result = solver.solve("R R'", solutions=3)
    assert (result.solutions, result.evaluations) == ([""], 0)
    assert result.status == cj.SolveStatus.TOO_FEW_SOLUTIONS
    assert result.message == "found only 1 of 3 different solutions"


@pytest.mark.usefixtures("optimized_code")
def test_another_search_also_gives_alternatives(solver):
    assert_different_solutions(solver.solve(RANDOM, solutions=3, search="greedy"), 3)


@pytest.mark.usefixtures("optimized_code")
def test_a_rotation_of_the_whole_cube_is_no_alternative():
    result = cj.solve("R U F", puzzle="cube2", solutions=3, width=256)
    assert_different_solutions(result, 3, size=2)
    assert set(" ".join(result.solutions)) <= set("RUF2' ")

"""One contract for every puzzle, and custom puzzles."""

import json
import runpy

import jax
import numpy as np
import pytest

import cubejax as cj
from cubejax.models.model import Model
from cubejax.notation.named import format_state
from cubejax.puzzles.definitions import build_from_definition
from cubejax.puzzles.moves import canonicalize, choose_best_coloring
from cubejax.puzzles.registry import build_from_spec
from cubejax.search.goal_table import NOT_FOUND, build_goal_table
from cubejax.storage.goal_tables import load_goal_table
from tests.helpers import ROOT, get_reference_facelets, has_uniform_faces
from tests.models.test_networks import create_random_network

PYRAMINX_FILE = ROOT / "examples/pyraminx.json"
PYRAMINX = cj.load_puzzle(PYRAMINX_FILE)
PUZZLES = [
    cj.cube(3, metric="htm"),
    cj.cube(3, metric="slice"),
    cj.cube(3, moves="R U"),
    *map(cj.cube, (2, 4, 5)),
    PYRAMINX,
]


def count_by_distance(table):
    return np.bincount(table.distances[table.distances != NOT_FOUND]).tolist()


@pytest.mark.parametrize("puzzle", PUZZLES, ids=repr)
def test_puzzle_contract(puzzle):
    assert build_from_spec(json.loads(json.dumps(puzzle.spec))) == puzzle
    assert puzzle.parse(" ".join(puzzle.move_names)).tolist() == list(range(puzzle.num_moves))
    walk = cj.generate_walk(puzzle, 0, 4, 30, exact=True)
    assert not cj.is_solved(walk.states).any()
    assert cj.is_solved(cj.apply_moves(walk.states, walk.way_back)).all()
    text = format_state(jax.device_get(walk.states)[0])
    assert cj.read_cube(text, puzzle).facelets == text

    network, params = create_random_network(puzzle, channels=2, heads=("value", "policy"))
    solver = cj.Solver(Model(puzzle, network.architecture, params), precision="float32")
    result = solver.solve(" ".join(puzzle.move_names[i] for i in (0, -1)), width=64, table=False)
    assert cj.is_solved(cj.apply_moves(result.state, result.moves))
    assert len(result.moves) <= 2


def test_the_pyraminx_has_its_known_distances():
    assert (
        json.loads(PYRAMINX_FILE.read_text())
        == runpy.run_path(ROOT / "examples/pyraminx.py")["DEFINITION"]
    )
    expected = [1, 8, 48, 288, 1728, 9896, 51808, 220111, 480467, 166276, 2457, 32]
    assert count_by_distance(load_goal_table(PYRAMINX)) == expected


def test_half_turn_counts():
    table = jax.device_put(build_goal_table(cj.cube(3, metric="htm"), 100_000, 4000))
    assert count_by_distance(table) == [
        1,
        2,
        8,
        48,
        509,
        6198,
        80178,
    ]  # Up to symmetry and inversion.
    assert np.bincount(table.get_distance(table.prefixes)).tolist() == [1, 18, 243, 3240]


@pytest.mark.parametrize("size", [2, 4])
def test_recoloring_an_even_cube_maximizes_solved_pieces(size):
    puzzle = cj.cube(size)
    # Each of these moves the corner that anchors the colors.
    states = cj.apply_moves(puzzle.solved, np.array([puzzle.parse(move) for move in "DLB"]))
    recolored = choose_best_coloring(states)
    assert canonicalize(recolored) == canonicalize(states)
    if size == 4:
        assert recolored == states
    assert ((recolored.perm == puzzle.solved.perm) & (recolored.ori == 0))[:, :8].sum(
        1
    ).tolist() == [4] * 3


@pytest.mark.parametrize(("metric", "diameter"), [("qtm", 14), ("htm", 11)])
@pytest.mark.usefixtures("optimized_code")
def test_the_whole_2x2x2_is_in_its_table(metric, diameter):
    table = load_goal_table(cj.cube(2, metric=metric))
    assert (sum(count_by_distance(table)), table.radius, table.is_whole) == (
        3_674_160,
        diameter,
        True,
    )


def test_only_a_2x2x2_has_redundant_moves():
    small = cj.cube(2)
    assert set(np.array(small.move_names)[small.needed_moves]) == {"R", "U", "F", "R'", "U'", "F'"}
    others = [puzzle for puzzle in PUZZLES if puzzle != small] + [cj.cube(2, moves="R L U")]
    assert all(puzzle.needed_moves.all() for puzzle in others)


def test_a_2x2x2_in_any_colors_is_detected_by_sticker_count(command):
    facelets = get_reference_facelets("R U2 x F' L D B2", size=2)
    status, out, _ = command(
        "solve", facelets.translate(str.maketrans("URFDLB", "abcdef")), "--json"
    )
    answer = json.loads(out)
    assert (status, answer["optimal"]) == (0, True)
    assert has_uniform_faces(get_reference_facelets(answer["solution"], facelets, size=2))


def test_a_2x2x2_reaches_a_target_in_its_own_colors():
    start, target = (get_reference_facelets(text, size=2) for text in ("D L' B", "R U2 L F"))
    reached = get_reference_facelets(cj.solve(start, target=target).solution, start, size=2)
    rotations = [
        f"{a} {b}".strip() for a in ("", "x", "x2", "x'", "z", "z'") for b in ("", "y", "y2", "y'")
    ]
    assert target in [get_reference_facelets(rotation, reached, size=2) for rotation in rotations]


@pytest.mark.parametrize("text", ["F", "D R D'", "R' F R' B2 R F' R' B2 R2"])
def test_a_cube_that_a_subset_cannot_solve_is_rejected(text):
    with pytest.raises(cj.InputError, match="R U alone cannot"):
        cj.read_cube(text, cj.cube(3, moves="R U"))


def test_a_puzzle_from_arrays():
    ring = cj.puzzle_from_arrays("ring", {"beads": 2}, {"A": {"beads": ([1, 2, 0], [1, 0, 0])}})
    state = cj.apply_moves(ring.solved, ring.parse("A2"))
    assert (state.perm.tolist(), state.ori.tolist()) == ([2, 0, 1], [1, 0, 1])
    assert count_by_distance(build_goal_table(ring)) == [1, 2, 2, 1]


@pytest.mark.parametrize(
    ("effect", "cause"),
    [
        ({"EDGES": {"permutation": [0, 0, 1, 2, 3, 4]}}, "'L', orbit EDGES: permutation repeats 0"),
        ({"EDGES": {"permutation": [0, 1]}}, "'L', orbit EDGES: .* 6 numbers"),
        ({"CENTERS": {"orientationDelta": [3, 0, 0, 0]}}, "'L', orbit CENTERS: .* 0 to 2"),
        ({"CENTERS": {"orientation": [1, 0, 0, 0]}}, "'L', orbit CENTERS: expected"),
        ({"TIPS": {}}, "'L', orbit 'TIPS'"),
        ({}, "'L' changes nothing"),
    ],
)
def test_an_invalid_definition_names_the_move_and_the_orbit(effect, cause):
    definition = json.loads(PYRAMINX_FILE.read_text())
    definition["moves"]["L"] = effect
    with pytest.raises(cj.CubejaxError, match=cause):
        build_from_definition(definition)


def test_a_custom_puzzle_on_the_command_line(command, tmp_path):
    run = tmp_path / "run"
    assert (
        command("train", "--puzzle", PYRAMINX_FILE, "--steps", 2, "--channels", 8, "--out", run)[0]
        == 0
    )
    assert "Solution: B' U L'" in command("solve", "L U' B", "--ckpt", run)[1]
    assert command("solve", "--random", 3, "--ckpt", run, "--json")[1].count('"optimal": true') == 3
    assert "not for <cube3" in command("solve", "--puzzle", "cube3", "--ckpt", run)[2]

"""Exact tasks against a plain search on magiccube's stickers."""

import heapq
import itertools
import json
import random
from functools import cache
from operator import itemgetter

import magiccube
import numpy as np
import pytest

import cubejax as cj
from cubejax.search import exact
from cubejax.storage import goal_tables
from cubejax.tasks.task import build_task
from tests.helpers import SOLVED, get_reference_facelets, has_uniform_faces

FACE_MOVES = [face + suffix for face in "URFDLB" for suffix in ("", "'", "2")]
SCRAMBLE = "F2 L' U B D2 R' F U' L2 B' D R U2 F' L D' B2 R U F"
# Written by hand from the net, in URFDLB order.
MASKS = {
    "cross": "????U???? ????R??R? ????F??F? ?D?DDD?D? ????L??L? ????B??B?",
    "xcross": "????U???? ???RR?RR? ????FF?FF ?DDDDD?D? ????L??L? ????B??B?",
    "222": "????U???? ????R???? ????F???? ???DD?DD? ???LL?LL? ????BB?BB",
    "223": "????U???? ????R???? ???FF?FF? DD?DD?DD? ???LLLLLL ????BB?BB",
    "roux-block": "????U???? ????R???? ???FF?F?? D??DD?D?? ???LLLLLL ????BB??B",
    "f2l": "????U???? ???RRRRRR ???FFFFFF DDDDDDDDD ???LLLLLL ???BBBBBB",
    "oll": "UUUUUUUUU ???RRRRRR ???FFFFFF DDDDDDDDD ???LLLLLL ???BBBBBB",
}


@pytest.fixture(autouse=True)
def small_tables(monkeypatch, tmp_path_factory):
    """Quick to build, and they leave more of each path to the forward search."""
    monkeypatch.setattr(exact, "_MAX_LEVEL_CANDIDATES", 400_000)
    directory = tmp_path_factory.getbasetemp() / "small-tables"
    monkeypatch.setattr(goal_tables, "get_cache_directory", lambda: directory)


def matches_mask(facelets, mask):
    return all(b in ("?", a) for a, b in zip(facelets, mask.replace(" ", ""), strict=True))


@cache
def get_permutation(move):
    """A move on 54 stickers, read from magiccube by marking one sticker at a time."""
    to_colors = str.maketrans("ULFRBD", "WOGRBY")
    order = [9 * "URFDLB".index(face) + i for face in "ULFRBD" for i in range(9)]
    sources = [0] * 54
    for sticker in range(54):
        marked = "".join("D" if index == sticker else "U" for index in order)
        cube = magiccube.Cube(3, marked.translate(to_colors), hist=False)
        cube.rotate(move)
        sources[order[cube.get().index("Y")]] = sticker
    return itemgetter(*sources)


def search_plainly(facelets, is_goal, costs):
    """Dijkstra's algorithm on stickers: a breadth-first search where the costs are equal."""
    queue, visited = [(0, tuple(facelets))], set()
    while True:
        cost, state = heapq.heappop(queue)
        if is_goal(state):
            return cost
        if state not in visited:
            visited.add(state)
            for move, step_cost in costs.items():
                heapq.heappush(queue, (cost + step_cost, get_permutation(move)(state)))


def generate_scramble(seed, length, moves=FACE_MOVES):
    return " ".join(random.Random(seed).choices(moves, k=length))


@pytest.mark.parametrize("goal", MASKS)
def test_named_goal_is_reached_in_the_fewest_moves(goal):
    for seed in range(3):
        facelets = get_reference_facelets(generate_scramble(seed, 4 if seed == 0 else 3))
        result = cj.solve(facelets, goal=goal, metric="htm")
        assert matches_mask(get_reference_facelets(result.solution, facelets), MASKS[goal])
        costs = dict.fromkeys(FACE_MOVES, 1)
        expected = search_plainly(facelets, lambda x: matches_mask(x, MASKS[goal]), costs)
        assert (result.htm, result.cost, result.optimal) == (expected, expected, True)


@pytest.mark.parametrize(
    ("goal", "moves"),
    [("eo", "U D R L F2 B2"), ("eoline", "U R L"), ("domino", "U D R2 L2 F2 B2")],
)
def test_orientation_goal_is_the_subgroup_of_its_moves(goal, moves):
    member = generate_scramble(0, 40, moves.split())
    assert cj.solve(get_reference_facelets(member), goal=goal).solution == ""
    assert cj.solve(get_reference_facelets(f"{member} F"), goal=goal).qtm == 1


def test_cross_distances_have_the_known_distribution():
    task = build_task(cj.cube(3), goal="cross", metric="htm")
    labels = task.build_goal(cj.read_cube("")).cases[0].get_labels(task.puzzle)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "_MAX_LEVEL_CANDIDATES", 5_000_000)
        table = exact.build_cost_table(np.uint8(labels), exact.build_step_table(task.costs))
    assert np.bincount(table.costs // 1000).tolist() == [
        *(1, 15, 158, 1394, 9809, 46381, 97254, 34966, 102)
    ]


@pytest.mark.parametrize(
    ("options", "costs"),
    [
        ({"moves": "R U"}, {"R": 1, "R'": 1, "U": 1, "U'": 1}),
        ({"moves": "L, B"}, {"L": 1, "L'": 1, "B": 1, "B'": 1}),
        ({"moves": "<M, U>"}, {"M": 1, "M'": 1, "U": 1, "U'": 1}),
        (
            {"moves": "R U", "costs": "R=3 U2=1.5 U'=2"},
            {"R": 3, "R'": 3, "R2": 6, "U": 1, "U'": 2, "U2": 1.5},
        ),
    ],
)
def test_restricted_moves_give_the_cheapest_solution(options, costs):
    for seed in range(3):
        facelets = get_reference_facelets(
            generate_scramble(seed, 11, list(costs)[::2] + list(costs)[-1:])
        )
        result = cj.solve(facelets, **options)
        assert has_uniform_faces(get_reference_facelets(result.solution, facelets))
        assert {move[0] for move in result.solution.split()} <= {move[0] for move in costs}
        assert (result.cost, result.optimal) == (
            search_plainly(facelets, has_uniform_faces, costs),
            True,
        )


def test_axial_metric_counts_opposite_faces_as_one():
    result = cj.solve(get_reference_facelets("R L2 U D' F2 R' L"), metric="axial")
    assert (result.cost, result.htm, result.optimal, result.metric) == (4, 7, True, "axial")


def test_solutions_are_all_the_shortest_in_order():
    facelets, mask = get_reference_facelets("R F"), MASKS["cross"]
    results = cj.solve(facelets, goal="cross", metric="htm", solutions=100)
    lengths = [len(solution.split()) for solution in results.solutions]
    assert lengths == sorted(lengths)
    assert len(set(results.solutions)) == 100
    assert all(
        matches_mask(get_reference_facelets(solution, facelets), mask)
        for solution in results.solutions
    )

    # Every sequence of up to three turns that moves a cross piece at each turn is in the list.
    def apply_sequence(state, moves):
        return [state := get_permutation(move)(state) for move in moves]

    start = get_permutation("F")(get_permutation("R")(tuple(mask.replace(" ", ""))))
    expected = {
        get_reference_facelets(" ".join(moves))
        for length in (1, 2, 3)
        for moves in itertools.product(FACE_MOVES, repeat=length)
        if matches_mask((states := apply_sequence(start, moves))[-1], mask)
        and all(a != b for a, b in itertools.pairwise([start, *states]))
        and not any(matches_mask(state, mask) for state in states[:-1])
    }
    listed = {
        get_reference_facelets(solution)
        for solution in results.solutions
        if len(solution.split()) <= 3
    }
    assert listed == expected


def test_colors_choose_among_faces():
    facelets = get_reference_facelets(SCRAMBLE)
    by_face = {face: cj.solve(facelets, goal="cross", colors=face) for face in "URFDLB"}
    for face, result in by_face.items():
        stickers = get_reference_facelets(result.solution, facelets)[9 * "URFDLB".index(face) :]
        assert stickers[1:9:2] == 4 * face
    assert cj.solve(facelets, goal="cross", colors="any").qtm == min(
        r.qtm for r in by_face.values()
    )
    assert cj.solve(facelets, goal="cross", colors="white").solution == by_face["U"].solution
    assert cj.solve(f"{SCRAMBLE} z2", goal="cross", colors="white").qtm == by_face["U"].qtm


@pytest.mark.parametrize(
    "mask",
    [
        MASKS["cross"],
        MASKS["cross"].translate(str.maketrans("URFDLB", "wrgyob")),
        "?D?DUD?D?" + "?" * 45,  # Four edges in any order.
        "D???U??R?" + "?" * 45,  # Any of four corners, and any of four edges.
        "?" * 54,
    ],
)
def test_partial_target_is_reached_in_the_fewest_moves(mask):
    facelets, faces = (
        get_reference_facelets("R2 F L2"),
        mask.translate(str.maketrans("wrgyob", "URFDLB")),
    )
    result = cj.solve(facelets, target=mask, metric="htm")
    assert matches_mask(get_reference_facelets(result.solution, facelets), faces)
    costs = dict.fromkeys(FACE_MOVES, 1)
    assert result.htm == search_plainly(facelets, lambda x: matches_mask(x, faces), costs)


def test_whole_target_with_restricted_moves():
    result = cj.solve(get_reference_facelets("F R"), target="F U2", moves="R U")
    assert get_reference_facelets(
        result.solution, get_reference_facelets("F R")
    ) == get_reference_facelets("F U2")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "?????U?U??R????????R" + "?" * 34}, "too few pieces .* UR and UF"),
        ({"target": "?????U????D" + "?" * 43}, "no piece shows U-D as at UR"),
        (
            {"target": "UUUUUUUUF U??RRRRRR ???FFFFFF DDDDDDDDD ???LLLLLL ???BBBBBB"},
            "contradictory",
        ),
        ({"target": "?U?"}, "needs 54 stickers"),
        ({"target": "X" + "?" * 53}, "use the letters URFDLB"),
        ({"target": SOLVED, "goal": "cross"}, "only one of `goal` and `target`"),
        ({"goal": "pll"}, "unknown `goal` 'pll'"),
        ({"goal": "cross", "colors": "pink"}, "`colors` takes"),
        ({"colors": "any"}, "needs a `goal`"),
        ({"goal": "cross", "puzzle": "cube4"}, "needs a 3x3x3"),
        ({"costs": "F=-1"}, "must be positive"),
        ({"costs": "F=nan"}, "must be positive"),
        ({"costs": "Q=2"}, "'Q', which is not a move"),
        ({"costs": "F"}, "entries such as F=3"),
        ({"costs": "F=2 F=3"}, "two different costs"),
        ({"moves": "R U"}, "the moves R U cannot solve this cube: .* to"),
        ({"moves": "R U", "goal": "cross"}, r"cannot take this cube to the goal \(cross\)"),
    ],
)
def test_invalid_task_is_refused_with_its_cause(options, cause):
    with pytest.raises(cj.CubejaxError, match=cause):
        cj.solve("F", **options)


def test_a_permutation_outside_the_group_is_refused():
    # An A permutation keeps every piece within reach of R and U, but they cannot cycle 3 corners.
    with pytest.raises(cj.InputError, match="outside their group"):
        cj.solve("R' F R' B2 R F' R' B2 R2", moves="R U")


def test_command_prints_goals_and_costs_and_draws_free_stickers_gray(command, tmp_path):
    flags = ["--goal", "cross", "--costs", "F = 1,5; B=3", "--svg", tmp_path / "steps.svg"]
    status, output, _ = command("solve", "F", "--json", *flags)
    record = json.loads(output)
    assert (status, record["solution"], record["cost"], record["goal"]) == (0, "F'", 1.5, "cross")
    assert (tmp_path / "steps.svg").read_text().count("#9a9a9a") == 2 * 40
    assert "proven shortest in total cost" in command("solve", "F", *flags)[1]


def test_command_refuses_only_the_cubes_that_the_moves_cannot_solve(command, tmp_path):
    (tmp_path / "cubes.txt").write_text("F\nR U2\n")
    status, output, error = command("solve", "--input", tmp_path / "cubes.txt", "--moves", "R U")
    assert (status, output.split("  //")[0]) == (2, "2. U2 R'")
    assert "line 1: the moves R U cannot solve" in error


def test_reported_inputs(command, shared_data):
    expected = json.loads((shared_data / "reported/expected.json").read_text())
    for name in ("restricted_moves.txt", "partial_target.txt"):
        flags, [facelets] = itemgetter("flags", "facelets")(expected[name])
        text = (shared_data / "reported" / name).read_text()
        record = json.loads(command("solve", text, "--json", *flags)[1])
        mask = flags[1] if flags[0] == "--target" else SOLVED
        assert record["facelets"] == facelets
        assert matches_mask(get_reference_facelets(record["solution"], facelets), mask)

"""What `solve` takes as one cube, and what its results say about themselves."""

import json

import numpy as np
import pytest

import cubejax as cj
from tests.helpers import SOLVED, get_reference_facelets, has_uniform_faces, relabel_by_centers

CUBE = cj.cube(3)
STICKERS = get_reference_facelets("R U")
FACES = {face: STICKERS[9 * index :][:9] for index, face in enumerate("URFDLB")}
SCRAMBLE = "B' U' L F' D' R B U' F L D B' R' U L' F"
NARROW_BEAM = {"width": 4, "max_width": 4}


@pytest.mark.parametrize(
    "cube",
    [
        list(STICKERS),
        FACES,
        list(FACES.values()),
        np.array(["URFDLB".index(face) for face in STICKERS]).reshape(6, 3, 3),
        "R U",
        cj.read_cube("R U").state,
    ],
    ids=["stickers", "dict", "faces", "array", "text", "state"],
)
def test_one_cube_gives_one_result(solver, cube):
    assert cj.solve(cube).solution == "U' R'"
    assert [result.solution for result in solver.stream(cube)] == ["U' R'"]
    assert [result.solution for result in cj.solve(iter([cube, cube]))] == ["U' R'"] * 2
    assert solver.solve("R", target=cube).solution == "U"


def test_a_list_of_scrambles_is_a_batch(solver):
    assert [result.solution for result in cj.solve(["R", "U"] * 27)] == ["R'", "U'"] * 27
    grid = cj.apply_move(CUBE.solved, np.arange(4).reshape(2, 2))
    assert [result.solution for result in solver.stream(grid)] == ["R'", "L'", "U'", "D'"]


def test_puzzle_and_metric_select_the_shipped_model():
    result = cj.solve(get_reference_facelets("U' B2 R2 F2 U2 L2 F2"), metric="htm")
    assert (result.htm, result.optimal, result.metric) == (7, True, "htm")
    for puzzle in ("cube2", cj.cube(2)):
        result = cj.solve("R L'", puzzle=puzzle)
        assert (result.facelets, result.solution) == (get_reference_facelets("R L'", size=2), "")


def test_moves_restricts_the_solution():
    stickers = get_reference_facelets("R U2 R' U' R U' R'", size=2)
    result = cj.solve(stickers, moves="R U")
    assert has_uniform_faces(get_reference_facelets(result.solution, stickers, 2))
    assert set(result.solution) <= set("RU2' ")
    assert (result.optimal, result.to_dict()["allowed_moves"]) == (True, "R U")
    with pytest.raises(cj.InputError, match="R U cannot solve"):
        cj.solve("F", puzzle="cube2", moves="R U")


def test_every_output_names_the_metric_of_a_proof(command, tmp_path):
    stickers = get_reference_facelets("U' B2 R2 F2 U2 L2 F2")
    assert "proven shortest in quarter turns" in command("solve", stickers)[1]
    assert "shortest in the half-turn metric" in command("solve", "R2", "--metric", "htm")[1]
    output = command("solve", stickers, "--json", "--csv", tmp_path / "out.csv")[1]
    assert json.loads(output).items() >= {"optimal": True, "metric": "qtm", "qtm": 13}.items()
    assert '"qtm"' in (tmp_path / "out.csv").read_text().splitlines()[1]
    assert "optimal=True, metric='qtm'" in repr(cj.solve(stickers))


@pytest.mark.parametrize("scramble", [SCRAMBLE, f"x {SCRAMBLE} y", f"{SCRAMBLE} Rw"])
def test_an_answer_is_never_longer_than_the_scramble(solver, scramble):
    result, searched = solver.solve([scramble, get_reference_facelets(scramble)], **NARROW_BEAM)
    assert has_uniform_faces(get_reference_facelets(result.solution, result.facelets))
    assert result.qtm == 16 + scramble.endswith("Rw") < (searched.qtm or 99)
    assert (result.from_scramble, searched.from_scramble, result.optimal) == (True, False, False)
    assert result.evaluations == searched.evaluations


def test_the_scramble_also_bounds_a_target_and_a_failed_search(solver):
    result = solver.solve(SCRAMBLE, target="F2 D", **NARROW_BEAM)
    assert result.qtm <= 19
    assert get_reference_facelets(result.solution, result.facelets) == relabel_by_centers(
        get_reference_facelets("F2 D")
    )
    reading = cj.read_cube(f"{SCRAMBLE} R2", cj.cube(3, metric="htm"))
    result = solver.solve(reading, search="greedy", budget=2)
    assert (result.qtm, result.from_scramble, result.message) == (18, True, None)
    assert result.status == cj.SolveStatus.SOLVED
    assert get_reference_facelets(result.solution, result.facelets) == SOLVED


def test_the_scramble_breaks_a_tie_by_half_turns(command):
    assert not cj.solve("R U").from_scramble
    output = command("solve", "U' B2 R2 F2 U2 L2 F2")[1]
    assert "13 quarter turns, 7 in the half-turn metric, proven shortest in quarter" in output
    assert "the inverse of the scramble" in output

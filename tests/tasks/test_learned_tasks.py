"""Tasks that are too large for exact search."""

import json
from statistics import fmean

import numpy as np
import pytest

import cubejax as cj
from cubejax.puzzles.projections import project_puzzle
from cubejax.tasks import learned, models
from cubejax.tasks import solver as task_solver
from tests.helpers import get_reference_facelets, has_uniform_faces
from tests.tasks.test_exact_tasks import MASKS, SCRAMBLE, matches_mask

CUBE = cj.cube(3)


def test_walks_skip_turns_that_leave_the_goal_unchanged():
    puzzle = project_puzzle(CUBE, "f2l")
    walk = cj.generate_walk(puzzle, 0, 500, 2, no_cancel=True)
    assert not cj.is_solved(walk.states).any()
    assert not np.char.startswith(np.array(puzzle.move_names)[walk.moves[:, 0]], "U").any()


@pytest.mark.usefixtures("optimized_code")
def test_shipped_goal_model_serves_a_name_a_mask_and_another_face():
    facelets, options = get_reference_facelets(SCRAMBLE), {"metric": "htm", "width": 64}
    named = cj.solve(facelets, goal="f2l", **options)
    assert matches_mask(get_reference_facelets(named.solution, facelets), MASKS["f2l"])
    assert named.evaluations > 0
    assert named.htm <= 22
    assert cj.solve(facelets, target=MASKS["f2l"], **options).evaluations > 0
    on_top = cj.solve(facelets, goal="f2l", colors="U", **options)
    assert matches_mask(
        get_reference_facelets(on_top.solution, facelets), "UUUUUUUUU RRRRRR???" + "?" * 36
    )


@pytest.mark.usefixtures("optimized_code")
def test_costs_give_cheaper_solutions_than_the_default(solver):
    def measure(solution):
        return sum((3 if move[0] in "FB" else 1) * (1 + ("2" in move)) for move in solution.split())

    cubes = cj.random_states(CUBE, 3, 4).facelets()
    results = cj.solve(cubes, costs={"F": 3, "B": 3}, width=64)
    for facelets, result in zip(cubes, results, strict=True):
        assert has_uniform_faces(get_reference_facelets(result.solution, facelets))
        assert (result.cost, result.optimal) == (measure(result.solution), False)
    default_cost = fmean(measure(result.solution) for result in solver.solve(cubes, width=64))
    assert fmean(result.cost for result in results) < 0.95 * default_cost


def test_a_missing_model_is_trained_once_and_cached(command, monkeypatch, tmp_path):
    settings = {"steps": 2, "network": "mlp", "hidden": [8], "batch_size": 8, "bellman_share": 0}
    monkeypatch.setattr(models, "TRAINING_SETTINGS", settings | {"minutes": 1})
    monkeypatch.setattr(models, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(task_solver, "_MAX_NODES", 0)
    flags = ["--puzzle", "cube2", "--json", "--no-table", "--width", 64]
    # The second set of moves is a rotation of the first, so it shares the model.
    for moves, is_trained in (("R U", True), ("F D", False)):
        monkeypatch.setattr(learned, "_trained_solvers", {})
        facelets = get_reference_facelets(moves, size=2)
        status, output, error = command("solve", facelets, "--moves", moves, *flags)
        assert status == 0
        assert has_uniform_faces(
            get_reference_facelets(json.loads(output)["solution"], facelets, size=2)
        )
        assert ("cubejax train --puzzle cube2 --metric qtm --moves" in error) == is_trained


def test_a_goal_is_trained_evaluated_and_used(command, tmp_path):
    flags = ["--network", "mlp", "--hidden", 8, "--steps", 2, "--batch-size", 8]
    assert (
        command("train", "--goal", "cross", *flags, "--bellman-share", 0, "--out", tmp_path)[0] == 0
    )
    assert cj.load_model(tmp_path).puzzle == project_puzzle(CUBE, "cross")
    evaluation = ["--goal", "cross", "--depths", 1, "--count", 4, "--search", "greedy"]
    status, output, _ = command("evaluate", "--ckpt", tmp_path, *evaluation)
    assert (status, "100.0%" in output) == (0, True)
    assert cj.solve("F U", ckpt=tmp_path).goal == "cross"
    with pytest.raises(cj.CheckpointError, match="not for this goal"):
        cj.solve("F U", ckpt=tmp_path, goal="eo")

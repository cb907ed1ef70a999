"""KPuzzle definitions with derived moves and rotations."""

import json

import numpy as np
import pytest

import cubejax as cj
from cubejax.puzzles.group import count_states
from cubejax.puzzles.registry import build_from_spec

CUBE = cj.cube(2)


def build_move(text):
    state = cj.apply_moves(CUBE.solved, CUBE.parse(text))
    perm, ori = np.asarray(state.perm).tolist(), np.asarray(state.ori).tolist()
    return {"CORNERS": {"permutation": perm, "orientationDelta": ori}}


DERIVED_MOVES = {
    "L": "[z: U]",
    "R": "[z': U]",
    "z": "[x: y]",
    "F": "[x: U]",
    "B": "[x': U]",
    "D": "[x2: U]",
    "Uv": "y",
    "flip": "x2",
    "Ui": "U'",
}


@pytest.fixture
def load_definition(tmp_path):
    def load(derived_moves=DERIVED_MOVES, names=("U", "x", "y"), **options):
        definition = {
            "orbits": [{"orbitName": "CORNERS", "numPieces": 8, "numOrientations": 3}],
            "defaultPattern": {"CORNERS": {"pieces": list(range(8))}},
            "moves": {name: build_move(name) for name in names},
            "derivedMoves": derived_moves,
        }
        (tmp_path / "puzzle.json").write_text(json.dumps(definition))
        return cj.load_puzzle(tmp_path / "puzzle.json", **options)

    return load


def test_derived_moves_are_turns_and_rotations_are_not(load_definition):
    puzzle = load_definition()
    assert sorted(puzzle.turn_names) == sorted(CUBE.turn_names)
    for name, turn in zip(puzzle.turn_names, puzzle.turns, strict=True):
        assert (turn == CUBE.turns[CUBE.turn_names.index(name)]).all()
    assert build_from_spec(json.loads(json.dumps(puzzle.spec))) == puzzle


def test_every_rotation_is_solved_if_turns_can_rotate_the_puzzle(load_definition):
    puzzle = load_definition()
    assert count_states(puzzle) == 3_674_160
    states = cj.apply_moves(puzzle.solved, np.array([puzzle.parse("R L'"), puzzle.parse("R L")]))
    assert cj.is_solved(states).tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y R y'", "B"),
        ("R Uv U", "F U"),
        ("U flip", "D"),
        ("Ui2 [R, F]", "U2 R F R' F'"),
        ("x", ""),
    ],
)
def test_a_scramble_may_use_every_name(load_definition, text, expected):
    puzzle = load_definition()
    state = cj.apply_moves(puzzle.solved, puzzle.parse(expected))
    assert cj.read_cube(text, puzzle).state == state
    assert puzzle.parse(text).tolist() == puzzle.parse(expected).tolist()


def test_a_rotation_can_leave_the_move_set(load_definition):
    puzzle = load_definition({"R": "[y x: U]"})
    with pytest.raises(cj.InputError, match="alone cannot solve"):
        cj.read_cube("x U x'", puzzle)
    with pytest.raises(cj.InputError, match="cannot express"):
        puzzle.parse("x U x'")


def test_x_and_y_are_turns_without_other_moves_and_in_older_checkpoints(load_definition):
    assert load_definition({}, names=("x", "y")).turn_names == ("x", "y")
    spec = {key: load_definition({}).spec[key] for key in ("definition", "metric")}
    assert build_from_spec(spec).turn_names == ("U", "x", "y")


@pytest.mark.parametrize(
    ("derived_moves", "cause"),
    [
        ({"A": "U B", "B": "A"}, "depends on itself"),
        ({"A": "U Q"}, "'A': .* no move 'Q', at column 3"),
        ({"A": "(U x)9999"}, "'A': too many moves"),
    ],
)
def test_an_invalid_derived_move_is_named(load_definition, derived_moves, cause):
    with pytest.raises(cj.CubejaxError, match=cause):
        load_definition(derived_moves)

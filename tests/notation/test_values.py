"""Cubes held as Python data, and the scramble that a reading keeps."""

from contextlib import suppress

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cubejax as cj
from cubejax.notation.values import is_single_cube
from cubejax.puzzles.sequences import is_solution, merge_moves
from tests.helpers import ROOT, get_reference_facelets

FACELETS = get_reference_facelets("F2 L' U B D2 R' F U' L2 B' D R")
LETTERS = np.array(list(FACELETS))
NUMBERS = np.array(["URFDLB".index(letter) for letter in FACELETS])
FACE_NAMES = ("up", "right", "front", "down", "left", "back")


@pytest.mark.parametrize(
    "value",
    [
        list(FACELETS),
        LETTERS.reshape(6, 3, 3),
        NUMBERS.reshape(6, 9).tolist(),
        NUMBERS.astype(float),
        jnp.asarray(NUMBERS),
        tuple(map("".join, LETTERS.reshape(6, 9))),
        dict(sorted(zip("URFDLB", map("".join, LETTERS.reshape(6, 9)), strict=True))),
        dict(zip(FACE_NAMES, NUMBERS.reshape(6, 3, 3), strict=True)),
    ],
    ids=range(8),
)
def test_python_data_is_read_as_one_cube(value):
    assert cj.read_cube(value).facelets == FACELETS
    assert is_single_cube(value)


@pytest.mark.parametrize(
    "value",
    [
        ["R U"] * 54,
        ["R"] * 54,
        [FACELETS] * 6,
        ["R U F D", "L B D R"] * 3,
        list("URFDLB"),
        [],
        [cj.cube(3).solved],
    ],
)
def test_a_batch_is_not_a_single_cube(value):
    assert not is_single_cube(value)


@pytest.mark.parametrize("size", [2, 4, 5])
def test_the_sticker_count_gives_the_size(size):
    facelets = get_reference_facelets("R U F'", size=size)
    for value in (list(facelets), list(map("URFDLB".index, facelets)), " ".join(facelets)):
        assert cj.read_cube(value).state == cj.read_cube(facelets, cj.cube(size)).state
    assert cj.read_cube("R U F D L B " * size * size).state.puzzle == cj.cube(3)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (list(FACELETS[:-1]), "has 53"),
        (dict.fromkeys("URFDL", "U" * 9), "no key for the face B"),
        (None, "found no cube"),
        ([FACELETS] * 2, "one cube, but found 2"),
    ],
)
def test_invalid_python_data_is_rejected(value, message):
    with pytest.raises(cj.InputError, match=message):
        cj.read_cube(value)


@pytest.mark.parametrize(
    ("puzzle", "text", "length"),
    [
        (cj.cube(3), "R2 y U' Fw M x", 6),
        (cj.cube(3, metric="htm"), "R2 y U' Fw M x", 5),
        (cj.cube(3, metric="slice"), "R2 M U'", 4),
        (cj.cube(3, moves="R U"), "R2 U'", 3),
        (cj.cube(2), "D L' B2", 4),
        (cj.cube(4), "Rw 2U' B", 4),
        (cj.load_puzzle(ROOT / "examples/pyraminx.json"), "U L' B", 3),
    ],
    ids=repr,
)
def test_the_inverse_scramble_solves_the_state(puzzle, text, length):
    reading = cj.read_cube(text, puzzle)
    inverse = merge_moves(puzzle, puzzle.inverse_moves[list(reading.scramble[::-1])])
    assert len(reading.scramble) == length
    assert is_solution(inverse, reading.state.perm, reading.state.ori)
    assert cj.read_cube(reading.facelets, puzzle).scramble is None


KEYS = [*"URFDLB1", "cp", "co", "ep", "eo", "scramble", "state", "events", "id", "sessions", "text"]
json_values = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "R U F'", "222", "\u0663"]),
    lambda inner: st.lists(inner, max_size=9) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@settings(max_examples=200)
@given(json_values)
def test_any_json_value_raises_only_input_error(value):
    with suppress(cj.InputError):
        cj.read_cube(value)


def test_scramble_is_none_outside_the_move_set():
    assert cj.read_cube("F F' R", cj.cube(3, moves="R U")).scramble is None

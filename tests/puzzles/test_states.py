"""States of any integer dtype, indices out of range, and seeds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubejax as cj
from cubejax.evaluation.test_sets import generate_cube_texts
from tests.helpers import ROOT, get_reference_facelets

CUBE = cj.cube(3)
DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [2, 3])
def test_every_integer_dtype_gives_the_same_result(size, dtype):
    cube = cj.cube(size)
    source = cj.read_cube("R F U'", cube).state
    state = cj.State(source.perm.astype(dtype), source.ori.astype(dtype), cube)
    moves = cube.parse("F R' B").astype(dtype)
    expected = get_reference_facelets("R F U' F R' B", size=size)

    def rebuild(perm, ori):
        return cj.State(perm.astype(f"{np.dtype(dtype).kind}4"), ori.astype("int8"), cube)

    assert cj.apply_moves(state, moves).facelets() == expected
    traced = jax.jit(lambda *arrays: cj.apply_moves(rebuild(*arrays), moves))(state.perm, state.ori)
    assert traced.facelets() == expected
    assert cj.children(state).facelets() == [
        get_reference_facelets(f"R F U' {m}", size=size) for m in cube.move_names
    ]
    assert cj.inverse(state).facelets() == get_reference_facelets("U F' R'", size=size)
    assert cj.is_solved(cj.apply_moves(state, cube.parse("U F' R'")))


def test_a_wide_dtype_can_be_the_carry_of_a_scan():
    start = jax.tree.map(lambda x: jnp.asarray(x, jnp.int32), CUBE.solved)
    end, _ = jax.lax.scan(lambda s, m: (cj.apply_move(s, m), None), start, CUBE.parse("R F"))
    assert end.facelets() == get_reference_facelets("R F")


def test_float_orientations_are_twisted_correctly():
    assert cj.is_solved(cj.apply_moves(cj.State(np.arange(20), np.zeros(20), CUBE), [0, 6]))


@pytest.mark.parametrize("offset", [256, -256, 2**32])
def test_a_value_outside_uint8_does_not_wrap_to_a_valid_state(offset):
    perm, ori = np.arange(20), np.zeros(20, int)
    for state in (cj.State(perm + offset, ori, CUBE), cj.State(perm, ori + offset, CUBE)):
        assert not cj.is_solved(state)
        with pytest.raises(cj.InputError, match="out of range"):
            state.facelets()


def test_a_batch_index_out_of_range_raises_or_gives_an_invalid_state():
    batch = cj.apply_move(CUBE.solved, np.arange(8))
    for index in (8, 99, -9, jnp.int32(8), np.array([0, 8]), (..., 8)):
        with pytest.raises(IndexError):
            batch[index]
    with pytest.raises(IndexError):
        jax.jit(lambda batch: batch[99])(batch)
    select = jax.jit(lambda index: batch[index])
    assert select(-1).facelets() == batch[7].facelets() == get_reference_facelets("L'")
    with pytest.raises(cj.InputError, match="out of range"):
        select(8).facelets()


@pytest.mark.parametrize("index", [2**32 - 1, 2**32 + cj.NO_MOVE, 2**31])
def test_a_traced_unsigned_move_index_does_not_wrap(index):
    state = jax.jit(cj.apply_move)(CUBE.solved, np.uint32(index))
    with pytest.raises(cj.InputError, match="out of range"):
        state.facelets()


def test_different_seeds_give_different_states():
    seeds = [0, 2**32, 2**64, 2**32 - 1, -1, np.uint64(2**63)]
    assert len({cj.random_states(CUBE, seed).facelets() for seed in seeds}) == len(seeds)
    assert cj.random_states(CUBE, 5) == cj.random_states(CUBE, jax.random.PRNGKey(5))


@pytest.mark.parametrize(
    ("function", "arguments", "name"),
    [
        (cj.generate_walk, (0, -1, 5), "count"),
        (cj.generate_walk, (0, 1.5, 5), "count"),
        (cj.generate_walk, (0, 1, 0), "length"),
        (cj.generate_walk, (0, 1, "5"), "length"),
        (cj.generate_walk, (None, 1, 5), "key"),
        (cj.random_states, (0.5,), "key"),
        (cj.random_states, (0, -1), "count"),
    ],
)
def test_an_invalid_sampling_argument_is_named(function, arguments, name):
    with pytest.raises(cj.CubejaxError, match=f"^`{name}` must be"):
        function(CUBE, *arguments)


def test_seeded_test_sets_are_pinned():
    pyraminx = cj.load_puzzle(ROOT / "examples/pyraminx.json")
    for puzzle, depth, expected in [
        (CUBE, None, "FFUBULLFFDUBBRLUDRUDLRFLLRRDUBBDRUUDRRFDLFFDBLUDFBLBBR"),
        (CUBE, 8, "U' B' D' F' R' L U2"),
        (cj.cube(2), None, "FULFDBURULLRDBUDRFFBLDBR"),
        (pyraminx, None, "2 5 1 0 4 3 6 7 8 9 / 0 1 0 1 1 1 1 2 0 0"),
    ]:
        assert list(generate_cube_texts(puzzle, 1, 7, depth)) == [expected]


@pytest.mark.parametrize(
    "function",
    [cj.children, cj.inverse, cj.is_solved, cj.State.facelets, lambda s: cj.apply_moves(s, 0)],
)
def test_a_state_of_the_wrong_shape_names_both_shapes(function):
    state = cj.State(np.zeros((2, 54), int), np.zeros((2, 54), int), CUBE)
    with pytest.raises(cj.InputError, match=r"`perm` must have shape \(..., 20\), not \(2, 54\)"):
        function(state)


def test_moves_that_do_not_broadcast_name_both_shapes():
    with pytest.raises(cj.InputError, match=r"\(8,\).*\(3,\)"):
        cj.apply_moves(cj.apply_move(CUBE.solved, np.arange(8)), np.zeros((3, 5), int))

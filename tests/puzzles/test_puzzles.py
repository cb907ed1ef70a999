import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sympy.combinatorics import Permutation, PermutationGroup

import cubejax as cj
from cubejax.puzzles.actions import apply_action, convert_to_moves, get_successors
from cubejax.puzzles.group import compute_group_order
from cubejax.puzzles.invariants import find_violation, lengths_share_parity, parity_allows_length
from cubejax.puzzles.moves import compose
from cubejax.puzzles.sequences import is_solution, merge_moves
from tests.helpers import get_reference_facelets, has_uniform_faces

CUBE = cj.cube(3)
CUBES = [CUBE, cj.cube(3, metric="htm"), cj.cube(3, metric="slice"), *map(cj.cube, (2, 4, 5))]
for_every_cube = pytest.mark.parametrize(
    "cube", CUBES, ids=lambda c: f"{c.name}-{c.spec['metric']}"
)


def format_moves(cube, moves):
    return " ".join(cube.move_names[move] for move in moves)


@for_every_cube
def test_moves_agree_with_magiccube(cube):
    moves = np.random.default_rng(0).integers(cube.num_moves, size=(6, 40))
    expected = [get_reference_facelets(format_moves(cube, row), size=cube.size) for row in moves]
    assert cj.apply_moves(cube.solved, moves).facelets() == expected
    assert cj.children(cube.solved).facelets() == [
        get_reference_facelets(m, size=cube.size) for m in cube.move_names
    ]


@pytest.mark.parametrize("length", range(1, 8))
def test_sequences_of_any_length_agree_with_magiccube(length):
    moves = np.random.default_rng(length).integers(12, size=(4, length))
    expected = [get_reference_facelets(format_moves(CUBE, row)) for row in moves]
    assert cj.apply_moves(CUBE.solved, moves.astype(np.uint8)).facelets() == expected
    padded = np.insert(moves, length // 2, cj.NO_MOVE, axis=1)
    assert cj.apply_moves(CUBE.solved, padded).facelets() == expected


@for_every_cube
def test_solved_means_one_color_per_face(cube):
    states = cj.children(cj.children(cube.solved)).reshape(-1)
    rotated = [cj.apply_moves(cube.solved, cube.parse(text)) for text in ("x", "y z'")]
    assert list(cj.is_solved(states)) == [has_uniform_faces(f) for f in states.facelets()]
    assert all(cj.is_solved(state) for state in rotated)


@for_every_cube
def test_random_states_satisfy_the_invariants_and_round_trip(cube):
    for state in jax.device_get(cj.random_states(cube, 0, 10)):
        assert find_violation(cube, state.perm.tolist(), state.ori.tolist()) is None
        assert cj.read_cube(state.facelets(), cube).state == state


@pytest.mark.parametrize("cube", [CUBE, cj.cube(2), cj.cube(3, metric="slice")])
def test_group_order_agrees_with_sympy(cube):
    expected = PermutationGroup([Permutation(turn.tolist()) for turn in cube.turns]).order()
    assert compute_group_order(cube) == expected


def test_random_states_are_uniform():
    states = jax.device_get(cj.random_states(CUBE, 1, 48_000))
    for position in range(20):
        counts = np.unique(
            states.perm[:, position] * 3 + states.ori[:, position], return_counts=True
        )[1]
        assert len(counts) == 24
        assert ((counts - 2000) ** 2 / 2000).sum() < 60  # 23 degrees of freedom.
    odd = [Permutation(row.tolist()).is_odd for row in states.perm[:1000, :8]]
    assert 430 < sum(odd) < 570


def test_group_laws():
    a, b, c = (cj.random_states(CUBE, seed, 50) for seed in range(3))
    assert compose(compose(a, b), c) == compose(a, compose(b, c))
    assert cj.is_solved(compose(a, cj.inverse(a))).all()
    assert cj.inverse(compose(a, b)) == compose(cj.inverse(b), cj.inverse(a))
    powers = [cj.apply_moves(CUBE.solved, CUBE.parse(f"(R U){n}")) for n in (15, 21, 35, 105)]
    assert [bool(cj.is_solved(state)) for state in powers] == [False, False, False, True]


def test_apply_moves_broadcasts_and_composes_with_transforms():
    states, moves = (
        cj.random_states(CUBE, 0, 3),
        jax.random.randint(jax.random.key(0), (3, 5), 0, 12),
    )
    expected = cj.apply_moves(states, moves)
    assert jax.jit(jax.vmap(cj.apply_moves))(states, moves) == expected
    assert (
        jax.lax.scan(lambda s, m: (jax.vmap(cj.apply_moves)(s, m), None), states, moves.T)[0]
        == expected
    )
    assert cj.apply_moves(states[:, None], moves)[1, 1] == expected[1]
    assert cj.apply_moves(states, []) == states
    assert (expected.perm.dtype, expected.ori.dtype) == (np.uint8, np.uint8)
    assert "scatter" not in str(jax.make_jaxpr(cj.apply_moves)(states, moves))


@pytest.mark.parametrize("index", [-1, 12, 255, 256, 2**31 - 1])
def test_a_move_out_of_range_raises_or_gives_an_invalid_state(index):
    with pytest.raises(ValueError, match="out of range"):
        cj.apply_moves(CUBE.solved, [0, index])
    state = jax.jit(cj.apply_moves)(CUBE.solved, jnp.array([index]))
    for later in (state, cj.children(state), cj.inverse(state), cj.apply_moves(state, [0, 6])):
        assert not cj.is_solved(later).any()
        with pytest.raises(ValueError, match="invalid"):
            later.facelets()


@pytest.mark.parametrize("moves", [[2**32], np.array([2**32 + 1]), [0.5], [True], "R"])
def test_non_integer_and_overflowing_moves_are_rejected(moves):
    with pytest.raises((ValueError, TypeError)):
        cj.apply_moves(CUBE.solved, moves)


def test_actions_on_both_sides():
    state = cj.random_states(CUBE, 0)
    options = get_successors(state, 2)
    assert options[:12] == cj.children(state)
    assert options[12:] == cj.inverse(cj.children(cj.inverse(state)))
    assert jax.vmap(lambda action: apply_action(state, action, 2))(jnp.arange(24)) == options
    # "R U F": R comes off its start, then F and U off its end.
    moves = convert_to_moves(CUBE, jnp.array([12 + 0, 10, cj.NO_MOVE, 8]), 2)
    assert format_moves(CUBE, moves[moves != cj.NO_MOVE].tolist()) == "F' U' R'"


@given(st.lists(st.integers(0, 11), max_size=14))
def test_merging_keeps_the_cube_and_leaves_nothing_to_merge(moves):
    merged = merge_moves(CUBE, moves)
    assert get_reference_facelets(str(merged)) == get_reference_facelets(format_moves(CUBE, moves))
    assert merge_moves(CUBE, merged.moves) == merged
    assert merged.qtm == len(merged.moves) <= len(moves)
    state = cj.read_cube(format_moves(CUBE, moves)).state
    undo = CUBE.inverse_moves[moves[::-1]].tolist()
    assert is_solution(merge_moves(CUBE, undo), state.perm, state.ori)
    assert not is_solution(merge_moves(CUBE, [*undo, 0]), state.perm, state.ori)


@pytest.mark.parametrize(
    ("text", "merged"), [("R R", "R2"), ("U D U'", "D"), ("R U U' R R", "R'"), ("L R L", "R L2")]
)
def test_merging(text, merged):
    assert str(merge_moves(CUBE, CUBE.parse(text))) == merged


def test_only_quarter_turns_have_a_parity():
    assert [lengths_share_parity(cube) for cube in CUBES[:4]] == [True, False, False, True]


@for_every_cube
def test_parity_allows_a_scrambles_own_length_and_no_other_parity(cube):
    walk = cj.generate_walk(cube, 0, 40, 9)
    for perm, depth in zip(np.asarray(walk.states.perm), walk.depth.tolist(), strict=True):
        assert parity_allows_length(cube, perm, depth)
        assert parity_allows_length(cube, perm, depth + 1) != lengths_share_parity(cube)

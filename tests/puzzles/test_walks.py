import jax
import numpy as np
import pytest

import cubejax as cj
from cubejax.puzzles.sequences import merge_moves
from tests.helpers import get_reference_facelets
from tests.puzzles.test_puzzles import CUBE, CUBES, format_moves


def list_walk_moves(walk):
    return [row[row != cj.NO_MOVE].tolist() for row in np.asarray(walk.moves)]


def test_walks_lead_to_their_states_and_back():
    walk = cj.generate_walk(CUBE, 0, 2000, 8)
    assert set(walk.depth.tolist()) == set(range(1, 9))
    assert [len(moves) for moves in list_walk_moves(walk)] == walk.depth.tolist()
    assert walk.states[:20].facelets() == [
        get_reference_facelets(format_moves(CUBE, m)) for m in list_walk_moves(walk)[:20]
    ]
    assert cj.is_solved(cj.apply_moves(walk.states, walk.way_back)).all()


@pytest.mark.parametrize(
    ("options", "sequences"),
    # With no cancelling, 12 x 11 x 11 less 12 like U U U and 24 like U D U'.
    [({"no_undo": False}, 12**3), ({}, 12 * 11 * 11), ({"no_cancel": True}, 12 * 11 * 11 - 36)],
)
def test_walk_rules_allow_exactly_the_right_sequences(options, sequences):
    walk = cj.generate_walk(CUBE, 0, 40_000, 3, exact=True, **options)
    assert len(np.unique(walk.moves, axis=0)) == sequences


@pytest.mark.parametrize(("metric", "length", "count"), [("qtm", 3, 1068), ("htm", 2, 243)])
def test_even_walks_reach_the_states_at_their_distance_about_equally(metric, length, count):
    cube = cj.cube(3, metric=metric)
    walk = cj.generate_walk(cube, 0, 400 * count, length, exact=True, no_cancel=True, even=True)
    visits = np.unique(np.hstack([walk.states.perm, walk.states.ori]), axis=0, return_counts=True)[
        1
    ]
    assert len(visits) == count
    # Without `even`, U D comes twice as often as U R.
    assert 300 < visits.min() <= visits.max() < 520


@pytest.mark.parametrize("cube", CUBES[:3])
def test_no_cancel_walks_do_not_merge(cube):
    walk = cj.generate_walk(cube, 0, 300, 30, exact=True, no_cancel=True)
    assert {merge_moves(cube, moves).length for moves in list_walk_moves(walk)} == {30}


def test_pivot_walks_have_a_move_each_way():
    walk = cj.generate_walk(CUBE, 0, 500, 6, pivot=True, no_cancel=True)
    assert set(walk.depth.tolist()) == {2, 3, 4, 5}
    for moves, back, forward in zip(
        list_walk_moves(walk), walk.back.tolist(), walk.forward.tolist(), strict=True
    ):
        assert merge_moves(CUBE, [*moves, back]).qtm == len(moves) - 1
        assert merge_moves(CUBE, [*moves, forward]).qtm == len(moves) + 1


def test_a_traced_length_gives_the_walks_of_a_concrete_one():
    def generate(length, **options):
        return cj.generate_walk(CUBE, 0, 2000, length, **options)

    generate_padded = jax.jit(lambda length: generate(length, max_length=8))
    assert set(generate_padded(3).depth.tolist()) == {1, 2, 3}
    assert generate_padded(8).states == generate_padded(99).states == generate(8).states
    with pytest.raises(cj.CubejaxError, match="needs `max_length`"):
        jax.jit(generate)(3)
    with pytest.raises(cj.CubejaxError, match="`length` must be an integer from 1 to 8"):
        generate(9, max_length=8)

"""The goal table, state keys and hash tables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubejax as cj
from cubejax.puzzles.symmetry import build_symmetry_group
from cubejax.search import hashing
from cubejax.search.goal_table import NOT_FOUND
from cubejax.storage import goal_tables
from tests.models.test_networks import compute_images

CUBE = cj.cube(3)


def test_breadth_first_counts(table):
    # The published numbers of positions, up to symmetry and inversion, and of all positions.
    classes = [1, 1, 5, 17, 130, 1031, 9393, 86183, 802788, 7482382]
    assert np.bincount(table.distances[table.distances != NOT_FOUND]).tolist() == classes
    assert np.bincount(table.get_distance(table.prefixes)).tolist() == [1, 12, 114, 1068, 10011]
    assert table.proven_radius == 13
    assert not table.contains(cj.random_states(CUBE, 0, 10_000)).any()


def test_symmetry_keys_are_equal_for_images_and_no_others():
    states = jax.device_get(cj.random_states(CUBE, 0, 3))
    keys = np.array(
        [
            hashing.compute_symmetry_keys(compute_images(s, build_symmetry_group(CUBE)))
            for s in states
        ]
    )
    assert (keys == keys[:, :1]).all()
    assert len(np.unique(keys)) == 6


def test_the_node_index_is_exact_under_collisions():
    rng = np.random.default_rng(0)
    index, known = hashing.NodeIndex.create(256), {}
    for _ in range(4):
        keys = rng.integers((4, 50), size=(64, 2)).astype(np.uint32)  # Only four buckets.
        valid = rng.random(64) < 0.8
        index, nodes, created = jax.jit(hashing.NodeIndex.add)(index, keys, valid)
        for key, node, is_new in zip(
            map(tuple, keys[valid]), nodes[valid].tolist(), created[valid].tolist(), strict=True
        ):
            assert is_new == (key not in known)
            assert known.setdefault(key, node) == node
    assert sorted(known.values()) == list(range(index.count))
    assert index.find(jnp.array([*known, (1, 99)], jnp.uint32)).tolist() == [*known.values(), -1]


def test_mask_duplicates_keeps_every_first_occurrence():
    rng = np.random.default_rng(0)
    keys = rng.integers(2**32, size=(1000, 2), dtype=np.uint32)[rng.integers(1000, size=3000)]
    kept = np.asarray(hashing.mask_duplicates(jnp.asarray(keys), jnp.ones(3000, bool)))
    first_indices = np.unique(keys, axis=0, return_index=True)[1]
    assert kept[first_indices].all()
    assert kept.sum() < 1.02 * len(first_indices)


@pytest.mark.parametrize("corruption", ["truncate", "flip", "empty"])
def test_a_corrupt_table_is_rebuilt(tmp_path, monkeypatch, caplog, corruption):
    monkeypatch.setenv("CUBEJAX_CACHE", str(tmp_path))
    puzzle = cj.cube(2, moves="R U")
    load = goal_tables.load_goal_table.__wrapped__
    built = load(puzzle)
    [path] = tmp_path.glob("*.npz")
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes({"truncate": data[:-100], "flip": data, "empty": b""}[corruption])
    assert np.array_equal(load(puzzle).keys, built.keys)
    assert "corrupt" in caplog.text
    monkeypatch.setattr(goal_tables, "build_goal_table", None)
    assert np.array_equal(load(puzzle).distances, built.distances)

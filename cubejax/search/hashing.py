"""Keys for states, and the tables that searches keep them in.

A key is 64 bits as a pair of uint32, since JAX silently truncates uint64 to 32 bits.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.puzzles.moves import canonicalize
from cubejax.puzzles.state import State
from cubejax.puzzles.symmetry import build_symmetry_group, get_active_features

EMPTY = -1


def compute_state_keys(states: State) -> jax.Array:
    """[..., 2] equal for states that differ only in the orientation of the whole puzzle."""
    return compute_raw_keys(canonicalize(states))


def compute_raw_keys(states: State) -> jax.Array:
    # RandomState's stream is frozen, so keys stay valid in cached tables.
    weights = np.random.RandomState(0).randint(
        2**32, size=(2, 2, states.perm.shape[-1]), dtype="u4"
    )
    perm, ori = states.perm.astype(jnp.uint32), states.ori.astype(jnp.uint32)
    leading = (1,) * len(states.shape)
    lanes = [
        (perm * a.reshape(*leading, -1) + ori * b.reshape(*leading, -1)).sum(-1, dtype=jnp.uint32)
        for a, b in weights
    ]
    return jnp.stack([_mix_bits(lane) for lane in lanes], axis=-1)


def compute_symmetry_keys(states: State) -> jax.Array:
    """[..., 2] equal for all the images of a state under its puzzle's symmetries.

    Each image is hashed to 32 bits, and the hashes are pooled in a way that ignores their order.
    """
    images = build_symmetry_group(states.puzzle).feature_images
    weights = np.random.RandomState(0).randint(2**32, size=images.shape[1:], dtype="u4")
    rows, by_position = (
        jnp.asarray(weights[images.T]),
        jnp.moveaxis(get_active_features(states), -1, 0),
    )

    def sum_rows(unroll: int) -> jax.Array:
        return jax.lax.scan(
            lambda sums, feature: (sums + rows.at[feature].get(mode="promise_in_bounds"), None),
            jnp.zeros((*states.shape, len(images)), jnp.uint32),
            by_position,
            unroll=unroll,
        )[0]

    # One fused gather of every position never stores the sums, but is 3 times slower on a CPU.
    sums = jax.lax.platform_dependent(cpu=lambda: sum_rows(5), default=lambda: sum_rows(True))
    mixed = _mix_bits(sums)
    lanes = [_mix_bits(x.sum(-1, dtype=jnp.uint32)) for x in (mixed, mixed * (sums | 1))]
    return jnp.stack(lanes, axis=-1)


def _mix_bits(x: jax.Array) -> jax.Array:
    """A bijection that removes the sums' linear structure, which would overfill some buckets."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    return x ^ (x >> 15)


def is_same_key(a: jax.Array, b: jax.Array) -> jax.Array:
    return (a[..., 0] == b[..., 0]) & (a[..., 1] == b[..., 1])


def round_to_power_of_two(minimum: int) -> int:
    return 1 << max(minimum - 1, 0).bit_length()


def _get_bucket_index(keys: jax.Array, size: int) -> jax.Array:
    return (keys[..., 0] & (size - 1)).astype(jnp.int32)


def _find_first_in_slot(slot: jax.Array, valid: jax.Array, size: int) -> jax.Array:
    """[N] the first valid entry with the same slot; N where there is none.

    Scatter-min is deterministic on every backend, as scatter-set with duplicate indices is not.
    """
    count = len(slot)
    entries = jnp.where(valid, jnp.arange(count), count)
    return jnp.full(size, count).at[slot].min(entries)[slot]


def mask_duplicates(keys: jax.Array, valid: jax.Array) -> jax.Array:
    """[N] `valid` without duplicates of earlier keys. It misses about 1 duplicate in 200."""
    size = round_to_power_of_two(4 * len(keys))
    for lane in (keys, keys[:, ::-1]):
        first = _find_first_in_slot(_get_bucket_index(lane, size), valid, size)
        valid &= (first == jnp.arange(len(keys))) | ~is_same_key(keys, keys[first])
    return valid


def insert_keys(visited_table: jax.Array, keys: jax.Array, valid: jax.Array) -> jax.Array:
    """Insert into a table [size, 2] with one key per slot. A collision evicts the old key."""
    size = len(visited_table)
    slot = _get_bucket_index(keys, size)
    writes = _find_first_in_slot(slot, valid, size) == jnp.arange(len(keys))
    return visited_table.at[jnp.where(writes, slot, size)].set(keys, mode="drop")


def contains_keys(visited_table: jax.Array, keys: jax.Array) -> jax.Array:
    return is_same_key(visited_table[_get_bucket_index(keys, len(visited_table))], keys)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NodeIndex:
    """An exact map from keys to node numbers 0, 1, 2..., by linear probing."""

    slots: jax.Array
    keys: jax.Array
    """[capacity, 2] by node."""
    count: jax.Array

    @classmethod
    def create(cls, capacity: int) -> NodeIndex:
        slots = jnp.full(round_to_power_of_two(4 * capacity), EMPTY, jnp.int32)
        return cls(slots, jnp.zeros((capacity, 2), jnp.uint32), jnp.int32(0))

    def _probe(self, keys: jax.Array, slot: jax.Array) -> jax.Array:
        """From `slot` on, the first slot that is empty or holds the key."""

        def is_occupied(slot: jax.Array) -> jax.Array:
            node = self.slots[slot]
            return (node != EMPTY) & ~is_same_key(self.keys[node], keys)

        def advance(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            slot = (carry[0] + carry[1]) % len(self.slots)
            return slot, is_occupied(slot)

        return jax.lax.while_loop(lambda carry: carry[1].any(), advance, (slot, is_occupied(slot)))[
            0
        ]

    def find(self, keys: jax.Array) -> jax.Array:
        """Each key's node, or EMPTY."""
        return self.slots[self._probe(keys, _get_bucket_index(keys, len(self.slots)))]

    def add(self, keys: jax.Array, valid: jax.Array) -> tuple[NodeIndex, jax.Array, jax.Array]:
        """Return the index with the valid keys added, each key's node, and which are new.

        The caller ensures that the capacity suffices.
        """
        size, capacity, entry = len(self.slots), len(self.keys), jnp.arange(len(keys))
        scratch_size = round_to_power_of_two(8 * len(keys))
        Carry = tuple[NodeIndex, jax.Array, jax.Array, jax.Array]

        def claim_slots(carry: Carry) -> Carry:
            index, slot, pending, created = carry
            slot = index._probe(keys, slot)
            pending &= index.slots[slot] == EMPTY
            is_first = _find_first_in_slot(slot % scratch_size, pending, scratch_size) == entry
            node = index.count + jnp.cumsum(is_first) - 1
            index = NodeIndex(
                index.slots.at[jnp.where(is_first, slot, size)].set(node, mode="drop"),
                index.keys.at[jnp.where(is_first, node, capacity)].set(keys, mode="drop"),
                index.count + is_first.sum(),
            )
            return index, slot, pending & ~is_first, created | is_first

        start = (self, _get_bucket_index(keys, size), valid, jnp.zeros_like(valid))
        index, slot, _, created = jax.lax.while_loop(
            lambda carry: carry[2].any(), claim_slots, start
        )
        return index, jnp.where(valid, index.slots[slot], EMPTY), created

"""Converts and validates the arguments of the functions that sample states."""

import hashlib
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.errors import CubejaxError
from cubejax.puzzles.state import is_traced

type Seed = int | np.integer | np.ndarray | jax.Array
"""A JAX key, or any integer."""


def convert_to_key(seed: Seed) -> jax.Array:
    """A JAX key, from a key or from any integer."""
    if isinstance(seed, Integral):
        if 0 <= int(seed) < 2**32:
            return jax.random.key(int(seed))
        # `jax.random.key` would keep only the low 32 bits.
        digest = hashlib.sha256(hex(int(seed)).encode()).digest()
        words = jnp.asarray(np.frombuffer(digest, "<u4", 2))
        return jax.random.wrap_key_data(words, impl="threefry2x32")
    if isinstance(seed, jax.Array | np.ndarray) and (
        jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key) or seed.dtype == np.uint32
    ):
        return seed  # type: ignore[return-value]
    raise CubejaxError(f"`key` must be a JAX key or an integer seed, not {seed!r:.60}")


def validate_size(name: str, value: Any, minimum: int) -> None:
    if not hasattr(value, "__index__") or value < minimum:
        raise CubejaxError(f"`{name}` must be an integer of at least {minimum}, not {value!r:.60}")


def convert_depths(name: str, depths: Any, minimum: int, maximum: int) -> jax.Array:
    """Return `depths` as int32. A value outside the bounds raises, or is clipped if traced."""
    array = jnp.asarray(depths) if is_traced(depths) else np.asarray(depths)
    if array.dtype.kind not in "iu" or (
        not is_traced(array) and ((array < minimum) | (array > maximum)).any()
    ):
        raise CubejaxError(
            f"`{name}` must be an integer from {minimum} to {maximum}, not {depths!r:.60}"
        )
    return jnp.clip(array.astype(np.int32), minimum, maximum)

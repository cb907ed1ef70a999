"""Matrix products with float32 sums, laid out so that every backend has a fast kernel for them.

XLA's CPU backend multiplies bfloat16 quickly only when neither operand is transposed, so the
gradient makes real copies of its transposes, behind barriers.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

Operands = tuple[jax.Array, jax.Array]


def _multiply(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _round_operand(x: Any, precision: str) -> jax.Array:
    return jax.lax.optimization_barrier(jnp.asarray(x, precision))


def _transpose(x: jax.Array) -> jax.Array:
    """A real copy: without the reshape, the barrier would pass on a transposed layout."""
    if x.dtype == jnp.float32:
        return x.mT
    return jax.lax.optimization_barrier(x.mT[None]).squeeze(0)


def _compute_product(left: Any, right: Any, precision: str) -> tuple[jax.Array, Any]:
    left, right = jnp.asarray(left, precision), _round_operand(right, precision)
    return _multiply(left, _reshape_to_columns(right, left)), (left, right)


def _reshape_to_columns(right: jax.Array, left: jax.Array) -> jax.Array:
    return right.reshape(*left.shape[:-2], left.shape[-1], -1)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def mixed_precision_matmul(left: Any, right: Any, precision: str) -> jax.Array:
    """`left` [..., M, K] times `right`, reshaped to [..., K, N], with inputs in `precision`."""
    return _compute_product(left, right, precision)[0]


def _compute_gradients(precision: str, operands: Operands, gradient: jax.Array) -> Operands:
    left, right = operands
    gradient = _round_operand(gradient, precision)
    return (
        _multiply(gradient, _transpose(_reshape_to_columns(right, left))),
        _multiply(_transpose(left), gradient).reshape(right.shape),
    )


mixed_precision_matmul.defvjp(_compute_product, _compute_gradients)

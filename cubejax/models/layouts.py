"""The symmetric network's layers in the two memory layouts that the hardware favours.

Both compute the same function of the same parameters. G is the group's order, C the channel
count and B the batch size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.models.fourier import Basis
from cubejax.models.matmul import mixed_precision_matmul

type Activation = Callable[[jax.Array], jax.Array]
_EPSILON = 1e-4


class Layout(Protocol):
    def convolve(self, x: jax.Array, blocks: jax.Array, bias: jax.Array) -> jax.Array:
        """Transform into the basis, multiply by `blocks` [N, D C_out, D C_in], transform back."""

    def activate(self, x: jax.Array) -> jax.Array:
        """RMS norm over each state's G x C sums, then the activation function.

        Without the norm, squared ReLUs die at the learning rates that work best.
        """

    def project(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        """[B, outputs] in float32, for `weights` [outputs, G C]."""


@dataclass(frozen=True)
class BatchLast:
    """For a CPU: float32 activations [G, C, B], so every product is contiguous."""

    basis: Basis
    precision: str
    activation: Activation

    def convolve(self, x: jax.Array, blocks: jax.Array, bias: jax.Array) -> jax.Array:
        group_order, _, batch_size = x.shape
        stages = self.basis.stages
        for matrix in (*stages, blocks, *(stage.mT for stage in reversed(stages))):
            x = mixed_precision_matmul(matrix, x, self.precision)
        return x.reshape(group_order, -1, batch_size) + bias[None, :, None]

    def activate(self, x: jax.Array) -> jax.Array:
        # The mean over channels is a product, so that XLA stores it for every channel: a
        # broadcast, fused with the next layer's reshape, is seven times slower.
        averaging = np.full((x.shape[1],) * 2, 1 / x.shape[1], np.float32)
        scale = jax.lax.rsqrt(averaging @ jnp.mean(x * x, axis=0) + _EPSILON)[None]
        return self.activation(x * scale)

    def project(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        # Folded into the product, the transpose would need a bfloat16 kernel that XLA lacks.
        return jax.lax.optimization_barrier(mixed_precision_matmul(weights, x, self.precision)).T


@dataclass(frozen=True)
class BatchFirst:
    """For an accelerator, which memory bandwidth bounds: activations [B, G C] in `precision`.

    A state is one row, so a norm with its activation is one kernel, forward and backward.
    """

    basis: Basis
    precision: str
    activation: Activation

    def convolve(self, x: jax.Array, blocks: jax.Array, bias: jax.Array) -> jax.Array:
        stages, batch_size = self.basis.stages, len(x)
        x = x.astype(self.precision)
        for matrix in stages:
            x = _transform(matrix, x)
        x = jnp.einsum(
            "bni,noi->bno", x.reshape(batch_size, len(blocks), -1), blocks.astype(x.dtype)
        )
        x = x.reshape(batch_size, -1, len(bias))
        if stages:
            return _transform_back(self.basis, x, bias)
        return x + bias.astype(x.dtype)[None, None]

    def activate(self, x: jax.Array) -> jax.Array:
        # Behind barriers, biases and residuals fuse into the preceding product, and no float32
        # copy of the output is kept.
        rows = jax.lax.optimization_barrier(jax.lax.optimization_barrier(x).reshape(len(x), -1))
        rows = _normalize_and_activate(self.activation, rows)
        return jax.lax.optimization_barrier(rows).reshape(x.shape)

    def project(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.matmul(
            x.reshape(len(x), -1), weights.astype(x.dtype).T, preferred_element_type=jnp.float32
        )


def _transform(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    # As a batched product, XLA fuses the broadcast; as a plain one, it transposes `x`.
    batched = jnp.broadcast_to(matrix.astype(x.dtype), (len(x), *matrix.shape))
    precision = "highest" if x.dtype == jnp.float32 else None
    return jnp.matmul(batched, x.reshape(len(x), matrix.shape[1], -1), precision=precision)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _transform_back(basis: Basis, x: jax.Array, bias: jax.Array) -> jax.Array:
    # XLA fuses the addition into the product only if the conversion is not part of it.
    bias = jax.lax.optimization_barrier(bias.astype(x.dtype))
    return _transform(basis.stages[0].T, x) + bias[None, None]


def _transform_gradient(basis: Basis, _: None, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A sum over the group is one Fourier coefficient, so the bias needs no pass of its own."""
    gradient = _transform(basis.stages[0], gradient)
    coefficients = basis.stages[0].sum(1)
    index = np.abs(coefficients).argmax()
    return gradient, coefficients[index] * gradient[:, index].sum(0, dtype=jnp.float32)


_transform_back.defvjp(lambda *arguments: (_transform_back(*arguments), None), _transform_gradient)


def _compute_row_mean(x: jax.Array) -> jax.Array:
    """The mean of each row, repeated along it.

    XLA fuses a row reduction with its neighbours only in a pattern such as `x - reduce(x)`.
    """
    return x - (x - x.mean(-1, keepdims=True))


def _normalize(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    x = x.astype(jnp.float32)
    scale = jax.lax.rsqrt(_compute_row_mean(x * x) + _EPSILON)
    return x * scale, scale


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalize_and_activate(activation: Activation, x: jax.Array) -> jax.Array:
    return activation(_normalize(x)[0]).astype(x.dtype)


def _compute_activation_gradient(
    activation: Activation, x: jax.Array, gradient: jax.Array
) -> tuple[jax.Array]:
    # The barrier makes XLA recompute the float32 values instead of storing them.
    normalized, scale = _normalize(jax.lax.optimization_barrier(x))
    [inner] = jax.vjp(activation, normalized)[1](gradient.astype(jnp.float32))
    outer = scale * (inner - normalized * _compute_row_mean(inner * normalized))
    return (outer.astype(x.dtype),)


_normalize_and_activate.defvjp(
    lambda activation, x: (_normalize_and_activate(activation, x), x), _compute_activation_gradient
)

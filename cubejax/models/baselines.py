"""The networks of the published methods, none of which builds symmetry in."""

import flax.linen as nn
import jax

from cubejax.models.base import ACTIVATIONS, BuiltInNetwork
from cubejax.models.encodings import encode, encode_grid
from cubejax.puzzles.state import State
from cubejax.puzzles.symmetry import build_features, get_active_features


class BaselineNetwork(BuiltInNetwork):
    """A trunk that subclasses supply, then dense heads."""

    def compute_trunk(self, states: State) -> jax.Array:
        raise NotImplementedError

    @nn.nowrap
    def apply_dense(self, x: jax.Array, width: int, name: str | None = None) -> jax.Array:
        return nn.Dense(width, dtype=self.precision, name=name)(x)

    @nn.nowrap
    def activate(self, x: jax.Array) -> jax.Array:
        return ACTIVATIONS[self.architecture.activation](x)

    @nn.nowrap
    def apply_hidden_layers(self, x: jax.Array) -> jax.Array:
        for width in self.architecture.hidden:
            x = self.activate(self.apply_dense(x, width))
        return x

    @nn.nowrap
    def compute_heads(self, states: State) -> dict[str, jax.Array]:
        shared = self.compute_trunk(states)
        outputs: dict[str, jax.Array] = {}
        for head in self.architecture.heads:
            x = shared
            if self.architecture.head_width:
                x = self.activate(
                    self.apply_dense(x, self.architecture.head_width, f"{head}_hidden")
                )
            width = 1 if head == "value" else self.puzzle.num_moves
            # float32: bfloat16 would round a distance near 20 to an eighth of a move.
            outputs[head] = nn.Dense(width, precision="highest", name=head)(x)
        return outputs


class MLP(BaselineNetwork):
    @nn.nowrap
    def compute_trunk(self, states: State) -> jax.Array:
        return self.apply_hidden_layers(encode(states, self.architecture.encoding))


class ResidualNetwork(BaselineNetwork):
    """DeepCubeA's shape, with layer norm for batch norm so that no state depends on its batch."""

    @nn.nowrap
    def compute_trunk(self, states: State) -> jax.Array:
        x = self.apply_hidden_layers(encode(states, self.architecture.encoding))
        for _ in range(self.architecture.blocks):
            inner = self.activate(self.apply_dense(nn.LayerNorm()(x), x.shape[-1]))
            x = self.activate(x + self.apply_dense(inner, x.shape[-1]))
        return x


class GridConvolution(BaselineNetwork):
    @nn.nowrap
    def compute_trunk(self, states: State) -> jax.Array:
        x = encode_grid(states, self.architecture.encoding)
        for _ in range(1 + self.architecture.blocks):
            x = self.activate(
                nn.Conv(self.architecture.channels, (3, 3, 3), dtype=self.precision)(x)
            )
        return self.apply_hidden_layers(x.reshape(len(states), -1))


class Transformer(BaselineNetwork):
    """One token per position. Its embedding is of the feature, which includes the position."""

    @nn.nowrap
    def compute_trunk(self, states: State) -> jax.Array:
        width, heads = self.architecture.channels, self.architecture.attention_heads
        x = nn.Embed(len(build_features(self.puzzle).triples), width)(get_active_features(states))
        for _ in range(self.architecture.blocks):
            x += nn.MultiHeadDotProductAttention(heads, dtype=self.precision)(nn.RMSNorm()(x))
            x += self.apply_dense(
                self.activate(self.apply_dense(nn.RMSNorm()(x), 4 * width)), width
            )
        return nn.RMSNorm()(x).mean(axis=1)

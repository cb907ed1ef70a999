"""Train with your own target, a median regression on walk length, and an optax optimizer."""

import tempfile
from collections.abc import Callable

import jax
import optax

import cubejax as cj


class MedianDepth(cj.Target):
    """The examples are the default random walks. Override `sample` for others."""

    heads = ("value",)

    def label(self, examples: cj.Examples, frozen: Callable[..., cj.Prediction]) -> jax.Array:
        return examples.depth

    def compute_loss(self, prediction: cj.Prediction, labels: jax.Array) -> dict[str, jax.Array]:
        error = prediction.distance - labels
        return {"loss": abs(error), "bias": error}  # Every entry is recorded in metrics.jsonl.


def create_optimizer(learning_rate: float) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(1.0), optax.lion(learning_rate))


with tempfile.TemporaryDirectory() as directory:
    model = cj.train(
        directory,
        target=MedianDepth(),
        optimizer=create_optimizer,
        learning_rate=0.003,
        network="mlp",
        hidden=[32],
        value_offset=2,
        steps=300,
        batch_size=64,
        walk_length=4,
    )

walk = cj.generate_walk(model.puzzle, 0, 200, 4)
mean_error = abs(model.predict(walk.states).distance - walk.depth).mean()
print(f"Mean error: {mean_error:.2f} moves")
assert mean_error < 0.6  # The best constant has an error of 1.

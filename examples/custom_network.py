"""Train your own Flax network on the 2x2x2, save it, load it and solve with it."""

import tempfile
from pathlib import Path

import flax.linen as nn

import cubejax as cj


class GatedNetwork(nn.Module):
    """From a flat batch of states to a `Prediction`. An NNX module works in the same way."""

    width: int

    @nn.compact
    def __call__(self, states: cj.State) -> cj.Prediction:
        x = nn.glu(nn.Dense(2 * self.width)(cj.encode(states, "stickers")))
        logits = nn.Dense(states.puzzle.num_moves)(x)
        return cj.Prediction(distance=nn.Dense(1)(x)[:, 0], log_policy=nn.log_softmax(logits))


puzzle, network = cj.cube(2), GatedNetwork(width=64)
with tempfile.TemporaryDirectory() as directory:
    model = cj.train(
        Path(directory, "run"),
        puzzle=puzzle,
        network=network,
        optimizer="adam",
        learning_rate=0.02,
        steps=300,
        batch_size=64,
        walk_length=4,
        bellman_share=0,
    )
    cj.export_model(model, Path(directory, "model"))
    # A checkpoint holds no code, so loading takes the module again.
    solver = cj.Solver.load(Path(directory, "model"), network=network)

states = cj.generate_walk(puzzle, 0, 20, 3, exact=True).states
results = solver.solve(states, search="greedy", budget=5, table=False)
solved_count = sum(result.solved for result in results)
print(f"Solved {solved_count} of 20 three-move scrambles greedily")
assert solved_count >= 15

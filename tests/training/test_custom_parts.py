"""A user's network, target and optimizer. The examples cover learning with a linen module."""

import re
import shutil

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pytest
from flax import nnx

import cubejax as cj
from cubejax.devices import Backend
from cubejax.training.config import TrainRequest
from cubejax.training.metrics import read_metrics
from cubejax.training.sizing import build_trainer, resolve_defaults
from cubejax.training.step import CustomParts
from tests.training.helpers import assert_identical

CUBE = cj.cube(3)


class NnxNetwork(nnx.Module):
    def __init__(self, width=16, create_layer=None):
        rngs = nnx.Rngs(0)
        self.layers = nnx.List(
            [nnx.Linear(480, width, rngs=rngs), nnx.Linear(width, 13, rngs=rngs)]
        )
        self.offset = jnp.float32(1)  # Not a variable, so not stored.
        self.extra_layer = create_layer and create_layer(rngs)

    def __call__(self, states):
        x = self.layers[1](nnx.relu(self.layers[0](cj.encode(states))))
        return cj.Prediction(x[:, 0] + self.offset, nnx.log_softmax(x[:, 1:]))


class LinenNetwork(nn.Module):
    read_out: object = lambda x: cj.Prediction(x[:, 0], x)

    @nn.compact
    def __call__(self, states):
        return self.read_out(nn.Dense(12)(cj.encode(states)))


class OneMovePolicy(cj.Target):
    """Its own examples, with the default loss. It is not hashable."""

    heads = ("policy",)
    __hash__ = None

    def sample(self, walks, key, progress):
        moves = jax.random.randint(key, (walks.batch_size,), 0, 12)
        back = jnp.asarray(CUBE.inverse_moves, jnp.int32)[moves]
        return cj.Examples(cj.apply_move(CUBE.solved, moves), jnp.ones_like(moves), back[:, None])

    def label(self, examples, frozen):
        return cj.Labels(moves=examples.back)


def create_optimizer(learning_rate):
    return optax.chain(optax.add_noise(1e-6, 0.5, 0), optax.adamw(learning_rate))


def train_custom(directory, **overrides):
    parts = {"network": NnxNetwork(), "target": OneMovePolicy(), "optimizer": create_optimizer}
    settings = {"steps": 40, "batch_size": 16, "learning_rate": 0.05, "warmup_steps": 0}
    return cj.train(directory, **parts | settings | overrides)


@pytest.fixture(scope="module")
def custom_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("custom")
    train_custom(directory, saving=cj.Saving(steps=20))
    return directory


def test_custom_parts_train_export_load_and_solve(custom_run, command, tmp_path):
    assert command("export", custom_run, tmp_path / "model")[0] == 0
    solver = cj.Solver.load(tmp_path / "model", network=NnxNetwork())
    prediction = solver.model.predict(cj.children(CUBE.solved))
    assert prediction.log_policy.argmax(1).tolist() == CUBE.inverse_moves.tolist()
    assert prediction.distance is None  # The target does not train it.
    assert solver.solve(cj.read_cube("R").state, search="greedy", table=False).solution == "R'"
    assert read_metrics(custom_run)[-1]["cross_entropy"] < 0.1


def test_custom_parts_resume_exactly(custom_run, tmp_path):
    run = shutil.copytree(custom_run, tmp_path / "run")
    shutil.rmtree(run / "steps/000000040")
    train_custom(run)
    assert_identical(run, custom_run)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"network": None}, "custom network: resume it with"),
        ({"network": NnxNetwork(8)}, "layers/0/bias has shape (16,); expected (8,)"),
        ({"optimizer": optax.sgd}, "does not fit this optimizer"),
        ({"optimizer": "sgd"}, "optimizer ('custom' there, 'sgd' here)"),
    ],
)
def test_resuming_with_other_parts_is_refused(custom_run, overrides, expected):
    with pytest.raises(cj.CheckpointError, match=re.escape(expected)):
        train_custom(custom_run, **overrides)


def test_loading_needs_a_module_that_fits(custom_run, finished):
    for path, network, expected in [
        (custom_run, None, "load_model(path, network=module)"),
        (custom_run, NnxNetwork(8), "layers/0/bias has shape (16,); expected (8,)"),
        (custom_run, LinenNetwork(), "Dense_0/bias is missing; expected (12,)"),
        (finished, LinenNetwork(), "built-in mlp network"),
    ]:
        with pytest.raises(cj.CheckpointError, match=re.escape(expected)):
            cj.load_model(path, network=network)


def create_target(**attributes):
    defaults = {"heads": ("value",), "label": lambda _, examples, frozen: cj.Labels(examples.depth)}
    return type("InvalidTarget", (cj.Target,), defaults | attributes)()


def trace_step(**parts):
    """Raises what `train` would raise, with no compilation."""
    custom, backend = CustomParts(**{"network": LinenNetwork()} | parts), Backend.from_devices()
    config = resolve_defaults(TrainRequest(batch_size=8), CUBE, backend, None, custom)
    trainer = build_trainer(config, CUBE, backend, custom)

    def run_step():
        state = trainer.create_state()
        _, batch = trainer.make_batch(0, None, state, trainer.sample(0, jnp.zeros(1)), 0)
        return trainer.update(state, batch, 0.0, 0.0)

    return jax.eval_shape(run_step)


def test_muon_accepts_a_kernel_at_the_top_level():
    class KernelNetwork(nn.Module):
        @nn.compact
        def __call__(self, states):
            x = cj.encode(states) @ self.param("kernel", nn.initializers.zeros, (480, 12))
            return cj.Prediction(x[:, 0], x)

    state, _ = trace_step(network=KernelNetwork())
    assert state.optimizer[0].inner_states["muon"].inner_state[0].mu["kernel"].shape == (480, 12)


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (LinenNetwork(lambda x: cj.Prediction(x[:, :1], x)), "has shape (8, 1); expected (8,)"),
        (LinenNetwork(lambda x: cj.Prediction(x[:, 0])), "has no log_policy"),
        (LinenNetwork(lambda x: (x[:, 0], x)), "Prediction, not tuple"),
        (LinenNetwork(lambda x: nn.BatchNorm(use_running_average=False)(x)), "uses batch_stats"),
        (LinenNetwork(lambda x: nn.Dropout(0.5, deterministic=False)(x)), "uses random numbers"),
        (NnxNetwork(4, lambda rngs: nnx.BatchNorm(4, rngs=rngs)), "uses extra_layer/mean"),
        (NnxNetwork(4, lambda rngs: nnx.Dropout(0.5, rngs=rngs)), "uses extra_layer/rngs"),
        (LinenNetwork, "an instance of a linen or NNX module"),
    ],
)
def test_an_invalid_network_is_refused(network, expected):
    with pytest.raises(cj.CubejaxError, match=re.escape(expected)):
        trace_step(network=network)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"heads": "value"}, "heads must be among"),
        ({"heads": ("value", "policy")}, "Labels.moves is None; expected shape (8, {1, 2})"),
        ({"sample": lambda _, walks, *x: walks.sample(*x)}, "must return Examples, not Walk"),
        ({"sample": lambda *_: cj.Examples(CUBE.solved, jnp.ones(3))}, "(3,); expected (8,)"),
        ({"label": lambda _, x, f: cj.Labels(x.depth[:, None])}, "(8, 1); expected (8,)"),
        ({"label": lambda _, x, f: {"cost": x.depth[:3]}}, "cost has shape (3,); expected (8,)"),
        ({"label": lambda _, x, f: x.depth}, "needs a compute_loss"),
        ({"compute_loss": lambda _, x, labels: x.distance}, 'the key "loss"'),
        ({"compute_loss": lambda _, x, y: {"loss": x.distance.sum()}}, "(); expected (8,)"),
    ],
)
def test_an_invalid_target_is_refused(attributes, expected):
    with pytest.raises(cj.CubejaxError, match=re.escape(expected)):
        trace_step(target=create_target(**attributes))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"optimizer": optax.adam(0.1)}, "a function from a learning rate"),
        ({"target": OneMovePolicy}, "a Target instance"),
        ({"optimizer": optax.adam, "weight_decay": 0.1}, "`weight_decay` applies only to"),
        ({"target": cj.WalkTarget(), "bellman_share": 0}, "`bellman_share` applies only to"),
        ({"network": LinenNetwork(), "channels": 8}, "`channels` applies only to"),
    ],
)
def test_invalid_arguments_are_refused_before_any_file_is_written(tmp_path, arguments, expected):
    with pytest.raises(cj.CubejaxError, match=expected):
        cj.train(tmp_path, **arguments)
    assert not list(tmp_path.iterdir())

"""Labels and losses against small cases with known results."""

from dataclasses import replace
from functools import partial
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubejax as cj
from cubejax.models.prediction import Prediction
from cubejax.puzzles.state import stack_states
from cubejax.training.config import TargetName
from cubejax.training.examples import Examples, replay_examples
from cubejax.training.optimizer import compute_learning_rate
from cubejax.training.step import compute_depth_weights
from cubejax.training.targets import TARGETS, find_first_visits
from tests.training.helpers import create_trainer

CUBE = cj.cube(3)
MOVE = {name: index for index, name in enumerate(CUBE.move_names)}
STATES = stack_states([cj.read_cube(text).state for text in ("", "R", "R U", "R U F")])
EXAMPLES = Examples(
    STATES,
    depth=jnp.arange(4),
    back=jnp.array([[MOVE[m], MOVE["R"]] for m in ("R'", "R'", "U'", "F'")]),
    forward=jnp.full(4, MOVE["L"]),
)


def predict_frozen(states):
    """The distance is 7 if solved, 2 after R, and else 9. The policy ranks L, then U'."""
    is_r = (states.perm == STATES.perm[1]).all(-1)
    logits = jnp.zeros(12).at[MOVE["L"]].set(2).at[MOVE["U'"]].set(1)
    distance = jnp.where(cj.is_solved(states), 7.0, jnp.where(is_r, 2.0, 9.0))
    return Prediction(distance, jnp.tile(logits, (len(states), 1)))


def compute_labels(progress=0.0, **settings):
    trainer = create_trainer(**settings)
    _, target = trainer.target.phases[trainer.get_phase(progress)]
    return jax.jit(lambda: target.label(EXAMPLES, predict_frozen))()


def sample_examples(progress=0.0, **settings):
    return jax.jit(create_trainer(**settings).sample_examples)(jax.random.key(0), progress)


def test_every_target_name_is_registered():
    assert tuple(TARGETS) == get_args(TargetName)


@pytest.mark.parametrize("target", ["value-iteration", "zero-goal"])
def test_anchored_targets_count_solved_as_zero(target):
    labels = compute_labels(target=target)
    assert labels.distance.tolist() == [0, 1 + 0, 1 + 2, 1 + 9]
    assert labels.moves[1:3, 0].tolist() == [MOVE["R'"], MOVE["U'"]]


def test_the_paper_target_uses_the_predicted_distance_of_solved():
    assert compute_labels(target="paper").distance.tolist() == [2 + 1, 7 - 1, 2 + 1, 9 + 1]


def test_walk_labels_switch_to_backups_over_the_most_probable_children():
    assert compute_labels(0.7, bellman_share=0.25).distance.tolist() == [0, 1, 2, 3]
    assert compute_labels(0.8, bellman_share=0.25, bellman_children=1).distance.tolist() == [
        0,
        10,
        10,
        10,
    ]
    assert compute_labels(0.8, bellman_share=0.25, bellman_children=2).distance.tolist() == [
        0,
        10,
        3,
        10,
    ]


def test_both_back_labels_undo_a_move_of_the_walk():
    examples = sample_examples(batch_size=200, walk_length=2, walk_rule="no-cancel")
    for side, states in enumerate((examples.states, cj.inverse(examples.states))):
        successors = cj.apply_move(states, examples.back[:, side])
        is_one_move_away = cj.is_solved(cj.children(successors)).any(1)
        assert np.where(examples.depth == 1, cj.is_solved(successors), is_one_move_away).all()


def test_monte_carlo_labels_are_first_visits():
    texts = ("R U U'", "R R'", "R U F", "U R R R R", "U D U' D' F")
    moves = np.array(
        [np.pad(m := CUBE.parse(t), (0, 5 - len(m)), constant_values=cj.NO_MOVE) for t in texts]
    )
    walk = replace(cj.generate_walk(CUBE, 0, 5, 5), moves=jnp.asarray(moves))
    assert find_first_visits(walk).tolist() == [1, 0, 3, 1, 5]


def test_the_pivot_loss_masks_all_but_two_outputs():
    labels = compute_labels(target="q-pivot")
    assert labels[1][3].tolist() == [2, 4]
    q = np.full((4, 12), 50.0)
    q[3, [MOVE["F'"], MOVE["L"], 0]] = 4, 8, -9
    metrics = jax.jit(cj.QPivotTarget(value_scale=2).compute_loss)(Prediction(q=q), labels)
    assert metrics["loss"][3] == (1**2 + 2**2) / 2
    assert (metrics["back_below_forward"][3], metrics["back_is_least"][3]) == (True, False)


def test_the_value_and_policy_loss_uses_the_settings():
    target = create_trainer(value_weight=3, value_scale=2, entropy_weight=0.25).target
    prediction = Prediction(np.array([5.0]), np.log([[0.5, 0.25, 0.25]]))
    metrics = jax.jit(target.compute_loss)(prediction, cj.Labels(np.ones(1), np.array([[1]])))
    assert metrics["loss"][0] == pytest.approx(3 * 2**2 + np.log(4) - 0.25 * 1.5 * np.log(2))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("none", [1, 1, 1]), ("fixed", [1 / 16] * 3), ("fading", [1 / 16, 1 / 8, 1])],
)
def test_depth_weights_by_progress(kind, expected):
    weights = [compute_depth_weights(kind, np.array([0, 16]), p) for p in (0, 0.25, 1)]
    np.testing.assert_allclose(weights, np.transpose([[1, 1, 1], expected]), rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "progress", "depths"),
    [
        ({"depths": "curriculum"}, 0.0, range(1, 3)),
        ({"depths": "curriculum"}, 1.0, range(1, 11)),
        ({"depths": "uniform", "target": "q-pivot"}, 0.0, range(2, 10)),
    ],
)
def test_depths(settings, progress, depths):
    examples = sample_examples(progress, batch_size=300, walk_length=10, **settings)
    assert set(examples.depth.tolist()) == set(depths)


def test_the_replay_buffer_draws_only_from_recent_batches():
    buffer = jax.tree.map(
        lambda x: jnp.concatenate([x, x]), replace(EXAMPLES, depth=jnp.full(4, -1))
    )
    for step in range(4):
        fresh = replace(EXAMPLES, depth=jnp.full(4, step))
        buffer, drawn = jax.jit(replay_examples)(
            buffer, fresh, jnp.int32(step), jax.random.key(step)
        )
        assert set(drawn.depth.tolist()) <= {max(step - 1, 0), step}
    assert buffer.depth.tolist() == [2] * 4 + [3] * 4


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("linear", [1.6, 0.4]),
        ("cosine", [1.2 + 0.8 * 0.5**0.5, 0.4]),
        ("exponential", [2 * 0.95**2, 2 * 0.95**10]),
        ("constant", [2, 2]),
    ],
)
def test_schedules_in_warmup_at_a_quarter_and_at_the_end(schedule, expected):
    settings = {"schedule": schedule, "learning_rate": 2, "final_rate": 0.4, "warmup_steps": 10}
    compute_rates = jax.jit(partial(compute_learning_rate, create_trainer(**settings).config))
    rates = compute_rates(np.array([1, 2500, 10_000]), np.array([0, 0.25, 1]))
    assert rates.tolist() == pytest.approx([0.4, *expected], rel=1e-5)

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubejax as cj

CUBE = cj.cube(3)
ENVIRONMENT = cj.Environment(CUBE, max_steps=3, max_depth=4)


def test_an_episode_terminates_or_is_truncated_and_then_stays_unchanged():
    start = ENVIRONMENT.reset(0, np.zeros(3, int))
    assert start.terminated.all()
    states = cj.apply_moves(
        CUBE.solved, [CUBE.parse(text) for text in ("R U U'", "F F F", "F R U")]
    )
    start = cj.TimeStep(states, start.step_count, start.reward, start.truncated, start.truncated)
    actions = np.stack([CUBE.parse(text) for text in ("R' U U U", "R R R R", "U' R' F' F")], 1)

    def apply_step(time_step, action):
        return (ENVIRONMENT.step(time_step, action),) * 2

    _, history = jax.lax.scan(apply_step, start, actions)
    assert history.reward.T.tolist() == [[-1, 0, 0, 0], [-1, -1, -1, 0], [-1, -1, -1, 0]]
    assert history.terminated.T.tolist() == [[1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 1, 1]]
    assert history.truncated.T.tolist() == [[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]]
    assert history.step_count[-1].tolist() == [1, 3, 3]
    assert history.state[-1] == history.state[-2]


def test_reset_takes_a_traced_depth(solver):
    keys, depths = jax.random.split(jax.random.key(0), 6), jnp.array([0, 1, 2, 3, 4, 99])
    start = jax.jit(jax.vmap(ENVIRONMENT.reset))(keys, depths)
    assert [result.qtm for result in solver.solve(start.state)] == [0, 1, 2, 3, 4, 4]
    assert start.done.tolist() == [True] + [False] * 5
    assert start.state[4] == ENVIRONMENT.reset(keys[4]).state
    actions = jnp.arange(6)
    stepped = jax.vmap(ENVIRONMENT.step)(start, actions)
    assert stepped.state[1:] == cj.apply_move(start.state, actions)[1:]


def test_invalid_arguments_are_named():
    start = ENVIRONMENT.reset(0, np.ones(3, int))
    with pytest.raises(cj.InputError, match=r"`action` must have shape \(3,\), not \(3, 1\)"):
        ENVIRONMENT.step(start, np.zeros((3, 1), int))
    with pytest.raises(cj.InputError, match="move index 12 is out of range"):
        ENVIRONMENT.step(start, np.full(3, 12))
    for depth in (-1, 5, 1.5):
        with pytest.raises(cj.CubejaxError, match="`depth` must be an integer from 0 to 4"):
            ENVIRONMENT.reset(0, depth)
    with pytest.raises(cj.CubejaxError, match="`max_steps` must be"):
        cj.Environment(CUBE, max_steps=0)

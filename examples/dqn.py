"""Learn the 2x2x2 at depths 1 to 3 by deep Q-learning on the jitted environment."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import cubejax as cj

env = cj.Environment(cj.cube(2), max_steps=3, max_depth=3)
layers = [cj.encode, nn.Dense(128), nn.LayerNorm(), nn.relu, nn.Dense(env.puzzle.num_moves)]
network = nn.Sequential(layers)
optimizer = optax.adam(optax.linear_schedule(6e-3, 0, 1500))


def compute_loss(params, key):
    reset_key, depth_key, action_key = jax.random.split(key, 3)
    before = env.reset(reset_key, jax.random.randint(depth_key, (128,), 1, env.max_depth + 1))
    q_values = network.apply(params, before.state)
    action = jax.random.categorical(action_key, q_values)  # Boltzmann exploration.
    after = env.step(before, action)
    target = after.reward + ~after.terminated * network.apply(params, after.state).max(-1)
    return optax.l2_loss(q_values[jnp.arange(128), action], jax.lax.stop_gradient(target)).mean()


def update_params(carry, key):
    params, opt_state = carry
    updates, opt_state = optimizer.update(jax.grad(compute_loss)(params, key), opt_state)
    return (optax.apply_updates(params, updates), opt_state), None


@jax.jit
def measure_solve_rate(params):
    def act_greedily(_, time_step):
        return env.step(time_step, network.apply(params, time_step.state).argmax(-1))

    start = env.reset(1, jnp.full(500, env.max_depth))
    return jax.lax.fori_loop(0, env.max_steps, act_greedily, start).terminated.mean()


initial_params = jax.jit(network.init)(jax.random.key(0), env.puzzle.solved)
keys = jax.random.split(jax.random.key(2), 1500)
(params, _), _ = jax.lax.scan(update_params, (initial_params, optimizer.init(initial_params)), keys)
initial_rate, rate = measure_solve_rate(initial_params), measure_solve_rate(params)
print(f"Solved at depth 3: {initial_rate:.0%} before training, {rate:.0%} after")
assert initial_rate < 0.3 < 0.9 < rate

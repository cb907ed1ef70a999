"""A puzzle as a reinforcement-learning environment of pure functions."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from cubejax.puzzles.moves import apply_move, is_solved
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.sampling import Seed, convert_depths, convert_to_key, validate_size
from cubejax.puzzles.state import State, validate_shape
from cubejax.puzzles.walks import WalkRule, walk_to_depths


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TimeStep:
    """One episode, or a batch of them. Every field has the same batch shape."""

    state: State
    step_count: jax.Array
    """int32: the moves made in this episode."""
    reward: jax.Array
    """float32: -1 if the last step made a move, otherwise 0."""
    terminated: jax.Array
    """Whether `state` is solved."""
    truncated: jax.Array
    """Whether `step_count` has reached `max_steps` and `state` is not solved."""

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated


@dataclass(frozen=True)
class Environment:
    """The static settings of `reset` and `step`, which compose with jit, vmap and scan."""

    puzzle: Puzzle
    max_steps: int = 50
    """The number of moves after which an episode is truncated."""
    max_depth: int = 30
    """The longest scramble. The cost of `reset` is proportional to it."""

    def __post_init__(self) -> None:
        validate_size("max_steps", self.max_steps, 1)
        validate_size("max_depth", self.max_depth, 1)

    def reset(self, key: Seed, depth: ArrayLike | None = None) -> TimeStep:
        """Start an episode for each element of `depth`, from a scramble of that many moves.

        `depth` defaults to `max_depth`. If it is traced, it is clipped to 0..max_depth.
        """
        depth = self.max_depth if depth is None else depth
        return _reset(self, convert_to_key(key), convert_depths("depth", depth, 0, self.max_depth))

    def step(self, time_step: TimeStep, action: ArrayLike) -> TimeStep:
        """Apply one move index to each episode. One that is `done` is unchanged, with reward 0."""
        validate_shape("action", action, time_step.state.shape)
        return _advance(self, time_step, apply_move(time_step.state, action))


@partial(jax.jit, static_argnums=0)
def _reset(environment: Environment, key: jax.Array, depth: jax.Array) -> TimeStep:
    rule = WalkRule(no_undo=True, no_cancel=True)
    walk = walk_to_depths(environment.puzzle, key, depth.ravel(), environment.max_depth, rule)
    state = walk.states.reshape(*depth.shape)
    zeros = jnp.zeros(depth.shape, jnp.int32)
    return TimeStep(state, zeros, zeros.astype(jnp.float32), is_solved(state), zeros.astype(bool))


@partial(jax.jit, static_argnums=0)
def _advance(environment: Environment, previous: TimeStep, successor: State) -> TimeStep:
    is_active = ~previous.done
    state = jax.tree.map(partial(jnp.where, is_active[..., None]), successor, previous.state)
    step_count, terminated = previous.step_count + is_active.astype(jnp.int32), is_solved(state)
    truncated = ~terminated & (step_count >= environment.max_steps)
    reward = jnp.where(is_active, jnp.float32(-1), jnp.float32(0))
    return TimeStep(state, step_count, reward, terminated, truncated)

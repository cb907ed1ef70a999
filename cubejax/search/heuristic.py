"""Converts any `Prediction` into the scores of actions, which are all that a search reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp

from cubejax.errors import CubejaxError
from cubejax.puzzles.moves import broadcast_state, children, is_solved
from cubejax.puzzles.puzzle import Puzzle
from cubejax.puzzles.state import State
from cubejax.search.chunks import map_active
lazy from cubejax.models.base import EXPANDED, Network
lazy from cubejax.models.prediction import Prediction, validate_prediction

type _LazyNetwork = Network  # `dataclass` and `jax.jit` evaluate annotations, but not an alias.
type PredictFunction = Callable[[Any, State], Prediction]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ActionScores:
    """For N states with A actions, of which the first M are the puzzle's moves."""

    distance: jax.Array
    """[N] the distance of the state itself."""
    remaining: jax.Array
    """[N, A] the distance after the action. With a policy and a distance, the state's minus 1."""
    negative_log_prob: jax.Array
    """[N, A] under the policy; 0 without one."""

    @property
    def cost(self) -> jax.Array:
        """[N, A] lower for a better action."""
        return self.remaining + self.negative_log_prob


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Heuristic:
    """A prediction function with its parameters. A pytree, whose leaves are those of `params`."""

    params: Any
    predict: PredictFunction = field(metadata={"static": True})
    puzzle: Puzzle = field(metadata={"static": True})
    side_count: int = field(metadata={"static": True})
    has_policy: bool = field(metadata={"static": True})
    scores_moves: bool = field(metadata={"static": True})
    """False if it predicts only the distance, so that each child has to be evaluated."""
    chunk_size: int = field(metadata={"static": True})

    @classmethod
    def from_function(
        cls, puzzle: Puzzle, predict: PredictFunction, params: Any, chunk_size: int
    ) -> Self:
        """Infer the heads from the shapes of `predict(params, states)`, and validate them."""
        batch_size = puzzle.num_moves + 1  # Distinct, so that a transposed head is detected.

        def predict_batch(params: Any) -> Prediction:
            states = broadcast_state(puzzle.solved, (batch_size,))
            return validate_prediction(predict(params, states), batch_size, puzzle.num_moves)

        heads = jax.eval_shape(predict_batch, params)
        if heads.side_count == 2 and not puzzle.has_inverse:
            raise CubejaxError(f"a state of {puzzle.name} has no inverse: omit the inverse heads")
        has_policy = heads.log_policy is not None
        inverse_heads = [heads.inverse_log_policy] * has_policy + [heads.inverse_q] * _uses_q(heads)
        side_count = 2 if inverse_heads and all(x is not None for x in inverse_heads) else 1
        return cls(params, predict, puzzle, side_count, has_policy, bool(inverse_heads), chunk_size)

    @classmethod
    def from_network(cls, network: Network, params: Any, chunk_size: int) -> Self:
        variables = _prepare_variables(network, params)
        return cls.from_function(network.puzzle, _NetworkPredict(network), variables, chunk_size)

    @property
    def action_count(self) -> int:
        return self.side_count * self.puzzle.num_moves

    @property
    def evaluations_per_state(self) -> int:
        return 1 if self.scores_moves else self.puzzle.num_moves

    def score_actions(self, states: State, active_mask: jax.Array) -> ActionScores:
        """Score a batch [N]. Rows outside `active_mask` [N] are not evaluated, and get zeros."""
        chunk_size = self.chunk_size if self.scores_moves else self.chunk_size // 4
        return map_active(_score_chunk, self, states, active_mask, chunk_size)


@dataclass(frozen=True)
class _NetworkPredict:
    """Equal for equal networks, so that models of one architecture share compiled searches."""

    network: _LazyNetwork

    def __call__(self, variables: Any, states: State) -> Prediction:
        return self.network.predict(variables, states)


@partial(jax.jit, static_argnums=0)
def _prepare_variables(network: _LazyNetwork, params: Any) -> Any:
    # Derived weights only enter products, and a search needs no gradient: round them once.
    variables = network.prepare(params)
    rounded = jax.tree.map(lambda x: x.astype(network.precision), variables.get(EXPANDED, {}))
    return variables | {EXPANDED: rounded}


def _uses_q(heads: Prediction) -> bool:
    """A policy with a distance takes precedence over `q`."""
    return heads.q is not None and (heads.log_policy is None or heads.distance is None)


def _score_chunk(heuristic: Heuristic, states: State) -> ActionScores:
    def predict(states: State) -> Prediction:
        heads = heuristic.predict(heuristic.params, states)
        return jax.tree.map(lambda head: jnp.asarray(head, jnp.float32), heads)

    if not heuristic.scores_moves:
        successors = children(states)
        distances = predict(successors.reshape(-1)).distance.reshape(successors.shape)
        remaining = jnp.where(is_solved(successors), 0, distances)
        return ActionScores(1 + remaining.min(1), remaining, jnp.zeros_like(remaining))
    heads, shape = predict(states), (len(states), heuristic.action_count)
    log_policy = heads.action_log_policy if heuristic.has_policy else jnp.zeros(shape)
    if _uses_q(heads):
        remaining = heads.action_q[:, : shape[1]]
        distance = 1 + remaining.min(1)
    else:
        distance = jnp.ones(len(states)) if heads.distance is None else heads.distance
        remaining = jnp.broadcast_to(distance[:, None] - 1, shape)
    return ActionScores(distance, remaining, -log_policy[:, : shape[1]])

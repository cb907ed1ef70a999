"""How a beam ranks the children of its entries, before the network has evaluated any of them.

The weights were tuned on generated 3x3x3 cubes, for the share of known paths that stay in a beam.
"""

import jax
import jax.numpy as jnp
import numpy as np

from cubejax.puzzles.moves import NO_MOVE
from cubejax.puzzles.puzzle import Puzzle
from cubejax.search.heuristic import ActionScores

_PATH_DECAY = 0.35
_DISTANCE_WEIGHT = 0.55
_UNDO_WEIGHT = 0.18
_SIDE_CHANGE_PENALTY = 0.8
_MIN_UNDO_LOG_PROB = -100.0  # Finite, because it is added to costs that may be infinite.


def rank_children(
    puzzle: Puzzle,
    scores: ActionScores,
    path_penalty: jax.Array,
    last_action: jax.Array,
    *,
    has_policy: bool,
) -> tuple[jax.Array, jax.Array]:
    """[N, A] each child's score, higher for better; and its `path_penalty`.

    Args:
        path_penalty: [N] the negative log-probabilities along each path, summed with decay.
        last_action: [N] the action that led to each entry; NO_MOVE for the start.
    """
    path_penalty = _PATH_DECAY * path_penalty[:, None] + scores.negative_log_prob
    cost = path_penalty + _DISTANCE_WEIGHT * scores.remaining
    if not has_policy:
        return -cost, path_penalty
    side, move = jnp.divmod(last_action[:, None], puzzle.num_moves)
    actions = np.arange(cost.shape[1])[None]
    is_undo = actions == side * puzzle.num_moves + jnp.asarray(puzzle.inverse_moves)[move]
    # A low probability of undoing the last move is evidence that the move was right.
    undo_log_prob = -jnp.where(is_undo, scores.negative_log_prob, 0).sum(1, keepdims=True)
    cost += _UNDO_WEIGHT * jnp.maximum(undo_log_prob, _MIN_UNDO_LOG_PROB)
    # Paths that change sides reach one solution in many orders, and displace other solutions.
    changes_side = (actions // puzzle.num_moves != side) & (last_action[:, None] != NO_MOVE)
    return -cost - _SIDE_CHANGE_PENALTY * changes_side, path_penalty

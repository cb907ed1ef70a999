"""The searches that have a name. Importing this module does not import JAX."""

from typing import Literal

lazy from cubejax.search.astar import AStar
lazy from cubejax.search.base import Search
lazy from cubejax.search.beam import Beam
lazy from cubejax.search.greedy import Greedy
lazy from cubejax.search.mcts import MCTS

SearchName = Literal["beam", "astar", "mcts", "greedy"]


def get_search_classes() -> dict[str, type[Search]]:
    return {"beam": Beam, "astar": AStar, "mcts": MCTS, "greedy": Greedy}

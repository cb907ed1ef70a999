import jax
import pytest

import cubejax as cj
from cubejax.search.goal_table import build_goal_table


@pytest.fixture(scope="package")
def table(cached_goal_table):
    return jax.device_put(cj.load_goal_table(cj.cube(3)))


@pytest.fixture(scope="package")
def subgroup_table():
    """The 3x3x3 under R and U, to distance 9. It uses no symmetries, so it compiles quickly."""
    return jax.device_put(build_goal_table(cj.cube(3, moves="R U"), 10_000, 0))


@pytest.fixture(scope="package")
def small_table():
    """All the 29,160 states of the 2x2x2 under R and U."""
    return jax.device_put(build_goal_table(cj.cube(2, moves="R U")))

import pytest

import cubejax as cj
from cubejax.solving.options import resolve_options

PRESET = {"search": "astar", "weight": 0.6, "table": False}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, cj.AStar(weight=0.6)),
        ({"budget": 9, "weight": None}, cj.AStar(weight=0.6, budget=9)),
        ({"width": 8}, cj.Beam(8)),
        ({"exploration": 0}, cj.MCTS(exploration=0)),
        ({"search": "greedy"}, cj.Greedy()),
        ({"search": cj.AStar()}, cj.AStar()),
        ({"search": cj.Beam(4096, max_depth=9), "width": 8}, cj.Beam(8, max_depth=9)),
    ],
)
def test_options_override_the_preset(options, expected):
    settings = resolve_options(options, PRESET)
    assert (settings.search, settings.table) == (expected, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "beam", "weight": 1}, '`weight` does not apply to `search="beam"`'),
        ({"search": cj.Greedy(), "seconds": 1}, "`seconds` does not apply to Greedy"),
        ({"search": cj.Beam}, "`search` must be one of beam, astar, mcts, greedy or a Search"),
        ({"search": "greedy", "budget": 10**5}, "`budget` is over the limit"),
        ({"width": 0}, "`width` must be a positive integer"),
        ({"width": 1.5}, "`width` must be a positive integer"),
        ({"weight": -1}, "`weight` must be"),
        ({"seconds": float("nan")}, "`seconds` must be"),
        ({"seconds": 0}, "`seconds` must be"),
        ({"solutions": 1000}, "`solutions` is over the limit"),
    ],
)
def test_an_invalid_option_is_named(options, message):
    with pytest.raises(cj.CubejaxError, match=message):
        resolve_options(options, {})


def test_an_unknown_option_is_a_type_error():
    with pytest.raises(TypeError, match="widht"):
        resolve_options({"widht": 1}, {})


@pytest.mark.parametrize("width", [1025, 3000, 2**18 + 1])
def test_beam_capacity_is_rounded_up_only_with_a_time_limit(width):
    beam = cj.Beam(width)
    assert width <= beam.row_count < 1.25 * width
    assert resolve_options({"seconds": 1}, {}).resize_beam(beam, width).row_count in (4**6, 4**10)

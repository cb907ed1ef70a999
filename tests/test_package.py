"""The public names: their imports, their types, and the graph of the modules behind them."""

import graphlib
import re

import grimp

import cubejax as cj
from tests.helpers import ROOT, launch_python, wait_for_exit

USER_SCRIPT = """
from typing import assert_type

import jax

import cubejax as cj

cube = cj.cube(3)
state = assert_type(cj.apply_moves(cube.solved, [[0, 1]]), cj.State)
assert_type(cj.is_solved(state), jax.Array)
assert_type(cj.read_cube("R U").state, cj.State)
assert_type(cj.generate_walk(cube, 0, 8, 5).states, cj.State)
environment = cj.Environment(cube)
assert_type(environment.step(environment.reset(0), 3), cj.TimeStep)
assert_type(cj.solve("R U"), cj.Result)
assert_type(cj.Solver.load().solve(["R U", "F"]), list[cj.Result])
cj.cube("3")  # error: arg-type
cj.apply_moves(cube, [0])  # error: arg-type
cj.generate_walk(cube, 0, 8, 5, lenght=3)  # error: call-arg
cj.sovle("R U")  # error: attr-defined
"""


def test_mypy_accepts_a_user_script_and_rejects_wrong_calls(tmp_path):
    (script := tmp_path / "user_script.py").write_text(USER_SCRIPT)
    # In the checkout, so that this reuses the cache of `mypy` on the source.
    _, output, _ = wait_for_exit(launch_python("-m", "mypy", script))
    expected = [
        (str(number), line.partition("# error: ")[2])
        for number, line in enumerate(USER_SCRIPT.splitlines(), 1)
        if "# error: " in line
    ]
    assert re.findall(r":(\d+): error: .*\[(.*)\]$", output, re.MULTILINE) == expected, output
    assert (ROOT / "cubejax/py.typed").exists()


def test_importing_starts_no_backend_and_changes_no_setting():
    program = """
import sys
import cubejax as cj
cj.cube(3).move_names
assert "jax" not in sys.modules
import jax
from jax._src import xla_bridge
before = dict(jax.config.values)
[getattr(cj, name) for name in cj.__all__], cj.cube(3).solved.facelets(), cj.read_cube("R U")
assert not xla_bridge.backends_are_initialized()
assert before == {name: jax.config.values[name] for name in before}
"""
    assert wait_for_exit(launch_python("-c", program))[::2] == (0, "")


def test_modules_form_no_import_cycle():
    """import-linter orders the packages. This also covers the modules within each."""
    graph = grimp.build_graph("cubejax", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "cubejax.puzzles.state" in imports["cubejax.puzzles.puzzle"]  # A lazy import.
    graphlib.TopologicalSorter(imports).prepare()


def test_the_api_reference_has_every_public_name():
    table_rows = re.findall(r"^\| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert set(cj.__all__) - set(re.findall(r"`(?:cj\.)?(\w+)", " ".join(table_rows))) == set()

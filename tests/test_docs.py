"""The notebook, the example scripts and the examples in the docs run as written."""

import ast
import re
import runpy

import nbformat
import pytest
from nbclient import NotebookClient

import cubejax as cj
from tests.helpers import ROOT

SHORT_EXAMPLES = ("custom_heuristic", "custom_network", "custom_target", "dqn", "jitted_search")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


pytestmark = pytest.mark.usefixtures("cached_goal_table")


def test_the_notebook_runs_and_draws():
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": str(ROOT)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/svg+xml" in output.get("data", {}) for output in outputs) == 3


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/api.md",
        "docs/extending.md",
        "docs/puzzles.md",
        "docs/cubers.md",
        "docs/robots.md",
    ],
)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_scripts(script, tmp_path, monkeypatch):
    """Each script asserts its own result."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("name", SHORT_EXAMPLES)
def test_an_example_is_short_and_uses_only_public_names(name):
    source = (ROOT / f"examples/{name}.py").read_text()
    assert len(source.splitlines()) < 50
    assert re.findall(r"^.*import\b.*cubejax.*|^.*from cubejax.*", source, re.MULTILINE) == [
        "import cubejax as cj"
    ]
    assert set(re.findall(r"\bcj\.(\w+)", source)) <= set(cj.__all__)
    assert not re.search(r"\._[a-z]", source)
    assert any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(source)))


def test_links_between_pages_resolve():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)

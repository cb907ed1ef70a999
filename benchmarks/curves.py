"""Draws docs/curves.png from the table of quarter-turn solvers in docs/benchmarks.md.

python benchmarks/curves.py
"""

from itertools import groupby, takewhile
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
OPTIMUM = 20.637


def read_table_rows() -> list[dict[str, str]]:
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    lines = takewhile(bool, page[page.index("| Solver and hardware |") :].splitlines())
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def main() -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, column in zip(panels, ("Evaluations a cube", "Seconds a cube"), strict=True):
        for name, rows in groupby(read_table_rows(), lambda row: row["Solver and hardware"]):
            points = [(float(r[column].replace(",", "")), float(r["Quarter turns"])) for r in rows]
            # A peer's points differ in network or search, so they make no curve.
            style = "o-" if name.startswith("cubejax") else "s"
            panel.plot(*zip(*points, strict=True), style, label=name)
        panel.axhline(OPTIMUM, color="black", linestyle=":", linewidth=1, label="Optimum")
        panel.set(xlabel=column, xscale="log")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Mean quarter turns")
    figure.legend(handles=panels[0].get_lines(), loc="outside right upper", fontsize=9)
    figure.savefig(DOCS / "curves.png", dpi=100)


if __name__ == "__main__":
    main()

"""Charts of evaluations and of runs. Needs the `plot` extra."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cubejax.errors import CubejaxError
from cubejax.storage.overwrite import PLOT_SIGNATURE, open_output
lazy from cubejax.evaluation.scores import Calibration

try:
    from matplotlib.figure import Figure
except ImportError:
    raise CubejaxError(
        'plots need matplotlib: pip install matplotlib, or the "plot" extra'
    ) from None

Row = Mapping[str, Any]
_MARKERS = "osD^v<>PX*"


def _create_panels(count: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.6 * count + 2.5, 4), layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for panel in axes:
        panel.grid(alpha=0.3)
    return figure, axes


def _save_figure(figure: Figure, names: Sequence[str], path: Path) -> None:
    legend = figure.legend(
        figure.axes[0].get_lines()[: len(names)], names, loc="outside right upper", fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A directory name is not a formula.
    # Rendered in memory, so that a failure leaves an earlier chart intact.
    content, image_format = io.BytesIO(), path.suffix[1:].lower() or "png"
    has_metadata = image_format in ("png", "svg", "pdf", "ps", "eps")
    metadata = {"Creator": PLOT_SIGNATURE.decode()} if has_metadata else None
    try:
        figure.savefig(content, format=image_format, dpi=100, metadata=metadata)
    except ValueError as error:
        raise CubejaxError(f"{path}: {error}") from None
    with open_output(path, PLOT_SIGNATURE, "wb") as file:
        file.write(content.getvalue())


def _get_column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row.get(name) for row in rows], float)


def plot_scores(rows: Sequence[Row], path: Path) -> None:
    """A sweep against depth; a test file's lengths against the work done."""
    is_sweep = rows[0]["depth"] is not None
    series: dict[str, list[Row]] = {}
    for row in rows:
        search = row["search"] if is_sweep else row["search"].split()[0]
        series.setdefault(f"{row['model']}, {search}", []).append(row)
    views = [("evaluations", "solved"), ("evaluations", "length"), ("seconds", "length")]
    if is_sweep:
        views = [("depth", y) for y in ("solved", "length", "evaluations")]
    titles = {
        "depth": "scramble depth",
        "solved": "share solved",
        "length": "mean length of those solved",
        "evaluations": "evaluations per cube",
        "seconds": "seconds per cube",
    }
    figure, axes = _create_panels(len(views))
    for panel, (x, y) in zip(axes, views, strict=True):
        for index, points in enumerate(series.values()):
            panel.plot(
                _get_column(points, x),
                _get_column(points, y),
                marker=_MARKERS[index % 10],
                markersize=4,
            )
        panel.set(xlabel=titles[x], ylabel=titles[y])
        if is_sweep:
            panel.locator_params("x", integer=True)
        elif _get_column(rows, x).min() > 0:
            panel.set_xscale("log")
        if y == "evaluations":
            panel.set_yscale("symlog")
    _save_figure(figure, list(series), path)


def plot_calibrations(calibrations: Mapping[str, Calibration], path: Path) -> None:
    figure, (distance, choice) = _create_panels(2)
    for calibration in calibrations.values():
        true = np.unique(calibration.true)
        predictions = [calibration.predicted[calibration.true == d] for d in true]
        distance.plot(true, [values.mean() for values in predictions], marker="o", markersize=4)
        distance.fill_between(
            true, *np.transpose([np.percentile(v, (10, 90)) for v in predictions]), alpha=0.15
        )
        choice.plot(
            true,
            [calibration.best_move[calibration.true == d].mean() for d in true],
            marker="o",
            markersize=4,
        )
    distance.axline((1, 1), slope=1, color="black", linestyle=":", linewidth=1)
    distance.set(xlabel="true distance", ylabel="predicted (mean, 10th to 90th percentile)")
    choice.set(xlabel="true distance", ylabel="share whose first choice is a best move")
    _save_figure(figure, list(calibrations), path)


def plot_runs(runs: Mapping[str, Sequence[Row]], path: Path) -> None:
    figure, (loss, solved, by_depth) = _create_panels(3)
    for records in runs.values():
        validated = [record for record in records if "solved" in record]
        loss.plot(_get_column(records, "seconds") / 60, _get_column(records, "loss"))
        solved.plot(
            _get_column(validated, "seconds") / 60, _get_column(validated, "validation"), marker="."
        )
        latest = validated[-1]["solved"] if validated else {}
        by_depth.plot(list(map(int, latest)), list(latest.values()), marker=".")
    loss.set(xlabel="minutes", ylabel="loss", yscale="log")
    solved.set(xlabel="minutes", ylabel="share solved greedily, over all depths", ylim=(0, 1))
    by_depth.set(xlabel="scramble depth", ylabel="share solved greedily, latest")
    _save_figure(figure, list(runs), path)

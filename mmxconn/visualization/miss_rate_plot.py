"""The field's figure: miss rate against false positives per image, on log-log axes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from mmxconn.atomic import atomic_write
from mmxconn.errors import InputError
from mmxconn.evaluation.curves import Curve
from mmxconn.evaluation.scoring import SubsetResult

MAX_CURVES = 20
_MAX_NAME_LENGTH = 48
_MISS_RATE_TICKS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.64, 0.8, 1)
_LINE_STYLES = ("-", "--", "-.", ":")

Results = Mapping[str, Sequence[SubsetResult]]


def plot_miss_rates(results: Results) -> Figure:
    """Draw a panel for each subset, and in it a curve for each detector and class."""
    by_subset = list(zip(*results.values(), strict=True))
    columns = math.ceil(math.sqrt(len(by_subset)))
    rows = math.ceil(len(by_subset) / columns)
    figure = Figure(figsize=(6 * columns, 4.6 * rows), layout="constrained")
    styles: dict[str, int] = {}
    for panel, subset_results in enumerate(by_subset, start=1):
        axes = figure.add_subplot(rows, columns, panel)
        _draw_subset(axes, dict(zip(results, subset_results, strict=True)), styles)
    return figure


def figure_format(path: Path) -> str:
    extension = path.suffix.lower().removeprefix(".")
    # PGF would hand the names in the legend to LaTeX.
    if extension == "pgf" or extension not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: a figure's name must end in a format, as .png, .pdf or .svg")
    return extension


def save_miss_rate_plot(results: Results, path: Path) -> None:
    figure_format(path)  # before the drawing, which takes a while
    _save(plot_miss_rates(results), path)


def save_mean_curves(
    curves: Mapping[str, np.ndarray], fppi: np.ndarray, *, title: str, path: Path
) -> None:
    """Under each label are several runs' miss rates at `fppi`. Draws their mean and their range."""
    figure = Figure(figsize=(7, 5.2), layout="constrained")
    axes = figure.add_subplot()
    bottom = min(0.18, 0.8 * max(1e-3, min(runs.min() for runs in curves.values())))
    for style, (label, runs) in enumerate(curves.items()):
        runs = np.maximum(runs, bottom)
        (line,) = axes.plot(fppi, runs.mean(axis=0), label=_shorten(label), **_line(style))
        extremes = runs.min(axis=0), runs.max(axis=0)
        axes.fill_between(fppi, *extremes, step="post", color=line.get_color(), alpha=0.08, lw=0)
    _label_axes(axes, (fppi[0], fppi[-1]), bottom, _shorten(title), None)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    extension = figure_format(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=extension, dpi=120)


def _draw_subset(axes: Axes, results: Mapping[str, SubsetResult], styles: dict[str, int]) -> None:
    """`styles` numbers the curves across panels, so that each keeps its colour."""
    first = next(iter(results.values()))
    entries = []
    for detector, result in results.items():
        for class_name, miss_rate in result.class_miss_rates().items():
            name = detector
            if len(result.curves) > 1:
                name = f"{detector}: {class_name}" if len(results) > 1 else class_name
            entries.append((miss_rate, name, result.curves[class_name]))
    entries.sort(key=lambda entry: entry[0])
    shown = entries[:MAX_CURVES]

    references = first.protocol.references
    left, right = references[0] / 10, references[-1] * 10
    lowest = min(max(curve.miss_rates.min(initial=1), 0.5 / curve.box_count) for *_, curve in shown)
    bottom = min(0.8 * lowest, 0.18)
    for miss_rate, name, curve in shown:
        style = styles.setdefault(name, len(styles))
        fppi, miss_rates = _corners(curve, until=references[-1])
        axes.plot(
            # A log axis has no zero, so zeros are drawn on its edge.
            np.maximum(fppi, left),
            np.maximum(miss_rates, bottom),
            label=f"{miss_rate:.2f}% {_shorten(name)}",
            **_line(style),
        )
    axes.axvspan(references[0], references[-1], color="black", alpha=0.04, linewidth=0)
    title = (
        f"{_shorten(first.subset.name)} ({first.protocol.name}, "
        f"{_shorten(Path(first.source).name)})\n"
        f"{first.counted_box_count:,} boxes in {first.image_count:,} images"
    )
    legend_title = f"best {len(shown)} of {len(entries)}" if len(shown) < len(entries) else None
    _label_axes(axes, (left, right), bottom, title, legend_title)


def _line(style: int) -> dict[str, Any]:
    return dict(
        drawstyle="steps-post",
        color=colormaps["tab10"](style % 10),
        linestyle=_LINE_STYLES[style // 10 % len(_LINE_STYLES)],
        linewidth=2,
    )


def _label_axes(
    axes: Axes, fppi: tuple[float, float], bottom: float, title: str, legend_title: str | None
) -> None:
    axes.set(xscale="log", yscale="log", xlabel="false positives per image", ylabel="miss rate")
    ticks = [tick for tick in _MISS_RATE_TICKS if tick >= bottom]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks], fontsize="small")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set(xlim=fppi, ylim=(bottom, 1.03))
    axes.grid(alpha=0.4)
    axes.set_title(title, fontsize="medium", parse_math=False)
    legend = axes.legend(loc="lower left", fontsize="small", title=legend_title)
    legend.set_in_layout(False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _corners(curve: Curve, *, until: float) -> tuple[np.ndarray, np.ndarray]:
    """Where the curve steps down, and its end, carried on as far as the score reads it."""
    fppi = np.append(0, curve.fppi[curve.hits])
    miss_rates = np.append(1, curve.miss_rates[curve.hits])
    return np.append(fppi, curve.fppi.max(initial=until)), np.append(miss_rates, miss_rates[-1])


def _shorten(name: str) -> str:
    name = "".join(character if character.isprintable() else "?" for character in name)
    half = _MAX_NAME_LENGTH // 2
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: half - 1]}…{name[-half:]}"

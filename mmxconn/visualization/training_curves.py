"""Plots each task's losses and each dataset's scores against the iteration, step after step."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmxconn.atomic import atomic_write
from mmxconn.names import printable

_HEADLINES = re.compile(r"miss_rate|AP50|mAP|mAP_50|mIoU|.*_IoU|.*_detection_rate")
_MOST_CURVES = 10  # as many as there are colours

Points = dict[int, float]


def save_training_curves(steps: Mapping[str, list[dict]], path: Path) -> None:
    """Each step of the run has mmengine's scalar logs: an iteration, `step`, and values by name."""
    # By title, then by curve, then by step.
    panels: dict[str, dict[str, dict[str, Points]]] = defaultdict(lambda: defaultdict(dict))
    spans, start = {}, 0
    for step, lines in steps.items():
        for line in lines:
            for key, value in line.items():
                if place := _place(key, line):
                    panels[place[0]][place[1]].setdefault(step, {})[start + line["step"]] = value
        if lines:
            spans[step] = (start, start := start + max(line["step"] for line in lines))
    if not panels:
        return
    rows, columns = -(-len(panels) // 2), min(2, len(panels))
    figure = Figure(figsize=(5.5 * columns, 3.8 * rows))
    figure.subplots_adjust(left=0.07, right=0.98, hspace=0.5)
    for number, (title, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        _draw_panel(axes, title, dict(list(curves.items())[:_MOST_CURVES]))
        if len(spans) > 1:
            _mark_steps(axes, spans)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=90)


def _place(key: str, line: dict) -> tuple[str, str] | None:
    """The panel and the curve that a logged value belongs to."""
    group, _, name = key.rpartition("/")
    if "lr" in line:
        return (f"{group} losses".strip(), name) if "loss" in name else None
    return (f"{group} validation scores".strip(), name) if _HEADLINES.fullmatch(name) else None


def _draw_panel(axes: Axes, title: str, curves: Mapping[str, Mapping[str, Points]]) -> None:
    handles = []
    for number, by_step in enumerate(curves.values()):
        for points in by_step.values():
            (line,) = axes.plot(list(points), list(points.values()), ".-", color=f"C{number}")
        handles.append(line)
    # Source and class names are the user's, and a `$` in them is no formula.
    axes.set_title(printable(title), parse_math=False, pad=18)
    names = [f" {printable(name)}" for name in curves]
    for text in axes.legend(handles, names, fontsize=8).get_texts():
        text.set_parse_math(False)
    axes.set_xlabel("iteration")
    axes.grid(alpha=0.3)


def _mark_steps(axes: Axes, spans: Mapping[str, tuple[int, int]]) -> None:
    for number, (step, (start, end)) in enumerate(spans.items()):
        axes.axvspan(start, end, color="grey", alpha=0.12 * (number % 2), linewidth=0)
        above = axes.get_xaxis_transform()
        axes.text((start + end) / 2, 1.02, step, transform=above, ha="center", fontsize=9)
    axes.set_xlabel("iteration, counted through all steps")

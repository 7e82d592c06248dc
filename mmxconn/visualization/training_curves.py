"""Plots each task's losses and each dataset's scores against the iteration."""

import re
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

_HEADLINES = re.compile(r"miss_rate|AP50|mAP|mIoU|.*_IoU|.*_detection_rate")


def save_training_curves(lines: list[dict], path: Path) -> None:
    """`lines` are mmengine's scalar logs: a `step` and values by name."""
    panels: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for line in lines:
        for key, value in line.items():
            group, _, name = key.rpartition("/")
            if "loss" in name and "lr" in line:
                panels[f"{group} losses".strip()][name][line["step"]] = value
            elif _HEADLINES.fullmatch(name) and "lr" not in line:
                panels[f"{group} validation scores".strip()][name][line["step"]] = value
    if not panels:
        return
    rows, columns = -(-len(panels) // 2), min(2, len(panels))
    figure = Figure(figsize=(5.5 * columns, 3.6 * rows))
    figure.subplots_adjust(hspace=0.4)
    for number, (title, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        handles = [
            axes.plot(*zip(*points.items(), strict=True), ".-")[0] for points in curves.values()
        ]
        # Source and class names are the user's, and a `$` in them is no formula.
        axes.set_title(title, parse_math=False)
        for text in axes.legend(handles, [f" {name}" for name in curves], fontsize=8).get_texts():
            text.set_parse_math(False)
        axes.set_xlabel("iteration")
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=90)

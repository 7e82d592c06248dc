"""Miss rate records as a table for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from mmxconn.names import printable

Record = Mapping[str, Any]

_NAME_COLUMNS = ("Subset", "Detections", "Class")


def format_table(records: Mapping[str, Sequence[Record]]) -> str:
    """A row for each subset and detector, and below it for each class if there are several."""
    baseline, (first, *_) = next(iter(records.items()))
    by_subset = list(zip(*records.values(), strict=True))
    has_classes = any(len(subset[0]["classes"]) > 1 for subset in by_subset)
    columns = {
        "Subset": True,
        "Detections": True,
        "Class": has_classes,
        "Counted boxes": True,
        "Miss rate %": True,
        "AP50 %": "AP50" in first,
        "Interval": "bootstrap" in first,
        "Difference": "bootstrap" in first and len(records) > 1,
    }
    headers = [name for name, is_shown in columns.items() if is_shown]
    rows = []
    for subset in by_subset:
        for detector, record in zip(records, subset, strict=True):
            mean = [("(mean)", record)] if len(record["classes"]) > 1 else []
            parts = [*mean, *record["classes"].items()] if mean else [(*record["classes"], record)]
            for class_name, scores in parts:
                names = {"Subset": record["subset"], "Detections": detector, "Class": class_name}
                cells = {key: printable(name) for key, name in names.items()} | _cells(scores)
                rows.append([cells.get(header, "") for header in headers])
    alignment = ["left" if header in _NAME_COLUMNS else "right" for header in headers]

    references = first["reference_fppi"]
    lines = [
        f"Protocol: {first['protocol']}, {len(references)} points from {references[0]:g} to "
        f"{references[-1]:g} FPPI",
        f"Annotations: {printable(first['annotations'])} ({first['images']:,} images, "
        f"{first['boxes']:,} boxes and ignore regions)",
        "",
        tabulate(rows, headers, disable_numparse=True, colalign=alignment),
    ]
    if columns["Interval"]:
        lines.append(
            "\nIntervals: {confidence:.0%}, from {resamples:,} resamples of the images with seed "
            "{seed}.".format(**first["bootstrap"])
        )
    if columns["Difference"]:
        lines.append(f"Differences are paired, from {printable(baseline)}; below 0 is better.")
    return "\n".join(lines)


def _cells(scores: Record) -> dict[str, str]:
    cells = {
        "Counted boxes": f"{scores['counted_boxes']:,}",
        "Miss rate %": f"{scores['miss_rate']:.4f}",
    }
    if "AP50" in scores:
        cells["AP50 %"] = f"{scores['AP50']:.2f}"
    if "bootstrap" in scores:
        cells["Interval"] = "{low:.2f} to {high:.2f}".format(**scores["bootstrap"])
    if "difference" in scores:
        template = "{estimate:+.2f} ({low:+.2f} to {high:+.2f})"
        cells["Difference"] = template.format(**scores["difference"])
    return cells

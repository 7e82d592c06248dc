"""Shows scores, which are named `SOURCE/NAME` or `SOURCE/CLASS_NAME`."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mmxconn.console.layout import table, width
from mmxconn.names import printable

HEADLINES = ("mAP", "coco_mAP", "mAP_50", "bbox_mAP", "miss_rate", "mIoU")
_CLASS_TABLES = {
    "boxes": ("counted_boxes", "mAP", "mAP_50", "mAP_75", "mAP_s", "mAP_m", "mAP_l"),
    "miss rates": ("miss_rate", "AP50"),
    "at thresholds": (
        "threshold",
        "box_precision",
        "box_recall",
        "box_F1",
        "found_boxes",
        "false_boxes",
    ),
    "masks": ("IoU", "Acc", "detection_rate", "instances"),
}
_PERCENTAGES = {"mIoU", "mAcc", "aAcc"}.union(*_CLASS_TABLES.values()) - {"threshold"}


def by_source(scores: Mapping[str, Any], sources: Iterable[str] = ()) -> dict[str, dict[str, Any]]:
    """Both a source's name and a class's may hold a slash, so `sources` says where one ends."""
    longest_first = sorted(sources, key=len, reverse=True)
    groups: dict[str, dict[str, Any]] = {}
    for key, value in scores.items():
        known = (name for name in longest_first if key.startswith(f"{name}/"))
        source = next(known, key.rpartition("/")[0])
        if isinstance(value, numbers.Real):
            groups.setdefault(source, {})[key.removeprefix(f"{source}/")] = value
    return groups


def headlines(scores: Mapping[str, Any], sources: Iterable[str] = ()) -> dict[str, str]:
    """For each source, its main scores on one line."""
    lines = {}
    for source, own in by_source(scores, sources).items():
        names = [name for name in HEADLINES if name in own] or list(own)[:3]
        lines[source or "scores"] = "  ".join(f"{name} {_number(own, name)}" for name in names)
    return lines


def score_tables(scores: Mapping[str, Any], classes: Mapping[str, Sequence[str]]) -> str:
    """Each source's scores, then its classes'. `classes` has the class names by source."""
    parts = []
    for source, own in by_source(scores, classes).items():
        title, names, tables = source or "scores", classes.get(source, ()), []
        for kind, wanted in _CLASS_TABLES.items():
            columns = [each for each in wanted if any(f"{name}_{each}" in own for name in names)]
            rows = []
            for name in names:
                row = {each: own.pop(f"{name}_{each}", None) for each in columns}
                if set(row.values()) - {None}:
                    rows.append([name, *(_number(row, each) for each in columns)])
            header = [each.removeprefix("box_").removesuffix("_boxes") for each in columns]
            if rows:
                tables.append(table([f"{title}: {kind}", *header], rows))
        parts += [f"{printable(title)}\n{_side_by_side(own)}", *tables]
    return "\n\n".join(parts)


def _side_by_side(scores: Mapping[str, Any]) -> str:
    cells = [(printable(name), _number(scores, name)) for name in scores]
    left, right = (max((len(cell[side]) for cell in cells), default=0) for side in (0, 1))
    texts = [f"  {name:<{left}} {value:>{right}}  " for name, value in cells]
    columns = max(1, width() // (left + right + 5))
    rows = -(-len(texts) // columns)
    return "\n".join("".join(texts[row::rows]).rstrip() for row in range(rows))


def _number(scores: Mapping[str, Any], name: str) -> str:
    """A share of 1, as thresholds and mmdet's scores are, gets a digit more than a percentage."""
    if (value := scores[name]) is None:
        return "-"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    is_vocs = name in ("mAP", "AP50") and not scores.keys() & {"mAP_50", "miss_rate"}
    is_vocs |= name == "mAP" and "coco_mAP" in scores
    is_share = 0 < value < 1 and (is_vocs or name not in _PERCENTAGES)
    return f"{value:.3f}" if is_share else f"{value:.2f}"

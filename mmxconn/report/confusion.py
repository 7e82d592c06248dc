"""Draws a confusion matrix, whose rows are the truth and whose columns are the predictions."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmxconn.report.markup import Content, Html, tag
from mmxconn.report.parts import css_colour, data_url, folded, hint

_CLASSES_IN_TABLE = 20
_CELL, _MARGIN, _LETTERS = 11, 130, 22  # in the picture of a larger matrix
_RIGHT, _WRONG = np.array([37, 99, 235]), np.array([220, 38, 38])


def confusion_matrix(
    counts: np.ndarray, classes: Sequence[str], rest: str, *, in_percent: bool
) -> Content:
    """The last row and column of `counts` are for `rest`, which is no class."""
    names = [*classes, rest]
    if len(classes) <= _CLASSES_IN_TABLE:
        return _table(counts, names, np.arange(len(names)), in_percent)
    # By share of the class, so that small ones show, though not for a stray box or two.
    wrong = (counts / (counts.sum(axis=1, keepdims=True) + 10) * (1 - np.eye(len(counts))))[:-1]
    # Both classes of a pair rank alike. Misses decide where none is confused.
    mixed = np.maximum(wrong[:, :-1].max(axis=1), wrong[:, :-1].max(axis=0))
    shown = np.sort(np.lexsort((-wrong[:, -1], -mixed))[:_CLASSES_IN_TABLE])
    return [
        hint(f"The {len(shown)} classes that are most confused with others."),
        _table(counts, names, np.append(shown, len(classes)), in_percent),
        folded(f"All {len(classes)} classes", _picture(counts, names)),
    ]


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _colours(counts: np.ndarray) -> np.ndarray:
    """RGB. The root keeps a small share visible."""
    full = np.where(np.eye(len(counts), dtype=bool)[..., None], _RIGHT, _WRONG)
    return (255 + (full - 255) * np.sqrt(_shares(counts))[..., None]).astype(np.uint8)


def _table(counts: np.ndarray, names: list[str], shown: np.ndarray, in_percent: bool) -> Html:
    shares, colours = _shares(counts), _colours(counts)

    def cell(row: int, column: int) -> Html:
        count, share = counts[row, column], shares[row, column]
        if not count:
            return tag("td")
        percent = f"{100 * share:.0f}" if share >= 0.005 else "·"
        return tag(
            "td",
            percent if in_percent else f"{count:,}",
            title=f"{names[row]}, predicted as {names[column]}: {count:,} ({share:.1%})",
            style=f"background:{css_colour(colours[row, column])}",
            class_="dark" if share > 0.5 else None,
        )

    rows, columns = shown.tolist(), shown.tolist()
    if in_percent:  # pixels have no true `rest`, and most sources no predicted one
        rows, columns = rows[:-1], columns if counts[:, -1].any() else columns[:-1]
    head = tag(
        "tr",
        tag("td", "true ↓  predicted →"),
        (tag("th", tag("span", names[each]), title=names[each]) for each in columns),
    )
    body = (
        tag("tr", tag("th", names[row], title=names[row]), (cell(row, each) for each in columns))
        for row in rows
    )
    matrix = tag("table", tag("thead", head), tag("tbody", body), class_="matrix")
    return tag("div", matrix, class_="wide")


def _picture(counts: np.ndarray, names: list[str]) -> Html:
    side = _CELL * len(names)
    png = cv2.imencode(".png", _colours(counts)[..., ::-1])[1].tobytes()
    labels = []
    for number, name in enumerate(names):
        text = [name if len(name) <= _LETTERS else f"{name[: _LETTERS - 1]}…", tag("title", name)]
        middle = _CELL * number + _CELL - 2
        labels.append(tag("text", text, x=-4, y=middle, text_anchor="end"))
        labels.append(tag("text", text, transform=f"translate({middle} -4) rotate(-90)"))
    every_fifth = range(0, side, 5 * _CELL)
    grid = "".join(f"M0 {each}h{side}M{each} 0v{side}" for each in every_fifth)
    picture = tag(
        "svg",
        tag("image", href=data_url(png, "image/png"), width=side, height=side),
        tag("path", d=grid, class_="grid"),
        labels,
        viewBox=f"{-_MARGIN} {-_MARGIN} {side + _MARGIN} {side + _MARGIN}",
        width=side + _MARGIN,
        class_="matrix",
    )
    return tag("div", picture, class_="wide")

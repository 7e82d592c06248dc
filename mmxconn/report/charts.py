"""Line charts as SVG. matplotlib would take a second for each, and can't be searched or picked."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmxconn.report.markup import Content, Html, tag
from mmxconn.report.parts import legend

# The plot lies in a picture of 380 x 300.
_LEFT, _TOP, _WIDTH, _HEIGHT = 46, 8, 320, 250
_STRAY = 0.4  # how far a drawn line may be from its points, so that it needs few of them
# Dark enough for thin lines on white.
_COLOURS = (
    *("#2563eb", "#ea580c", "#16a34a", "#c026d3", "#0891b2"),
    *("#a16207", "#dc2626", "#7c3aed", "#65a30d", "#db2777"),
)
_ONE_OF_MANY = "#94a3b8"


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]  # the first and the last are its ends
    is_log: bool = False

    def shares(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """From 0 to 1. A value beyond an end lies on it."""
        ends = np.array([self.ticks[0], self.ticks[-1]], float)
        inside = np.clip(np.asarray(values, float), *ends)
        (low, high), inside = (np.log(each) if self.is_log else each for each in (ends, inside))
        return (inside - low) / (high - low)


FPPI_AXIS = Axis("False boxes per image", (0.001, 0.01, 0.1, 1, 10), is_log=True)
MISS_RATE_AXIS = Axis("Miss rate, %", (1, 2, 5, 10, 20, 50, 100), is_log=True)


@dataclass(frozen=True, kw_only=True)
class Line:
    name: str
    x: np.ndarray
    y: np.ndarray
    dot: tuple[float, float] | None = None
    band: tuple[np.ndarray, np.ndarray] | None = None  # the lowest and highest y at each x


def charts(names: Sequence[str], plots: Sequence[tuple[str, Axis, Axis, Sequence[Line]]]) -> Html:
    """Plots side by side, each a title, two axes and lines of these `names`.

    A few names get colours and a legend. Many are grey, and a menu picks one out.
    """
    numbers = {name: number for number, name in enumerate(names)}
    colours = _COLOURS if len(names) <= len(_COLOURS) else [_ONE_OF_MANY] * len(names)
    figures = (
        tag(
            "figure",
            tag("figcaption", title),
            tag(
                "svg",
                _frame(x, y),
                (_line(e, x, y, numbers[e.name], colours[numbers[e.name]]) for e in lines),
                viewBox="0 0 380 300",
                role="img",
                aria_label=title,
            ),
        )
        for title, x, y, lines in plots
    )
    grid = tag("div", figures, class_="charts")
    if len(names) <= len(_COLOURS):
        return tag("div", grid, legend(zip(names, colours, strict=False)))
    return tag("div", _menu(names), grid, class_="many")


def _menu(names: Sequence[str]) -> Content:
    rules = "".join(f'.many:has([value="{n}"]:checked) .n{n}{{--on:1}}' for n in range(len(names)))
    options = (tag("option", name, value=number) for number, name in enumerate(names))
    return tag("style", Html(rules)), tag("label", "Highlight ", tag("select", options))


def _frame(x: Axis, y: Axis) -> Content:
    columns, rows = _places(x, y, x.ticks, y.ticks)
    lines = [f"M{each:.0f} {_TOP}v{_HEIGHT}" for each in columns]
    lines += [f"M{_LEFT} {each:.0f}h{_WIDTH}" for each in rows]
    return [
        tag("path", d="".join(lines), class_="grid"),
        (
            tag("text", f"{tick:g}", x=round(column), y=_TOP + _HEIGHT + 16)
            for tick, column in zip(x.ticks, columns, strict=True)
        ),
        (
            tag("text", f"{tick:g}", x=_LEFT - 6, y=round(row) + 4, class_="end")
            for tick, row in zip(y.ticks, rows, strict=True)
        ),
        tag("text", x.title, x=_LEFT + _WIDTH // 2, y=_TOP + _HEIGHT + 36),
        tag("text", y.title, transform=f"translate(12 {_TOP + _HEIGHT // 2}) rotate(-90)"),
    ]


def _line(line: Line, x: Axis, y: Axis, number: int, colour: str) -> Html:
    parts = [tag("title", line.name), tag("polyline", points=_points(x, y, line.x, line.y))]
    if line.band:
        there_and_back = (
            np.append(line.x, line.x[::-1]),
            np.append(line.band[0], line.band[1][::-1]),
        )
        parts.append(tag("polygon", points=_points(x, y, *there_and_back)))
    if line.dot:
        column, row = _places(x, y, line.dot[:1], line.dot[1:])
        parts.append(tag("circle", cx=f"{column[0]:.1f}", cy=f"{row[0]:.1f}", r=4))
    return tag("g", parts, class_=f"line n{number}", color=colour)


def _points(x: Axis, y: Axis, xs: np.ndarray, ys: np.ndarray) -> str:
    if not len(xs):
        return ""
    points = np.column_stack(_places(x, y, xs, ys)).astype(np.float32)
    kept = cv2.approxPolyDP(points, _STRAY, closed=False).reshape(-1, 2)
    return " ".join(f"{column:.1f},{row:.1f}" for column, row in kept.tolist())


def _places(
    x: Axis, y: Axis, xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _LEFT + _WIDTH * x.shares(xs), _TOP + _HEIGHT * (1 - y.shares(ys))

"""Small pictures of test images, with what was found, missed and false."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mmxconn.report.box_outcomes import Fate
from mmxconn.report.box_tally import BoxExample
from mmxconn.report.markup import Content, Html, tag
from mmxconn.report.parts import css_colour, data_url, hint, legend
from mmxconn.report.pixel_tally import PixelExample
from mmxconn.report.tested import TestedSource
from mmxconn.visualization.overlay import FALSE, FOUND, GREY, MISSED, draw_overlay

_SIDE, _JPEG_QUALITY = 480, 72
_LETTER, _LINE = 9, 18  # a caption's, as the style sheet has them
_CAPTIONS = 8  # more would hide the picture; each box also has a tooltip
_SURROUNDINGS = 4  # a close-up is this many times as large as its box
_CLASSES_IN_LEGEND = 12
_OUTCOMES = {"found": FOUND, "missed": MISSED, "false": FALSE}


class Mark(NamedTuple):
    corners: np.ndarray
    colour: tuple[int, int, int]
    text: str


def outcome_legend(*, with_ignored: bool) -> Html:
    outcomes = _OUTCOMES | ({"ignore region": GREY} if with_ignored else {})
    return legend((name, css_colour(colour)) for name, colour in outcomes.items())


def box_picture(source: TestedSource, example: BoxExample, label: int | None = None) -> Html:
    """The whole image; or with a `label`, a close-up of an error of that class."""
    name, image = source.image(example.index)
    if image is None:
        return hint(f"{name} cannot be shown.")
    marks = _marks(example, source.classes["det"], label)
    corner = np.zeros(2, int)
    if label is not None and marks:
        corner, end = _around(marks[0].corners, image.shape)
        image = image[corner[1] : end[1], corner[0] : end[0]]
    scale = _SIDE / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    marks = [Mark((each.corners - np.tile(corner, 2)) * scale, *each[1:]) for each in marks]
    picture = tag(
        "svg",
        tag("image", href=_jpeg(_shrunk(image)), width=width, height=height),
        map(_outline, reversed(marks)),
        _captions(marks, width, height),
        viewBox=f"0 0 {width} {height}",
        class_="photo",
    )
    counts = "{} found, {} missed, {} false".format(*example.counts) if label is None else None
    return tag("figure", picture, tag("figcaption", tag("b", counts), tag("span", name)))


def _outline(mark: Mark) -> Html:
    left, top, right, bottom = mark.corners.tolist()
    sides = dict(x=left, y=top, width=right - left, height=bottom - top)
    rounded = {key: f"{value:.1f}" for key, value in sides.items()}
    return tag("rect", tag("title", mark.text), stroke=css_colour(mark.colour), **rounded)


def _captions(marks: Sequence[Mark], width: int, height: int) -> Iterator[Html]:
    """Of the first errors, as far as each has a place of its own."""
    taken: list[tuple[int, int, int]] = []
    for (left, top, right, bottom), colour, text in marks:
        if colour not in (MISSED, FALSE) or min(right, bottom, width - left, height - top) <= 0:
            continue
        length = min(_LETTER * len(text) + 6, width)
        x = round(max(0, min(left, width - length)))
        # A false box often lies on a missed one, so their captions take different sides.
        y = round(max(0, min(bottom if colour == FALSE else top - _LINE, height - _LINE)))
        if len(taken) == _CAPTIONS:
            return
        if not any(
            abs(y - row) < _LINE and x < end and start < x + length for row, start, end in taken
        ):
            taken.append((y, x, x + length))
            yield tag("path", d=f"M{x} {y}h{length}v{_LINE}H{x}z", fill=css_colour(colour))
            yield tag("text", text, x=x + 3, y=y + _LINE - 4)


def _marks(example: BoxExample, names: Sequence[str], label: int | None) -> list[Mark]:
    """The missed boxes, the false ones, then the others."""
    missed, false, others = [], [], []
    truth = example.truth
    for row, fate in enumerate(example.fates.tolist()):
        corners, own = truth.corners[row], truth.labels[row]
        guess, score = example.guessed_labels[row], example.guessed_scores[row]
        if fate == Fate.IGNORED:
            others.append(Mark(corners, GREY, "ignore region"))
        elif label not in (None, own):
            continue
        elif fate == Fate.FOUND:
            others.append(Mark(corners, FOUND, f"{names[own]} {score:.2f}"))
        else:
            cause = {Fate.UNSURE: f": only {score:.2f}", Fate.CONFUSED: f" as {names[guess]}"}
            missed.append(Mark(corners, MISSED, names[own] + cause.get(fate, "")))
    boxes = example.false
    for corners, own, score in zip(boxes.corners, boxes.labels, boxes.scores, strict=True):
        if label in (None, own):
            false.append(Mark(corners, FALSE, f"{names[own]} {score:.2f}"))
    return missed + false + others


def _around(corners: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The first and last corner of a 4:3 window, as far as the image has room for it."""
    whole = np.array(shape[1::-1])
    unit = max(*(_SURROUNDINGS * (corners[2:] - corners[:2]) / (4, 3)), 40)
    size = np.minimum(unit * np.array([4, 3]), whole).astype(int)
    start = np.clip((corners[:2] + corners[2:] - size) / 2, 0, whole - size).astype(int)
    return start, start + size


def pixel_pictures(source: TestedSource, example: PixelExample, label: int | None = None) -> Html:
    """The truth, the prediction, and the errors of `label`, by default of the most missed class."""
    name, image = source.image(example.index)
    if image is None:
        return hint(f"{name} cannot be shown.")
    names = source.classes["seg"]
    label = example.most_missed if label is None else label
    truth, predicted = example.truth, example.predicted
    image = cv2.resize(_shrunk(image), truth.shape[::-1], interpolation=cv2.INTER_LINEAR)

    pixels = np.bincount(np.append(truth, predicted), minlength=len(names) + 1)[:-1]
    present = [each for each in np.argsort(-pixels, kind="stable")[:255].tolist() if pixels[each]]
    renumbered = np.full(len(names) + 1, 255, np.uint8)  # an overlay has up to 255 colours
    renumbered[present] = range(len(present))
    colours = [(names[each], source.palette[each]) for each in present]

    is_true, is_predicted = truth == label, (predicted == label) & (truth < len(names))
    outcomes = np.select([is_true & is_predicted, is_true, is_predicted], [0, 1, 2], 255)
    panels: list[tuple[Content, np.ndarray, list]] = [
        (
            ["Truth", legend((n, css_colour(c)) for n, c in colours[:_CLASSES_IN_LEGEND])],
            renumbered[truth],
            colours,
        ),
        ("Prediction", renumbered[predicted], colours),
        (
            [names[label], outcome_legend(with_ignored=False)],
            outcomes.astype(np.uint8),
            list(_OUTCOMES.items()),
        ),
    ]
    figures = (
        tag(
            "figure",
            tag("img", src=_tinted(image, labels, palette), alt=name),
            tag("figcaption", caption),
        )
        for caption, labels, palette in panels
    )
    heading = tag("p", tag("b", f"{example.wrong_share:.1%} of the pixels are wrong"), " in ", name)
    return tag("div", heading, tag("div", figures, class_="gallery"), class_="example")


def _tinted(image: np.ndarray, labels: np.ndarray, colours: list) -> str:
    colours = colours or [("", GREY)]
    return _jpeg(draw_overlay(image, label_map=labels, mask_colours=colours, legend=False))


def _shrunk(image: np.ndarray) -> np.ndarray:
    scale = _SIDE / max(image.shape[:2])
    if scale >= 1:
        return image
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    # Averaging is slow for a factor that isn't whole, and not needed for a small one.
    if (step := int(1 / scale)) > 1 and min(image.shape[:2]) >= step:
        image = cv2.resize(image, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def _jpeg(image: np.ndarray) -> str:
    content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return data_url(content.tobytes(), "image/jpeg")

"""What boxes say about pixels."""

from collections.abc import Callable, Mapping

import numpy as np

from mmxconn.completion.labels import Boxes, MaskValues

_LEAST_FILL = 0.02  # an outline with less of its box is a failure, not a thin object

Outliner = Callable[[np.ndarray], list[np.ndarray]]


def narrowed_by_boxes(
    mask: np.ndarray,
    values: MaskValues,
    boxes: Boxes,
    mask_class_of: Mapping[int, int],
    outline: Outliner | None = None,
) -> np.ndarray:
    """A copy of `mask` in which the boxes' classes lie only in their boxes.

    `mask_class_of` has the box classes whose objects all have boxes. `outline` gives each box's
    own pixels; without it, those in a box keep their value. The result has the values of
    `values.without` these classes, and never goes against `mask`.
    """
    _, elsewhere = values.without(set(mask_class_of.values()))
    corners = pixel_corners(boxes.corners, mask.shape)
    areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    is_shared = np.isin(boxes.labels, list(mask_class_of))
    # The largest first: where two outlines overlap, the smaller object is usually in front.
    objects = [
        row
        for row in np.argsort(-areas, kind="stable").tolist()
        if is_shared[row] and not boxes.ignored[row] and areas[row]
    ]
    outlines = {}
    if outline and objects:
        found = zip(objects, outline(corners[objects]), strict=True)
        outlines = {row: pixels for row, pixels in found if pixels.mean() >= _LEAST_FILL}

    narrowed = elsewhere[mask]
    for row in set(np.flatnonzero(is_shared | boxes.ignored).tolist()) - set(outlines):
        narrowed[place_of(corners[row])] = mask[place_of(corners[row])]
    for row, pixels in outlines.items():
        place, label = place_of(corners[row]), mask_class_of[boxes.labels[row]]
        narrowed[place][pixels & values.allows[mask[place], label]] = label
    return narrowed


def pixel_corners(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Of the whole pixels that each box touches, within an image of this shape."""
    whole = np.hstack([np.floor(corners[:, :2]), np.ceil(corners[:, 2:])])
    return whole.clip(0, shape[1::-1] * 2).astype(int)


def place_of(corners: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = corners
    return slice(top, bottom), slice(left, right)

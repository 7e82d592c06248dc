"""Tells a video's frames from photos by looking at a few of them."""

import heapq
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmxconn.datasets.contents import digest
from mmxconn.datasets.formats.images import open_image
from mmxconn.errors import InputError

_SIDE = 16
_LATER = 12  # not much more, or photos that are sorted by their subject would seem to flow
_FEWEST_FRAMES = 5
_SAMPLES = (5, 30)


class Likeness(NamedTuple):
    flows: bool = False  # an image is far more like the next than like a later one
    is_still: bool = False  # an image is nearly the next, as from a fixed camera


def thumbnail(path: str) -> Sequence[int]:
    with open_image(path) as image:
        image.draft("L", (_SIDE, _SIDE))
        grey = image if image.mode.startswith("I") else image.convert("L")
        small = grey.convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    return (np.asarray(small).ravel() * 16).astype(int).tolist()


def likeness(names: Sequence[str], thumbnail_of: Callable[[str], Sequence[int]]) -> Likeness:
    """`names` are in their order. Which are looked at barely changes as others come and go."""
    if len(names) < _FEWEST_FRAMES:
        return Likeness()
    later = min(_LATER, len(names) // 2)
    firsts = heapq.nsmallest(_SAMPLES[-1], range(len(names) - 1), key=lambda n: digest(names[n]))
    for count in _SAMPLES:
        samples = []
        for first in firsts[:count]:
            # Round the end, or a short series would have too few samples to outweigh chance.
            rows = (first, first + 1, (first + later) % len(names))
            with suppress(InputError):  # reported when the frame is loaded
                samples.append([thumbnail_of(names[row]) for row in rows])
        if not samples:
            return Likeness()
        pixels = np.array(samples, float)
        pixels -= pixels.mean(axis=2, keepdims=True)
        contrast = np.abs(pixels[:, 0]).mean()
        near, far = np.abs(pixels[:, 1:] - pixels[:, :1]).mean(axis=(0, 2))
        if not 0.35 * far < near < 0.9 * far:  # plain enough without decoding more
            break
    if len(names) <= _LATER:  # so few photos may be in an order of likeness by chance
        far = min(far, 0.7 * contrast)
    # Driving, filmed at a frame a second, gives about 0.6, and photos about 1.
    return Likeness(flows=near < 0.7 * far, is_still=near < 0.3 * contrast)

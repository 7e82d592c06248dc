"""The rule by which images of more than 8 bits become 8 bits, read off the training images."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.formats.caltech.seq import SeqVideo
from mmxconn.datasets.formats.images import FULL_RANGE, PixelRange, is_deep, open_image, read_pixels
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError

_HEADERS_READ, _IMAGES_READ, _PIXELS_READ = 200, 40, 2**18
_USUAL_BITS = (8, 10, 12, 14, 16)
_FEWEST_LEVELS = 20  # of 256: with fewer, an image is flat


class _Values(NamedTuple):
    """What one source's deep images hold."""

    low: int
    high: int
    is_8_bit_copy: bool
    example: str


def measure_pixel_range(
    datasets: Sequence[FrameDataset], learnt: Sequence[PixelRange] = ()
) -> PixelRange:
    """The values that become 0 and 255. 8-bit images play no part, and are not decoded.

    `learnt` has the ranges of the weights that training starts from. One that suits is kept.
    """
    sources = [values for values in map(_measure, datasets) if values]
    for low, high in learnt:
        holds_all = all(low <= each.low and each.high <= high for each in sources)
        if holds_all and not any(_is_left_flat(each, (low, high)) for each in sources):
            return low, high
    chosen = _range_for(sources) if sources else FULL_RANGE
    for source in sources:
        if _is_left_flat(source, chosen):
            found = ", ".join(f"{each.low} to {each.high} in {each.example}" for each in sources)
            raise InputError(
                f"The sources' images of more than 8 bits hold unlike values: {found}. One model "
                f"has one rule for them, and {source.example} would be left flat. Convert one "
                "source to the other's range or to 8 bits, or set pixel_range=(low, high)."
            )
    return chosen


def _is_left_flat(source: _Values, pixel_range: PixelRange) -> bool:
    (low, high), (own_low, own_high) = pixel_range, _range_for([source])
    levels = 256 * (source.high - source.low) / (high - low)
    return levels < _FEWEST_LEVELS and high - low > 2 * (own_high - own_low)


def _range_for(sources: Sequence[_Values]) -> PixelRange:
    if all(source.is_8_bit_copy for source in sources):
        return FULL_RANGE
    low, high = min(each.low for each in sources), max(each.high for each in sources)
    # A camera's whole range also suits the brighter and darker pictures that are yet to come.
    limit = next((2**bits for bits in _USUAL_BITS if high < 2**bits), None)
    if limit and low >= 0 and high - low >= limit / 4:
        return 0, limit - 1
    margin = (high - low) // 10 + 1
    return (max(low - margin, 0) if low >= 0 else low - margin), high + margin


def _measure(dataset: FrameDataset) -> _Values | None:
    lows, highs, is_copy, example = [], [], True, ""
    for path, pixels in islice(_deep_images(dataset), _IMAGES_READ):
        stride = int(np.sqrt(pixels.shape[0] * pixels.shape[1] / _PIXELS_READ)) + 1
        values = pixels[::stride, ::stride].ravel()
        # The ends mark dead pixels, or places without data.
        values = np.sort(values[(values != 0) & (values != 2**16 - 1)]).astype(np.int64)
        if len(values):
            outliers = min(max(len(values) // 1000, 3), (len(values) - 1) // 2)
            lows.append(values[outliers])
            highs.append(values[-1 - outliers])
            is_copy &= not (values % 257).any() or not (values % 256).any()
            example = example or path
    if not lows:
        return None
    spoilt = len(lows) // 20  # such as a frame taken with the shutter closed
    return _Values(int(sorted(lows)[spoilt]), int(sorted(highs)[-1 - spoilt]), is_copy, example)


def _deep_images(dataset: FrameDataset) -> Iterator[tuple[str, np.ndarray]]:
    indices = evenly_spaced(range(len(dataset)), _HEADERS_READ)
    # In an order whose start is spread over the dataset too.
    for index in (each for start in range(5) for each in indices[start::5]):
        frame = dataset.get_data_info(index)
        with suppress(InputError):  # named when the frame is loaded
            if (pixels := _deep_pixels(frame)) is not None:
                yield frame["img_path"], pixels


def _deep_pixels(frame: dict) -> np.ndarray | None:
    if "frame_number" in frame:
        path = Path(frame["img_path"])
        is_deep_seq = path.suffix.lower() == ".seq" and (video := SeqVideo(path)).real_bits > 8
        return video[frame["frame_number"]].read_pixels() if is_deep_seq else None
    with open_image(frame["img_path"]) as image:
        if not is_deep(image):
            return None
    return read_pixels(frame["img_path"])

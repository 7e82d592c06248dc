"""The frames of many files with their predictions, decoded ahead and predicted in batches."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.images import PixelRange, open_image
from mmxconn.datasets.formats.media import VIDEO_SUFFIXES, Frame, Media, open_media
from mmxconn.errors import InputError
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.threads import FILE_THREADS, is_huge, mapped_ahead, read_ahead

_PIXELS_A_BATCH = 2**23


@dataclass(frozen=True)
class Shot:
    """One frame of a file."""

    path: Path
    media: Media
    frame: Frame
    found: Prediction | None = None
    seconds: float = 0  # in the model


@dataclass(frozen=True)
class Failure:
    """It follows the frames that could be read, so that the other files go on."""

    path: Path
    error: InputError


def shots_of(
    files: Iterable[Path], pixel_range: PixelRange
) -> Generator[Shot | Failure, None, None]:
    def opened(path: Path) -> tuple[Path, Media | InputError | None]:
        try:
            if _is_huge_image(path):
                return path, None
            return path, open_media(path, pixel_range)  # which decodes a still image
        except InputError as error:
            return path, error

    for path, media in mapped_ahead(opened, files, FILE_THREADS):
        try:
            if isinstance(media, InputError):
                raise media
            media = media or open_media(path, pixel_range)
            for frame in read_ahead(media.frames) if media.fps else media.frames:
                yield Shot(path, media, frame)
        except InputError as error:
            yield Failure(path, error)


def _is_huge_image(path: Path) -> bool:
    if path.suffix.lower() in VIDEO_SUFFIXES or not path.is_file():
        return False
    with open_image(path) as image:
        return is_huge(*image.size)


def predicted(
    shots: Iterable[Shot | Failure],
    predict: Callable[[list[np.ndarray]], Sequence[Prediction]],
    batch_size: int,
) -> Iterator[Shot | Failure]:
    for batch in _batches(shots, batch_size):
        images = [each.frame.image for each in batch if isinstance(each, Shot)]
        began = time.perf_counter()
        try:
            results = iter(predict(images))
        except InputError as error:
            yield from (Failure(s.path, error) if isinstance(s, Shot) else s for s in batch)
            continue
        seconds = (time.perf_counter() - began) / max(len(images), 1)
        for each in batch:
            if isinstance(each, Shot):
                found = replace(next(results), frame=each.frame.number)
                each = replace(each, found=found, seconds=seconds)
            yield each


def _batches(shots: Iterable[Shot | Failure], size: int) -> Iterator[list[Shot | Failure]]:
    batch, pixels = [], 0
    for each in shots:
        batch.append(each)
        pixels += each.frame.image[..., 0].size if isinstance(each, Shot) else 0
        if len(batch) == size or pixels >= _PIXELS_A_BATCH:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch

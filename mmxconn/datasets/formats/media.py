"""The frames of image files, video files and .seq files."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.caltech.seq import SeqVideo
from mmxconn.datasets.formats.file_names import IMAGE_SUFFIXES, files_in
from mmxconn.datasets.formats.images import FULL_RANGE, PixelRange, read_image
from mmxconn.datasets.formats.video import USUAL_FPS, Video, upright_bgr
from mmxconn.errors import InputError
from mmxconn.names import printable

VIDEO_SUFFIXES = {
    *(".seq", ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf"),
    *(".ts", ".mts", ".m2ts", ".vob", ".3gp", ".flv", ".ogv", ".mxf", ".y4m", ".mjpeg"),
    *(".h264", ".h265", ".hevc"),
}
_NAMES_OF_A_KIND = 20  # a dataset's folder may hold a label file for every image


@dataclass(frozen=True)
class Frame:
    image: np.ndarray  # upright 8-bit BGR
    number: int | None = None  # in a video, from 0
    seconds: float = 0


@dataclass(frozen=True)
class Media:
    """`frames` decodes as it is read. `fps` is a video's average, and None for a still image."""

    frames: Iterator[Frame]
    count: int | None
    fps: float | None


def find_media(path: Path, leave_out: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """The file itself, or the images and videos in the folder at any depth. Others are logged."""
    if not path.is_dir():
        return [path]
    files, skipped = [], defaultdict(list)
    for file in (each for each in files_in(path) if not leave_out(each)):
        if (suffix := file.suffix.lower()) in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
            files.append(file)
        else:
            skipped[suffix].append(str(file.relative_to(path)))
    for names in skipped.values():
        more = len(names) - _NAMES_OF_A_KIND
        listed = ", ".join(names[:_NAMES_OF_A_KIND]) + (f" and {more} more" if more > 0 else "")
        message = f"{path}: skipped, as not a known kind of image or video: {listed}"
        logging.getLogger(__name__).warning(printable(message))
    if not files:
        raise InputError(f"{path}: holds no images or videos")
    return files


def open_media(path: Path, pixel_range: PixelRange = FULL_RANGE) -> Media:
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() == ".seq":
        seq = SeqVideo(path)
        fps = seq.fps if 0 < seq.fps < 1000 else USUAL_FPS
        frames = (Frame(seq[n].read(pixel_range), n, n / fps) for n in range(len(seq)))
        return Media(frames, len(seq), fps)
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        return Media(iter([Frame(read_image(path, pixel_range=pixel_range))]), 1, None)
    video = Video(path)
    frames = (
        Frame(upright_bgr(frame, pixel_range), number, seconds)
        for number, (frame, seconds) in enumerate(video.frames())
    )
    return Media(frames, video.count, video.fps)

"""The frames of image files, video files and .seq files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mmxconn.datasets.formats.caltech.seq import SeqVideo
from mmxconn.datasets.formats.file_names import IMAGE_SUFFIXES, files_in
from mmxconn.datasets.formats.images import read_image
from mmxconn.errors import InputError

VIDEO_SUFFIXES = {
    *(".seq", ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"),
    *(".mts", ".m2ts", ".3gp", ".flv"),
}
_USUAL_FPS = 30.0


@dataclass(frozen=True)
class Media:
    """`frames` decodes BGR images as it is read. `fps` is None for a still image."""

    frames: Iterator[np.ndarray]
    count: int | None
    fps: float | None


def find_media(path: Path) -> list[Path]:
    """The file itself, or the images and videos in the folder at any depth."""
    if not path.is_dir():
        return [path]
    if not (files := files_in(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES)):
        raise InputError(f"{path}: holds no images or videos")
    return files


def open_media(path: Path) -> Media:
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() == ".seq":
        video = SeqVideo(path)
        frames = (video[number].read() for number in range(len(video)))
        return Media(frames, len(video), video.fps if 0 < video.fps < 1000 else _USUAL_FPS)
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        return Media(map(read_image, [path]), 1, None)
    # Absolute, so that FFmpeg can't take the start of the name for a protocol.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise InputError(f"{path}: not a readable video")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store portrait videos on their side
    count = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
    fps = capture.get(cv2.CAP_PROP_FPS)
    decoded = _video_frames(capture, path, count)
    return Media(decoded, count or None, fps if 0 < fps < 1000 else _USUAL_FPS)


def _video_frames(capture: cv2.VideoCapture, path: Path, announced: int) -> Iterator[np.ndarray]:
    decoded = 0
    try:
        while (frame := capture.read()[1]) is not None:
            decoded += 1
            yield frame
    finally:
        capture.release()
    # Some containers only estimate their count, from the duration.
    if decoded == 0 or decoded < 0.9 * announced - 1:
        raise InputError(f"{path}: cut short or damaged after {decoded} of {announced} frames")

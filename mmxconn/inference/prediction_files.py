"""Writes predictions as they come: overlays, label PNGs and one COCO-style JSON file."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import Image

from mmxconn.atomic import atomic_write
from mmxconn.errors import InputError
from mmxconn.inference.prediction import ModelInfo, Prediction
from mmxconn.visualization.overlay import Box, box_palette, draw_overlay


def draw_prediction(
    image: np.ndarray, prediction: Prediction, info: ModelInfo, min_score: float
) -> np.ndarray:
    parts: dict[str, Any] = {}
    if prediction.label_map is not None:
        parts["label_map"] = prediction.label_map
        parts["mask_colours"] = zip(info.classes["seg"], info.palettes["seg"], strict=True)
    if prediction.boxes is not None:
        names, colours = info.classes["det"], box_palette(info.palettes["det"])
        parts["box_colours"] = zip(names, colours, strict=True)
        parts["boxes"] = [
            Box(box, f"{names[label]} {score:.2f}", colours[label])
            for box, score, label in prediction.detections()
            if score >= min_score
        ]
    return draw_overlay(image, **parts)


def save_label_map(label_map: np.ndarray, palette: list[list[int]], path: Path) -> None:
    """Pixels hold class indices; the palette is only how viewers show them."""
    image = Image.fromarray(label_map)
    image.putpalette(np.array(palette, np.uint8).tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, compress_level=3, bits=8)


class VideoFile:
    """An MP4 file, opened at its first frame."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = (
            path,
            round(fps, 2 if fps < 600 else 0),
        )  # the codec counts in 16 bits
        self._writer: cv2.VideoWriter | None = None

    def write(self, picture: np.ndarray) -> None:
        # The codec would cut off an odd last row or column.
        picture = np.pad(picture, [(0, side % 2) for side in picture.shape[:2]] + [(0, 0)])
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._size = picture.shape[1], picture.shape[0]
            name, codec = str(self._path.absolute()), cv2.VideoWriter.fourcc(*"mp4v")
            self._writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, self._fps, self._size)
            if not self._writer.isOpened():
                raise InputError(f"cannot write the video {self._path}")
        self._writer.write(cv2.resize(picture, self._size))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()


class _JsonList:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.count = file, 0

    def append(self, **entry: Any) -> int:
        """Write the entry under the next id, and return that."""
        self.count += 1
        text = json.dumps({"id": self.count, **entry})
        self.file.write(b"," * (self.count > 1) + b"\n" + text.encode())
        return self.count


class BoxesFile:
    def __init__(self, images: IO[bytes], annotations: IO[bytes]) -> None:
        self._images, self._annotations = _JsonList(images), _JsonList(annotations)

    def add(self, prediction: Prediction, size: tuple[int, ...]) -> None:
        frame = {} if prediction.frame is None else dict(frame=prediction.frame)
        image_id = self._images.append(
            file_name=str(prediction.path), width=size[1], height=size[0], **frame
        )
        columns = (prediction.boxes, prediction.scores, prediction.labels)
        for (x1, y1, x2, y2), score, label in zip(
            *(np.asarray(c).tolist() for c in columns), strict=True
        ):
            box = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            self._annotations.append(
                image_id=image_id,
                category_id=label + 1,
                bbox=box,
                area=round(box[2] * box[3], 2),
                iscrowd=0,
                score=round(score, 6),
            )


@contextmanager
def boxes_file(path: Path, class_names: list[str]) -> Iterator[BoxesFile]:
    """Both lists grow on disk. An interrupted job still gets a file of what it has done."""
    categories = [dict(id=number, name=name) for number, name in enumerate(class_names, start=1)]
    with (
        tempfile.TemporaryFile(dir=path.parent) as images,
        tempfile.TemporaryFile(dir=path.parent) as annotations,
    ):
        try:
            yield BoxesFile(images, annotations)
        finally:
            if images.tell():  # a job that did nothing leaves an earlier one's file
                _join(path, categories, dict(images=images, annotations=annotations))


def _join(path: Path, categories: list[dict], lists: dict[str, IO[bytes]]) -> None:
    with atomic_write(path) as file:
        file.write(f'{{"categories": {json.dumps(categories)}'.encode())
        for key, entries in lists.items():
            file.write(f',\n"{key}": ['.encode())
            entries.seek(0)
            shutil.copyfileobj(entries, file)
            file.write(b"]")
        file.write(b"}\n")

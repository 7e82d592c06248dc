"""Caltech's .vbb files: the boxes of one video, as a MAT struct."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.cache import cached_arrays
from mmxconn.datasets.formats.boxes.box_tables import visible_share
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class VideoAnnotations:
    """One row a box, sorted by frame."""

    frame_count: int
    frames: np.ndarray  # Counted from 0.
    boxes: np.ndarray  # float64 [left, top, width, height], as in the file.
    labels: np.ndarray  # 'person', 'people', 'person?', 'person-fa' or 'ignore'.
    visibility: np.ndarray  # inf where the file marks no visible part, i.e. unoccluded.
    occluded: np.ndarray


def read_vbb(path: Path) -> VideoAnnotations:
    """Read a .vbb file, parsing it only if it has changed since the last time."""
    return read_vbb_file(InputFile.on_disk(Path(path)))


def read_vbb_file(file: InputFile, archive: Path | None = None) -> VideoAnnotations:
    """As `read_vbb`. A zip's member is cached under its `archive`, which has a size and a date."""
    if archive is None:
        source, kind = file.path, "vbb-1"
    else:
        source, kind = archive, f"vbb-1-{file.path.parent.name}-{file.path.stem}"
    arrays = dict(cached_arrays(source, kind, lambda: _parse(file)))
    return VideoAnnotations(frame_count=int(arrays.pop("frame_count")), **arrays)


def _parse(file: InputFile) -> dict[str, np.ndarray]:
    content = file.read_mat()
    try:
        arrays = _to_arrays(content["A"][0, 0])
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.path}: not a .vbb file, which holds a struct A with nFrame, objLists and "
            f"objLbl ({type(error).__name__}: {error})"
        ) from error
    is_finite = np.isfinite(arrays["boxes"]).all(axis=1)
    if not is_finite.all():
        frame = arrays["frames"][is_finite.argmin()]
        raise InputError(f"{file.path}: a box of frame {frame} (counted from 0) is not finite")
    return arrays


def _to_arrays(video: Any) -> dict[str, np.ndarray]:
    frame_count = int(video["nFrame"].item())
    object_lists = video["objLists"].ravel()
    if len(object_lists) != frame_count:
        raise ValueError(f"nFrame is {frame_count}, but objLists has {len(object_lists)} frames")
    objects = [item for object_list in object_lists for item in object_list.ravel()]
    names = np.array(["".join(name.ravel()) for name in video["objLbl"].ravel()], dtype=str)
    ids = np.array([item["id"].item() for item in objects], dtype=np.int64)
    if (ids < 1).any():
        raise ValueError(f"object ids count from 1, got {ids.min()}")

    boxes, visible_boxes = np.zeros((2, len(objects), 4))
    for row, item in enumerate(objects):
        boxes[row] = item["pos"].reshape(4)
        if item["posv"].any():
            visible_boxes[row] = item["posv"].reshape(4)
    return {
        "frame_count": np.array(frame_count),
        "frames": np.repeat(np.arange(frame_count), [items.size for items in object_lists]),
        "boxes": boxes,
        "labels": names[ids - 1],
        "visibility": visible_share(boxes, visible_boxes),
        "occluded": np.array([item["occl"].any() for item in objects], dtype=bool),
    }

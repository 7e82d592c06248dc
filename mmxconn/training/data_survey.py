"""Reads every frame of a source, and counts what it holds."""

import hashlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mmxconn.config.sources import Source
from mmxconn.console.progress import progress
from mmxconn.datasets.base import FrameDataset
from mmxconn.errors import InputError

IGNORED = "(ignored)"
_THREADS = 4


@dataclass
class Survey:
    """One split of one source."""

    frames: int = 0
    boxes: Counter[str] = field(default_factory=Counter)
    pixels: Counter[str] = field(default_factory=Counter)
    images: dict[bytes, str] = field(default_factory=dict)  # a digest of the pixels -> the name
    faults: list[str] = field(default_factory=list)

    def add(self, other: "Survey") -> None:
        self.frames += other.frames
        self.boxes += other.boxes
        self.pixels += other.pixels
        self.images |= other.images
        self.faults += other.faults


def survey(source: Source, split: str) -> Survey:
    try:
        dataset = source.frames(split)
    except InputError as error:
        return Survey(faults=[str(error)])
    total = Survey(faults=list(dataset.faults))
    with ThreadPoolExecutor(_THREADS) as pool:
        frames = pool.map(partial(_survey_frame, dataset), range(len(dataset)))
        for frame in progress(frames, f"Reading {source.name}, {split}", len(dataset), "frames"):
            total.add(frame)
    return total


def _survey_frame(dataset: FrameDataset, index: int) -> Survey:
    try:
        frame = dataset.load_frame(index)
    except InputError as error:
        return Survey(faults=[str(error)])
    name = frame["img_path"]
    if name.endswith(".seq"):
        name += f" ({frame['img_id']})"
    result = Survey(frames=1, images={hashlib.sha256(frame["img"]).digest(): name})
    if "det" in dataset.tasks:
        names = dataset.classes("det")
        for label, ignored in zip(frame["gt_bboxes_labels"], frame["gt_ignore_flags"], strict=True):
            result.boxes[IGNORED if ignored else names[label]] += 1
    if "seg" in dataset.tasks:
        counts = np.bincount(frame["gt_seg_map"].ravel(), minlength=256).tolist()
        result.pixels.update(dict(zip(dataset.classes("seg"), counts, strict=False)))
        result.pixels[IGNORED] = counts[255]
    return result

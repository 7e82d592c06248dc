"""Caltech Pedestrian (Dollár, Wojek, Schiele and Perona 2012), read from .seq and .vbb."""

import glob
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.formats.caltech.seq import SeqVideo
from mmxconn.datasets.formats.caltech.vbb import read_vbb
from mmxconn.datasets.listing import Findings
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS

_TRAIN_SETS = [f"set{number:02}" for number in range(6)]
_TEST_SETS = [f"set{number:02}" for number in range(6, 11)]
_TRAIN_STRIDE, _TEST_STRIDE = 3, 30


@DATASETS.register_module()
class CaltechDataset(FrameDataset):
    """Every 3rd frame of set00-05 to train, and every 30th of set06-10 to test.

    Unoccluded `person` boxes of `min_height` or more are positives; other people are ignore
    regions. `MissRate` reads its own ground truth from the same .vbb files.
    """

    METAINFO = dict(classes=("person",), palette=[(220, 20, 60)])
    LAYOUT = """
    caltech/set00/V000.seq               (set00-05 to train, set06-10 to test)
    caltech/annotations/set00/V000.vbb

at any depth, from https://data.caltech.edu/records/f6rph-90m20"""
    tasks = ("det",)

    def __init__(self, *, min_height: float = 50, **kwargs: Any) -> None:
        self.min_height = min_height
        self._videos: dict[str, SeqVideo] = {}
        super().__init__(**kwargs)

    def _find(self, suffix: str, sets: list[str]) -> dict[str, Path]:
        """Files by video name. Archives unpack to different depths, and people link folders in."""
        found: dict[str, Path] = {}
        pattern = f"**/set[0-9][0-9]/V[0-9][0-9][0-9]{suffix}"
        for name in sorted(glob.glob(pattern, root_dir=self.root, recursive=True)):
            path = self.root / name
            if path.parent.name in sets:
                first = found.setdefault(f"{path.parent.name}/{path.stem}", path)
                if not first.samefile(path):
                    raise InputError(f"{first} and {path} are the same video's; keep one of them")
        return dict(sorted(found.items()))

    def list_frames(self, test_set: bool, findings: Findings) -> list[dict]:
        sets = _TEST_SETS if test_set else _TRAIN_SETS
        videos, annotations = self._find(".seq", sets), self._find(".vbb", sets)
        present = {path.parent.name for path in videos.values()}
        for name in sorted(videos.keys() ^ annotations.keys()):
            if name.partition("/")[0] in present:
                raise self.missing(f"{name}.{'vbb' if name in videos else 'seq'} is missing")
        if videos and (absent := [name for name in sets if name not in present]):
            message = f"{self.root} lacks {', '.join(absent)}: this is only a part of Caltech."
            findings.warnings.append(message)
        frames = []
        for name, path in videos.items():
            findings.facts["ann_file"] = str(annotations[name].parent.parent)
            stride = _TEST_STRIDE if test_set else _TRAIN_STRIDE
            frames += self._video_frames(name, SeqVideo(path), annotations[name], stride)
        return frames

    def _video_frames(self, name: str, video: SeqVideo, vbb: Path, stride: int) -> list[dict]:
        labels = read_vbb(vbb)
        numbers = range(stride - 1, labels.frame_count, stride)
        if numbers and numbers[-1] >= len(video):
            raise InputError(
                f"{video.path} has {len(video)} frames, but {vbb} labels {labels.frame_count}"
            )
        corners = np.hstack([labels.boxes[:, :2], labels.boxes[:, :2] + labels.boxes[:, 2:]])
        positive = (
            (labels.labels == "person") & ~labels.occluded & (labels.boxes[:, 3] >= self.min_height)
        )
        return [
            dict(
                img_id=f"{name}/I{number:05}",
                img_path=str(video.path),
                frame_number=number,
                width=video.width,
                height=video.height,
                group=name,
                instances=[
                    dict(bbox=corners[row].tolist(), bbox_label=0, ignore_flag=not positive[row])
                    for row in range(*np.searchsorted(labels.frames, [number, number + 1]))
                    if labels.labels[row] != "person-fa"
                ],
            )
            for number in numbers
        ]

    def choose_frames(self) -> np.ndarray:
        rows = super().choose_frames()
        self._metainfo.update(self.listing.findings.facts)
        numbers = np.array(self.listing.column("frame_number"))[rows]
        return rows if self.split == "train" else rows[(numbers + 1) % _TEST_STRIDE == 0]

    def decode_image(self, frame: dict) -> np.ndarray:
        if (path := frame["img_path"]) not in self._videos:
            self._videos[path] = SeqVideo(path)
        return self._videos[path][frame["frame_number"]].read(self.pixel_range)

"""What all of the project's datasets have in common."""

import hashlib
import os
import pickle
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset

from mmxconn.datasets.formats.images import read_image, read_image_size
from mmxconn.datasets.formats.masks import read_mask
from mmxconn.datasets.holdout import held_out, in_fold
from mmxconn.errors import InputError

SPLITS = ("train", "val", "test")


def data_folder() -> Path:
    return Path(os.environ.get("MMXCONN_DATA") or "data")


class FrameDataset(BaseDataset):
    """Frames with boxes, masks or both.

    A subclass lists the frames of the public training or test set, as dicts with `img_id`,
    `img_path`, optionally `group` (the video or city), and `instances` (as in mmdet),
    `seg_map_path` or both.

    Args:
        data_root: The dataset's folder; a relative one lies in `data/` or `$MMXCONN_DATA`.
        split: `val` is a held-out part of the public training set, and `train` is the rest.
        val_share: Roughly how much is held out.
        fold: (k, n) for cross-validation: the k-th of n parts of the public training set, counted
            from 0, stands in for the test set.
        collect_faults: Leave broken files out and list them in `faults`, in place of an error.
        pixel_range: The values of an image of more than 8 bits that become 0 and 255.
    """

    LAYOUT = ""  # the expected folder tree and where to get it, for error messages
    data_list: list[dict]
    tasks: tuple[str, ...] = ()
    has_named_test_set = True  # False where a rule, not the data, chooses the test images
    mask_labels: dict = {}  # a mask file's values -> class indices

    def __init__(
        self,
        *,
        data_root: str,
        split: str = "train",
        val_share: float = 0.1,
        fold: Sequence[int] | None = None,
        collect_faults: bool = False,
        pixel_range: Sequence[int] = (0, 65535),
        **kwargs: Any,
    ) -> None:
        if split not in SPLITS:
            raise InputError(f"split is {split!r}; expected one of {SPLITS}")
        if not 0 <= val_share < 1:
            raise InputError(f"val_share is {val_share}; expected at least 0 and less than 1")
        self.root = data_folder() / Path(data_root).expanduser()
        self.split, self.val_share, self.fold = split, val_share, fold
        self.collect_faults = collect_faults
        self.pixel_range = (pixel_range[0], pixel_range[1])
        self.faults: list[str] = []
        super().__init__(data_root=str(self.root), test_mode=split != "train", **kwargs)

    def task_metainfo(self, task: str) -> dict:
        """`classes` and `palette` of the boxes (`det`) or masks (`seg`). Known before loading."""
        return self.metainfo

    def classes(self, task: str) -> tuple[str, ...]:
        return tuple(self.task_metainfo(task)["classes"])

    def list_frames(self, test_set: bool) -> list[dict]:
        raise NotImplementedError

    def missing(self, what: str) -> InputError:
        what = what if self.root.is_dir() else "no such folder"
        return InputError(
            f"{self.root.absolute()}: {what}. {type(self).__name__} expects\n{self.LAYOUT}\n"
            "Datasets lie in data/, or in the folder that MMXCONN_DATA or `data_root` names."
        )

    def load_data_list(self) -> list[dict]:
        test_set = self.split == "test" and self.fold is None
        frames = self.list_frames(test_set=test_set)
        if not frames and not self.faults:
            raise self.missing(f"no {'test' if test_set else 'training'} images")
        if self.fold is not None:
            is_test = in_fold(_groups(frames), *self.fold, origin=self.root)
            frames = list(compress(frames, is_test if self.split == "test" else ~is_test))
        if self.split == "test":
            return frames
        is_val = held_out(_groups(frames), self.val_share)
        return list(compress(frames, is_val if self.split == "val" else ~is_val))

    def _serialize_data(self) -> tuple[np.ndarray, np.ndarray]:
        # mmengine's own runs a slow garbage collection, and fails on an empty `val` split.
        packed = [pickle.dumps(frame) for frame in self.data_list]
        self.data_list = []
        return np.frombuffer(b"".join(packed), np.uint8), np.cumsum(
            list(map(len, packed)), dtype=int
        )

    def frames(self) -> Iterator[dict]:
        return map(self.get_data_info, range(len(self)))

    def image_sizes(self) -> np.ndarray:
        """(N, 2): each frame's width and height as decoded."""
        sizes = [
            self.decode_image(frame).shape[1::-1]
            if "seq_frame" in frame
            else read_image_size(Path(frame["img_path"]))
            for frame in self.frames()
        ]
        return np.array(sizes, np.int64).reshape(-1, 2)

    def image_digests(self) -> np.ndarray:
        """(N,) int64: names each frame's image by its content."""
        return np.array(list(map(_image_digest, self.frames())), np.int64)

    def frame_digests(self) -> dict[str, str]:
        """By `img_id`: names the image and its labels. Paths and dates play no part."""
        digests = {}
        for frame in self.frames():
            files = [_file_digest(path) for key, path in frame.items() if key.endswith("_path")]
            text = repr((_image_digest(frame), files, frame.get("instances")))
            digests[frame["img_id"]] = hashlib.sha256(text.encode()).hexdigest()[:16]
        return digests

    def describe(self) -> str:
        """One line with the split's size and its classes."""
        return f"{len(self):,} images"

    def decode_image(self, frame: dict) -> np.ndarray:
        return read_image(frame["img_path"])

    def decode_mask(self, frame: dict) -> np.ndarray:
        return read_mask(frame["seg_map_path"], self.mask_labels)

    def load_frame(self, index: int) -> dict:
        """The decoded image and labels, under the keys that mmdet's transforms use."""
        frame = self.get_data_info(index)
        image = self.decode_image(frame)
        frame.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        if "det" in self.tasks:
            frame.update(_box_arrays(frame.pop("instances")))
        if "seg" in self.tasks:
            mask = self.decode_mask(frame)
            if mask.shape != image.shape[:2]:
                raise InputError(
                    f"{frame['seg_map_path']}: the mask is {mask.shape[1]}x{mask.shape[0]}, but "
                    f"{frame['img_path']} is {image.shape[1]}x{image.shape[0]}"
                )
            frame.update(gt_seg_map=mask, seg_classes=self.classes("seg"))
        return frame

    def prepare_data(self, idx: int) -> Any:
        """One sample; or a list, where a transform cuts several from the frame."""
        result: Any = self.load_frame(idx)
        for transform in self.pipeline.transforms:
            if isinstance(result, list):
                result = [cut for cut in map(transform, result) if cut is not None] or None
            else:
                result = transform(result)
            if result is None:
                break
        return result


def _image_digest(frame: dict) -> int:
    number = frame["seq_frame"].number if "seq_frame" in frame else 0
    digest = hashlib.sha256(f"{_file_digest(frame['img_path'])}{number}".encode()).digest()
    return int.from_bytes(digest[:8], "big", signed=True)


def _file_digest(path: str) -> str:
    status = os.stat(path)
    return _digest_of_version(os.path.abspath(path), status.st_size, status.st_ctime_ns)


@cache
def _digest_of_version(path: str, *version: int) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _groups(frames: Sequence[dict]) -> list[str]:
    return [frame.get("group", frame["img_id"]) for frame in frames]


def _box_arrays(instances: Sequence[dict]) -> dict[str, np.ndarray]:
    return dict(
        gt_bboxes=np.array([each["bbox"] for each in instances], np.float32).reshape(-1, 4),
        gt_bboxes_labels=np.array([each["bbox_label"] for each in instances], np.int64),
        gt_ignore_flags=np.array([each["ignore_flag"] for each in instances], bool),
    )

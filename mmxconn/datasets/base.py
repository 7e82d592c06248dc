"""What all of the project's datasets have in common."""

import copy
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset

from mmxconn.cache import remembered_rows
from mmxconn.console.progress import progress
from mmxconn.datasets.contents import once_per_file, version_of
from mmxconn.datasets.formats.images import FULL_RANGE, read_image, read_image_size
from mmxconn.datasets.formats.masks import read_mask, read_mask_values
from mmxconn.datasets.formats.reduction import Reduction
from mmxconn.datasets.frame_cache import FrameCache
from mmxconn.datasets.holdout import held_out, in_fold
from mmxconn.datasets.large_frames import LargeFrame, largest_scale, reduction_factor
from mmxconn.datasets.listing import Findings, Listing
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError

_FAULTS_SHOWN = 10
_MASKS_DESCRIBED = (20, 300)  # the second only where the first lack a class
SPLITS = ("train", "val", "test")


def data_folder() -> Path:
    return Path(os.environ.get("MMXCONN_DATA") or "data")


class FrameDataset(BaseDataset):
    """Frames with boxes, masks or both.

    A subclass lists the frames of the public training or test set, as dicts with `img_id`,
    `img_path`, optionally `group` (the video or city), and `instances` (as in mmdet),
    `seg_map_path` or both. Other fields are plain JSON. The list is made once, and again only
    after a change to one of `input_paths` or to an argument.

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
    # The arguments that have no effect on `list_frames`.
    USE_ONLY: tuple[str, ...] = (
        *("split", "val_share", "fold", "collect_faults", "pixel_range"),
        *("pipeline", "indices", "lazy_init"),
    )
    tasks: tuple[str, ...] = ()
    has_named_test_set = True  # False where a rule, not the data, chooses the test images
    mask_labels: dict = {}  # a mask file's values -> class indices
    frame_cache: FrameCache | None = None  # lent by the training loop
    cache_prefix = ""  # tells its frames from other sources' there

    listing: Listing  # may hold other splits' frames too
    rows: np.ndarray  # this split's frames in it
    _arguments: dict[str, Any]
    _fully_initialized: bool

    def __new__(cls, **arguments: Any) -> "FrameDataset":
        # Taken here, so that no subclass can forget an argument and get a stale listing.
        dataset = super().__new__(cls)
        dataset._arguments = {k: v for k, v in sorted(arguments.items()) if k not in cls.USE_ONLY}
        return dataset

    def __init__(
        self,
        *,
        data_root: str,
        split: str = "train",
        val_share: float = 0.1,
        fold: Sequence[int] | None = None,
        collect_faults: bool = False,
        pixel_range: Sequence[int] = FULL_RANGE,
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

    def list_frames(self, test_set: bool, findings: Findings) -> Iterable[dict]:
        """Not called where the cache has the result: leave all else it learns in `findings`."""
        raise NotImplementedError

    def input_paths(self, test_set: bool) -> list[Path]:
        """The files and folders that `list_frames` reads or looks for, the images' first."""
        return [self.root]

    def missing(self, what: str) -> InputError:
        what = what if self.root.is_dir() else "no such folder"
        return InputError(
            f"{self.root.absolute()}: {what}. {type(self).__name__} expects\n{self.LAYOUT}\n"
            "Datasets lie in data/, or in the folder that MMXCONN_DATA or `data_root` names."
        )

    def listed(self, test_set: bool) -> Listing:
        """The training or the test set. Its faults are raised, or added to `faults`."""
        kind, root = type(self), [self.root, self.root.absolute()]
        name = json.dumps([kind.__name__, self._arguments, root, test_set], default=str)
        listing = Listing.of(
            name,
            self.input_paths(test_set),
            lambda findings: self.list_frames(test_set, findings),
            _code_version(kind.__module__),
        )
        faults = listing.findings.faults
        if faults and not self.collect_faults:
            more = len(faults) - _FAULTS_SHOWN
            ending = [f"... and {more} more, which tools/check_data.py lists"] * (more > 0)
            raise InputError("\n".join(faults[:_FAULTS_SHOWN] + ending))
        self.faults = list(dict.fromkeys(self.faults + faults))
        return listing

    def was_trained_elsewhere(self, trained_on: np.ndarray) -> bool:
        """Whether it needs `trained_elsewhere=True`, lest it divide what is left of it anew.

        That is so if only its held-out folders are here, and a model trained on none of them.
        """
        return False

    def choose_frames(self) -> np.ndarray:
        """Set `listing`, and return this split's rows in it."""
        test_set = self.split == "test" and self.fold is None
        self.listing = self.listed(test_set)
        if not len(self.listing) and not self.faults:
            raise self.missing(f"no {'test' if test_set else 'training'} images")
        names = zip(self.listing.column("group"), self.listing.column("img_id"), strict=True)
        groups = np.array([group or name for group, name in names], object)
        rows = np.arange(len(groups))
        if self.fold is not None:
            is_test = in_fold(groups.tolist(), *self.fold, origin=self.root)
            rows = rows[is_test == (self.split == "test")]
        if self.split == "test":
            return rows
        return rows[held_out(groups[rows].tolist(), self.val_share) == (self.split == "val")]

    def full_init(self) -> None:
        if not self._fully_initialized:
            self.rows = self.choose_frames()
            self._fully_initialized = True
            if self._indices is not None:
                self.get_subset_(self._indices)

    def get_subset_(self, indices: Sequence[int] | int) -> None:
        """As in mmengine: these frames, or for a number the first so many (the last, below 0)."""
        self.full_init()
        if isinstance(indices, int):
            self.rows = self.rows[:indices] if indices >= 0 else self.rows[indices:]
        else:
            self.rows = self.rows[list(indices)]

    def get_subset(self, indices: Sequence[int] | int) -> "FrameDataset":
        subset = copy.copy(self)
        subset.get_subset_(indices)
        return subset

    def __len__(self) -> int:
        self.full_init()
        return len(self.rows)

    def get_data_info(self, idx: int) -> dict:
        index = range(len(self))[idx]
        return {**self.listing.frame(self.rows[index]), "sample_idx": index}

    def frames(self) -> Iterator[dict]:
        return map(self.get_data_info, range(len(self)))

    def image_sizes(self) -> np.ndarray:
        """(N, 2): each frame's width and height as decoded."""
        self.full_init()
        return self.listing.derived("image sizes", self._read_sizes)[self.rows]

    def _read_sizes(self) -> np.ndarray:
        columns = zip(*map(self.listing.column, ("img_path", "width", "height")), strict=True)
        with once_per_file("size", self.listing.folder, read_image_size) as size_of:
            sizes = [
                (width, height) if width else size_of(Path(path))
                for path, width, height in progress(columns, "Reading sizes", len(self.listing))
            ]
        return np.array(sizes, np.int64).reshape(-1, 2)

    def image_digests(self) -> np.ndarray:
        """(N,) int64: names each frame's image by its content."""
        self.full_init()
        return self.listing.image_digests()[self.rows]

    def frame_digests(self) -> dict[str, str]:
        """By `img_id`: names the image and its labels. Paths and dates play no part."""
        self.full_init()
        names, digests = self.listing.column("img_id"), self.listing.frame_digests().tolist()
        return {names[row]: f"{digests[row] % 2**64:016x}" for row in self.rows.tolist()}

    def counted_boxes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every box that is not an ignore region: its frame's index, its corners and its label."""
        self.full_init()
        starts = self.listing.box_starts[self.rows]
        counts = self.listing.box_starts[self.rows + 1] - starts
        frames = np.repeat(np.arange(len(self)), counts)
        boxes = np.arange(len(frames)) + (starts - (counts.cumsum() - counts))[frames]
        frames, boxes = (each[~self.listing.ignored[boxes]] for each in (frames, boxes))
        return frames, self.listing.boxes[boxes], self.listing.labels[boxes]

    def pixel_counts(self, rows: Sequence[int], *, strict: bool = True) -> np.ndarray:
        """(rows of `listing`, mask classes). A mask is decoded only if it has never been counted.

        A broken mask is an error, or without `strict` has no pixels.
        """
        class_count, digests = len(self.classes("seg")), self.listing.frame_digests()
        counts = np.zeros((len(rows), class_count), np.int64)
        meaning = (self.listing.name, self.classes("seg"), self.mask_labels)
        with remembered_rows(f"pixels {meaning} {_code_version(type(self).__module__)}") as known:
            for index, row in enumerate(progress(rows, "Reading masks")):
                if (key := int(digests[row])) not in known:
                    try:
                        mask = self.decode_mask(self.listing.frame(row))
                    except InputError:
                        if strict:
                            raise
                        continue
                    known[key] = np.bincount(mask.ravel(), minlength=class_count)[:class_count]
                counts[index] = known[key]
        return counts

    def mask_classes_in(self, rows: Sequence[int]) -> np.ndarray:
        """(rows of `listing`, mask classes): True where a frame has the class."""
        return self.pixel_counts(rows, strict=False) > 0

    def sampled_pixel_counts(self) -> tuple[int, np.ndarray]:
        """The size of an even sample of the masks, and each class's pixels in it."""
        self.full_init()
        for most in _MASKS_DESCRIBED:
            rows = evenly_spaced(self.rows.tolist(), most)
            counts = self.pixel_counts(rows, strict=False).sum(axis=0)
            if counts.all():
                break
        return len(rows), counts

    def describe(self) -> str:
        """One line with the split's size and its classes."""
        parts = [f"{len(self):,} image{'s' * (len(self) != 1)}"]
        if len(self) and "det" in self.tasks:
            names = self.classes("det")
            counts = np.bincount(self.counted_boxes()[2], minlength=len(names))
            listed = (f"{name} {count:,}" for name, count in zip(names, counts, strict=False))
            parts.append(f"boxes: {', '.join(listed)}")
        if len(self) and "seg" in self.tasks:
            masks, counts = self.sampled_pixel_counts()
            shares = zip(self.classes("seg"), 100 * counts / (counts.sum() or 1), strict=True)
            listed = (f"{name} {share:.{2 + (share > 99)}g}%" for name, share in shares)
            sample = f" in {masks} of the masks" * (masks < len(self))
            parts.append(f"pixels{sample}: {', '.join(listed)}")
        return "; ".join(parts)

    def decode_image(self, frame: dict) -> np.ndarray:
        factor = reduction_factor(frame)
        return read_image(frame["img_path"], pixel_range=self.pixel_range, jpeg_factor=factor)

    def decode_mask(self, frame: dict) -> np.ndarray:
        return read_mask(frame["seg_map_path"], self.mask_labels)

    def decode_instances(self, frame: dict) -> np.ndarray | None:
        """Like the mask, with a number above 0 for each object, and 0 for crowds and all else.
        None where the labels don't tell objects apart."""
        if "instance_map_path" not in frame:
            return None
        ids = read_mask_values(frame["instance_map_path"]).astype(np.int32)
        return ids * (ids >= 1000)  # Cityscapes' rule: a class's id, then three digits

    def load_frame(self, index: int) -> dict:
        """The decoded image and labels, under the keys that mmdet's transforms use."""
        frame = self.get_data_info(index)
        image = self.decode_image(frame)
        frame.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        if "det" in self.tasks:
            frame.update(_box_arrays(frame.pop("instances")))
        if "seg" in self.tasks:
            frame.update(gt_seg_map=self._fitting_mask(frame), seg_classes=self.classes("seg"))
        return frame

    def _fitting_mask(self, frame: dict) -> np.ndarray:
        mask, (height, width) = self.decode_mask(frame), frame["ori_shape"]
        if mask.shape != (height, width):
            raise InputError(
                f"{frame['seg_map_path']}: the mask is {mask.shape[1]}x{mask.shape[0]}, but "
                f"{frame['img_path']} is {width}x{height}"
            )
        return mask

    def reduction_for(self, index: int, scale: float) -> Reduction | None:
        """For a large frame that training needs at no more than `scale`; None for any other."""
        return None

    def _load_large_frame(self, index: int, reduction: Reduction) -> dict:
        frame = self.get_data_info(index)
        large = LargeFrame(reduction, self.frame_cache, f"{self.cache_prefix}{index}")
        frame.update(large=large, ori_shape=(reduction.height, reduction.width))
        frame.update(img=large.image(lambda: self.decode_image(frame)), img_shape=reduction.shape)
        if "det" in self.tasks:
            frame.update(_box_arrays(frame.pop("instances")))
            frame["gt_bboxes"] = reduction.boxes(frame["gt_bboxes"])
        if "seg" in self.tasks:
            mask = large.mask("mask", lambda: self._fitting_mask(frame))
            frame.update(gt_seg_map=mask, seg_classes=self.classes("seg"))
        return frame

    def prepare_data(self, idx: int) -> Any:
        """One sample; or a list, where a transform cuts several from the frame."""
        scale = largest_scale(self.pipeline.transforms)
        reduction = self.reduction_for(idx, scale) if scale else None
        result: Any = self._load_large_frame(idx, reduction) if reduction else self.load_frame(idx)
        for transform in self.pipeline.transforms:
            if isinstance(result, list):
                result = [cut for cut in map(transform, result) if cut is not None] or None
            else:
                result = transform(result)
            if result is None:
                break
        return result


@cache
def _code_version(module: str) -> str:
    """In a checkout, the readers change while the package's version number stays."""
    own_file = getattr(sys.modules.get(module), "__file__", None) or __file__
    return version_of([Path(__file__).parent, Path(own_file)])


def _box_arrays(instances: Sequence[dict]) -> dict[str, np.ndarray]:
    return dict(
        gt_bboxes=np.array([each["bbox"] for each in instances], np.float32).reshape(-1, 4),
        gt_bboxes_labels=np.array([each["bbox_label"] for each in instances], np.int64),
        gt_ignore_flags=np.array([each["ignore_flag"] for each in instances], bool),
    )

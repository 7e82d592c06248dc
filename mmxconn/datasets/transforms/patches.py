"""Cuts training patches from a decoded frame."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.datasets.large_frames import reduction_factor
from mmxconn.datasets.scales import resize_image, resize_mask
from mmxconn.errors import InputError
from mmxconn.registry import TRANSFORMS

_IMAGENET_MEAN_BGR = (104, 116, 124)


@TRANSFORMS.register_module()
class RandomPatches(BaseTransform):
    """Returns a list of `count` patches. Only their own pixels are resized, never the frame.

    Args:
        size: Width and height. A frame that is too small is padded with unlabelled pixels.
        scale: Patch pixels for each frame pixel.
        zoom: Range of a random further factor on `scale`.
        stretch: The width changes by up to this factor against the height, either way.
        focus: Share of the patches placed on a box, or on a pixel of one of `focus_classes`.
            Without boxes, those are by default all classes.
        focus_by_class: Each box class of a frame is as likely to be chosen, not each box.
        min_visible: A box with less than this share inside the patch becomes an ignore region.
    """

    def __init__(
        self,
        *,
        size: tuple[int, int],
        count: int = 1,
        scale: float = 1.0,
        zoom: tuple[float, float] = (1.0, 1.0),
        stretch: float = 1.0,
        focus: float = 0.0,
        focus_classes: Sequence[str] = (),
        focus_by_class: bool = False,
        min_visible: float = 0.7,
    ) -> None:
        if count < 1 or min(*size, scale, *zoom, stretch) <= 0:
            raise InputError(
                f"patch settings must be positive, got count={count}, size={size}, scale={scale}, "
                f"zoom={zoom}, stretch={stretch}"
            )
        self.size, self.count = np.array(size), count
        self.scale, self.zoom, self.stretch = scale, zoom, stretch
        self.focus, self.focus_classes, self.min_visible = focus, focus_classes, min_visible
        self.focus_by_class = focus_by_class

    @property
    def largest_scale(self) -> float:
        return self.scale * max(self.zoom) * max(self.stretch, 1 / self.stretch)

    def transform(self, results: dict) -> list[dict]:
        focused = np.random.rand(self.count) < self.focus
        targets = self._targets(results) if focused.any() else []
        return [
            self._cut(results, _choose(targets, results) if on_target and targets else None)
            for on_target in focused
        ]

    def _targets(self, frame: dict) -> list[np.ndarray | int]:
        """What a focused patch may be placed on: the boxes, or each class's value in the mask."""
        targets: list[np.ndarray | int] = []
        if not self.focus_classes and "gt_bboxes" in frame:
            boxes = frame["gt_bboxes"][~frame["gt_ignore_flags"]]
            groups = frame["gt_bboxes_labels"][~frame["gt_ignore_flags"]] * self.focus_by_class
            targets = [boxes[groups == group] for group in np.unique(groups)]
            if not frame.get("has_only_made_boxes"):  # or a mask's other classes would lose out
                return targets
        classes = frame.get("seg_classes", ())
        if unknown := [name for name in self.focus_classes if name not in classes]:
            raise InputError(f"focus_classes has {unknown}, but the masks' classes are {classes}")
        values = dict(zip(classes, frame.get("seg_values", range(len(classes))), strict=True))
        if not values:
            return targets
        counts = cv2.calcHist([frame["gt_seg_map"]], [0], None, [256], [0, 256]).ravel()
        wanted = (values[name] for name in self.focus_classes or classes)
        return targets + [value for value in wanted if counts[value]]

    def _cut(self, frame: dict, target: np.ndarray | None) -> dict:
        frame_size = np.array(frame["img"].shape[1::-1])
        factor = reduction_factor(frame)
        scale = self.scale * factor * np.exp(np.random.uniform(*np.log(self.zoom)))
        scales = scale * np.array([self.stretch ** np.random.uniform(-1, 1), 1])
        window = np.clip(np.round(self.size / scales), 1, frame_size).astype(int)
        low, high = np.zeros(2), frame_size - window
        if target is not None:
            # The window holds the target, or lies within a target that is larger than itself.
            low, high = np.clip(np.sort([target[2:] - window, target[:2]], axis=0), low, high)
        corner = np.random.randint(low.astype(int), high.astype(int) + 1)
        rows, columns = (slice(corner[axis], corner[axis] + window[axis]) for axis in (1, 0))
        filled = np.where(window < frame_size, self.size, np.round(window * scales))
        filled = np.clip(filled, 1, self.size).astype(int)
        width, height = filled.tolist()

        patch = dict(frame, img_shape=tuple(self.size[::-1].tolist()))
        patch["scale_factor"] = tuple((filled / window / factor).tolist())
        image = resize_image(frame["img"][rows, columns], width, height)
        patch["img"] = self._pad(image, _IMAGENET_MEAN_BGR)
        if "gt_seg_map" in frame:
            mask = resize_mask(frame["gt_seg_map"][rows, columns], width, height)
            patch["gt_seg_map"] = self._pad(mask, (IGNORED,))
        if "gt_bboxes" in frame:
            patch.update(self._move_boxes(frame, corner, window, filled / window))
        return patch

    def _pad(self, array: np.ndarray, value: tuple[int, ...]) -> np.ndarray:
        right, bottom = (self.size - array.shape[1::-1]).tolist()
        return cv2.copyMakeBorder(array, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=value)

    def _move_boxes(
        self, frame: dict, corner: np.ndarray, window: np.ndarray, scales: np.ndarray
    ) -> dict[str, np.ndarray]:
        whole = frame["gt_bboxes"].reshape(-1, 2, 2).clip(0, frame["img"].shape[1::-1]) - corner
        inside = whole.clip(0, window)
        whole_area, area = ((boxes[:, 1] - boxes[:, 0]).prod(axis=1) for boxes in (whole, inside))
        ignored = frame["gt_ignore_flags"] | (area < self.min_visible * whole_area)
        kept = area > 0
        return dict(
            gt_bboxes=(inside * scales).reshape(-1, 4)[kept].astype(np.float32),
            gt_bboxes_labels=frame["gt_bboxes_labels"][kept],
            gt_ignore_flags=ignored[kept],
        )


def _choose(targets: list[np.ndarray | int], frame: dict) -> np.ndarray:
    """A box to hold. Each class is as likely as any other, which favours the rare ones."""
    target = targets[np.random.randint(len(targets))]
    if isinstance(target, np.ndarray):
        return target[np.random.randint(len(target))]
    # By way of its row, since a list of a large class's pixels takes longer than all the rest.
    inside = (frame["gt_seg_map"] == target).view(np.uint8)
    row_ends = cv2.reduce(inside, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).cumsum()
    number = np.random.randint(int(row_ends[-1]))
    y = np.searchsorted(row_ends, number, side="right")
    x = np.flatnonzero(inside[y])[number - row_ends[y]]
    return np.array([x, y, x + 1, y + 1])

"""Makes one frame's missing labels: from those that it has, or with teachers."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from mmxconn.completion.labels import Boxes, MaskValues
from mmxconn.completion.masks_from_boxes import narrowed_by_boxes
from mmxconn.completion.sam import Sam
from mmxconn.completion.teachers import (
    added_boxes,
    allowed_by_mask,
    detected,
    filled_mask,
    predicted,
)
from mmxconn.config.completion import Gaps, Options, object_shape
from mmxconn.config.plan import Network
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS
from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.datasets.made_labels import MadeLabels
from mmxconn.datasets.mask_boxes import boxes_in, unlabelled_regions
from mmxconn.models import MultiTaskDetector
from mmxconn.models.branches.segmentation import SegmentationBranch
from mmxconn.registry import TRANSFORMS, build_in_own_scope


class Maker:
    """Works on one source's training frames, in the classes of `network`."""

    tasks: tuple[str, ...]  # those that it makes labels for

    def __init__(self, network: Network, gaps: Gaps) -> None:
        self.network, self.gaps, self.source = network, gaps, network.source(gaps.name)
        self.frames = network.training_frames(self.source)
        self._renumber = build_in_own_scope(TRANSFORMS, network.to_model_classes(self.source))
        self.true_values = MaskValues(
            len(network.classes.get("seg", ())), self._renumber.label_groups
        )
        self._values_if_present, becomes = self.true_values.without(gaps.absent_masks)
        self._not_absent = becomes[IGNORED]  # all that is known of a pixel without a true mask
        self.values, _ = self._values_if_present.without(set(gaps.to_masks.values()))

    def frame(self, index: int) -> dict:
        """With its true labels."""
        return self._renumber(self.frames.load_frame(index))

    def make(self, frame: dict) -> tuple[Boxes, np.ndarray | None]:
        """The boxes to add, and the mask to use if `tasks` has `seg`."""
        raise NotImplementedError

    def known_classes(self, found: set[int]) -> set[int]:
        """The box classes whose absence may now be taught, given those that got any box."""
        return {*self.gaps.boxed, *self.gaps.to_boxes}

    def _narrowed(self, frame: dict, sam: Sam | None = None) -> np.ndarray:
        if (mask := frame.get("gt_seg_map")) is None:
            mask = np.full(frame["img"].shape[:2], self._not_absent, np.uint8)
        outline = partial(sam.outline, frame["img"]) if sam else None
        return narrowed_by_boxes(
            mask, self._values_if_present, Boxes.in_frame(frame), self.gaps.to_masks, outline
        )


class FromLabels(Maker):
    def __init__(self, network: Network, gaps: Gaps, sam: Sam | None) -> None:
        super().__init__(network, gaps)
        self.tasks, self._sam = gaps.from_labels, sam
        sources = network.sources_of("train")
        self._shapes = {
            label: object_shape(network.classes["det"][label], sources, self.source.scale)
            for label in gaps.to_boxes
        }

    def make(self, frame: dict) -> tuple[Boxes, np.ndarray | None]:
        boxes = self._boxes(frame) if self.gaps.to_boxes else Boxes()
        return boxes, self._narrowed(frame, self._sam) if "seg" in self.tasks else None

    def _boxes(self, frame: dict) -> Boxes:
        mask, instances = frame["gt_seg_map"], self.frames.decode_instances(frame)
        rows = []
        for label, mask_class in self.gaps.to_boxes.items():
            found = boxes_in(mask == mask_class, instances, self._shapes[label])
            rows += [(corners, label, is_ignored) for corners, is_ignored in found]
        # An object may hide where the mask is unlabelled, or has a group that holds its class.
        may_hide = self.true_values.allows[:, list(self.gaps.to_boxes.values())].max(axis=1)
        may_hide[: self.true_values.class_count] = False
        smallest = min(self._shapes.values(), key=lambda shape: shape.smallest)
        rows += [(each, ANY_CLASS, True) for each in unlabelled_regions(may_hide[mask], smallest)]
        return Boxes.of(rows)


class FromTeachers(Maker):
    """Adds to what `FromLabels` made, which is in the folder `earlier`."""

    def __init__(
        self,
        network: Network,
        gaps: Gaps,
        teachers: Mapping[str, MultiTaskDetector],
        options: Options,
        earlier: Path | None,
    ) -> None:
        super().__init__(network, gaps)
        self.tasks = tuple(t for t in network.tasks if t in gaps.from_labels + gaps.from_teachers)
        self._teachers, self._options = teachers, options
        self._earlier = MadeLabels(earlier) if earlier else None
        boxes, masks = (network.classes.get(task, ()) for task in ("det", "seg"))
        self._mask_class_of = {
            n: masks.index(name) for n, name in enumerate(boxes) if name in masks
        }

    def known_classes(self, found: set[int]) -> set[int]:
        # A teacher that finds none of a class in the whole source may just be blind to it there.
        return super().known_classes(found) | found

    def make(self, frame: dict) -> tuple[Boxes, np.ndarray | None]:
        name, boxes, mask = str(frame["img_id"]), Boxes(), None
        if self._earlier:
            boxes = Boxes.in_frame(self._earlier.boxes(name))
            mask = self._earlier.mask(name) if "seg" in self.gaps.from_labels else None
        if "det" in self.gaps.from_teachers:
            boxes += self._boxes(frame, Boxes.in_frame(frame) + boxes)
        if "seg" in self.gaps.from_teachers:
            mask = self._mask(frame, self._narrowed(frame) if mask is None else mask)
        return boxes, mask

    def _boxes(self, frame: dict, present: Boxes) -> Boxes:
        gaps, options = self.gaps, self._options
        is_all_known = len(self.known_classes(set())) == len(self.network.classes["det"])
        if is_all_known and not np.isin(present.labels[present.ignored], list(gaps.to_boxes)).any():
            return Boxes()
        teacher, scale = self._teachers["det"], self.source.scale
        # What it misses of a class that the source doesn't label is taught as absent.
        each = detected(
            teacher, frame["img"], scale, options.doubt_score, find_all=not is_all_known
        )
        found = Boxes(each.bboxes, each.labels, each.scores < options.box_score)
        if self._mask_class_of and "gt_seg_map" in frame:
            found = allowed_by_mask(found, frame["gt_seg_map"], self.values, self._mask_class_of)
        return added_boxes(found, present, boxed=gaps.boxed, from_masks=gaps.to_boxes)

    def _mask(self, frame: dict, mask: np.ndarray) -> np.ndarray:
        teacher = self._teachers["seg"]
        cast(
            SegmentationBranch, teacher.branches["seg"]
        ).least_probability = self._options.pixel_probability
        confident = predicted(teacher, "seg", frame["img"], self.source.scale).pred_sem_seg.data[0]
        confident[np.isin(confident, self.gaps.absent_masks)] = IGNORED
        if "gt_seg_map" in frame:  # what a true mask leaves unlabelled, its maker wanted left out
            confident[frame["gt_seg_map"] == IGNORED] = IGNORED
        return filled_mask(mask, self.values, confident)

"""Follows the test of one source, on one rank: from its predictions to its tallies."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import all_gather_object, get_dist_info, is_main_process
from mmengine.structures import BaseDataElement

from mmxconn.colours import distinct_colours, mask_colours
from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.formats.images import read_image
from mmxconn.errors import InputError
from mmxconn.evaluation.thresholds import DEFAULT_THRESHOLD
from mmxconn.report.box_tally import BoxTally
from mmxconn.report.pixel_tally import PixelTally


class SourceWatch:
    """`dataset` is one of the project's, mmdet's or mmseg's.

    Args:
        is_classless: Whether the model only proposes boxes, which then count as one class.
    """

    def __init__(
        self, dataset: Any, sampler: Any, thresholds: Mapping[str, float], *, is_classless: bool
    ) -> None:
        self.dataset, self._thresholds = dataset, thresholds
        self._is_classless = is_classless and len(self._metainfo("det").get("classes") or ()) != 1
        # To even out the ranks, a sampler repeats some images at its end.
        rank, ranks = get_dist_info()
        self._indices = islice(sampler, len(range(rank, len(dataset), ranks)))
        self.tallies: dict[str, Any] = {}
        self.seconds = array("f")  # of each batch, for one image

    def classes(self, task: str) -> Sequence[str]:
        return ["object"] if self._is_classless else self._metainfo(task).get("classes") or ()

    def palette(self) -> Sequence[Sequence[int]]:
        own, count = self._metainfo("seg").get("palette") or (), len(self.classes("seg"))
        return mask_colours(own) if len(own) >= count else distinct_colours(count)

    def _metainfo(self, task: str) -> dict:
        is_own = isinstance(self.dataset, FrameDataset)
        return self.dataset.task_metainfo(task) if is_own else getattr(self.dataset, "metainfo", {})

    def add(self, outputs: Sequence[BaseDataElement], seconds: float) -> None:
        self.seconds.append(seconds / max(len(outputs), 1))
        for sample, index in zip(outputs, self._indices, strict=False):
            if "bboxes" in sample.get("pred_instances", ()):
                self._add_boxes(index, sample.pred_instances)
            if "pred_sem_seg" in sample and "gt_sem_seg" in sample:
                self._add_pixels(
                    index, sample.gt_sem_seg.values()[0], sample.pred_sem_seg.values()[0]
                )

    def _add_boxes(self, index: int, found: Any) -> None:
        # Not the sample's boxes, which a stock pipeline may have resized, or never loaded.
        instances = self.dataset.get_data_info(index).get("instances")
        if "det" not in self.tallies:
            if instances is None or not (names := self.classes("det")):
                return
            self.tallies["det"] = BoxTally(
                [self._thresholds.get(n, DEFAULT_THRESHOLD) for n in names]
            )
        rows = [(*e["bbox"], e["bbox_label"], not e.get("ignore_flag")) for e in instances or ()]
        truth = np.array(rows, np.float32).reshape(-1, 6)
        columns = (getattr(found.bboxes, "tensor", found.bboxes), found.labels, found.scores)
        predicted = torch.column_stack([each.float() for each in columns]).cpu().numpy()
        if self._is_classless:
            truth[:, 4] = predicted[:, 4] = 0
        self.tallies["det"].add(index, truth, predicted)

    def _add_pixels(self, index: int, truth: torch.Tensor, predicted: torch.Tensor) -> None:
        if "seg" not in self.tallies and (names := self.classes("seg")):
            self.tallies["seg"] = PixelTally(len(names))
        if "seg" in self.tallies and truth.shape == predicted.shape:
            self.tallies["seg"].add(index, truth[0].cpu().numpy(), predicted[0].cpu().numpy())

    def gather(self) -> None:
        """Adds the other ranks' tallies to the main rank's. All must call it."""
        if "det" in self.tallies:
            self.tallies["det"].finish()
        others = all_gather_object(self.tallies)[1:]
        for tallies in others if is_main_process() else ():
            for task, tally in tallies.items():
                self.tallies[task].merge(tally)

    def image(self, index: int) -> tuple[str, np.ndarray | None]:
        """Its name, and its pixels in BGR."""
        frame = self.dataset.get_data_info(index)
        if isinstance(self.dataset, FrameDataset):
            return str(frame["img_id"]), self.dataset.decode_image(frame)
        path = Path(frame["img_path"])
        try:
            return path.name, read_image(path)
        except InputError:  # a stock pipeline also loads arrays, and from remote storage
            return path.name, None

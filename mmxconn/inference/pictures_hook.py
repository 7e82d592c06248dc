"""A test's `--show-dir`: each frame's truth beside its prediction."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook

from mmxconn.colours import mask_colours
from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS, to_xywh
from mmxconn.evaluation.matching import find_overlaps, match, matched_pairs
from mmxconn.names import file_stem
from mmxconn.visualization.overlay import FALSE, FOUND, GREY, MISSED, Box, draw_overlay, save_jpeg

_OUTCOMES = {"found": FOUND, "missed": MISSED, "false positive": FALSE, "ignored": GREY}


class PicturesHook(Hook):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: list) -> None:
        source = runner.test_loop.source
        dataset = runner.test_loop.dataloader[source].dataset.dataset
        thresholds = list(runner.test_loop.thresholds.get(source, {}).values())
        for sample in outputs:
            name = f"{sample.sample_idx:05}_{file_stem(str(sample.img_id))}.jpg"
            save_jpeg(_draw(dataset, sample, thresholds), self.folder / file_stem(source) / name)


def _draw(dataset: FrameDataset, sample: DetDataSample, thresholds: list[float]) -> np.ndarray:
    frame = dataset.load_frame(sample.sample_idx)
    truth: dict[str, Any] = {}
    predicted: dict[str, Any] = {}
    legend: dict[str, Any] = {}
    if "pred_sem_seg" in sample:
        truth["label_map"] = frame["gt_seg_map"]
        predicted["label_map"] = sample.pred_sem_seg.data[0].cpu().numpy()
        palette = mask_colours(dataset.task_metainfo("seg")["palette"])
        legend["mask_colours"] = list(zip(dataset.classes("seg"), palette, strict=True))
    if "pred_instances" in sample:
        found = sample.pred_instances.cpu()
        found = found[found.scores >= torch.tensor(thresholds)[found.labels]].numpy()
        box_colours, found_colours = outcomes(frame, found.bboxes, found.labels)
        names = [*dataset.classes("det"), ""]  # an ignore region of no class has label -1
        captions = [names[label] for label in frame["gt_bboxes_labels"]]
        truth["boxes"] = map(Box, frame["gt_bboxes"], captions, box_colours)
        captions = [f"{names[n]} {s:.2f}" for n, s in zip(found.labels, found.scores, strict=True)]
        predicted["boxes"] = map(Box, found.bboxes, captions, found_colours)
        legend["box_colours"] = _OUTCOMES.items()
    return np.hstack([draw_overlay(frame["img"], **side, **legend) for side in (truth, predicted)])


def outcomes(frame: dict, boxes: np.ndarray, labels: np.ndarray) -> tuple[list, list]:
    """The colours of the frame's boxes and of the detections, which are in order of score."""
    truth, ignored = to_xywh(frame["gt_bboxes"]), frame["gt_ignore_flags"]
    box_colours = [GREY if each else MISSED for each in ignored]
    found_colours = [GREY] * len(boxes)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        own = np.flatnonzero(np.isin(frame["gt_bboxes_labels"], (label, ANY_CLASS)))
        overlaps = find_overlaps(
            detections=to_xywh(boxes[rows]),
            detection_images=np.zeros(len(rows), int),
            boxes=truth[own],
            regions=truth[own],
            box_images=np.zeros(len(own), int),
        )
        kept, counted = np.ones(len(rows), bool), ~ignored[own]
        for box, detection in matched_pairs(overlaps, kept=kept, counted=counted).items():
            box_colours[own[box]] = found_colours[rows[detection]] = FOUND
        for row in rows[match(overlaps, kept=kept, counted=counted)[1]]:
            found_colours[row] = FALSE
    return box_colours, found_colours

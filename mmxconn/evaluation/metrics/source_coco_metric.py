"""Lets mmdet's `CocoMetric` score any source.

It expects mmdet's `CocoDataset`: samples that are numbered as its `ann_file` is, or without one,
that carry their raw annotations.
"""

import copy
import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import torch
from mmdet.evaluation import CocoMetric
from mmengine.evaluator import BaseMetric

from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS
from mmxconn.datasets.formats.file_names import NameIndex, name_key
from mmxconn.errors import InputError
from mmxconn.evaluation.metrics.box_samples import BoxSample, SampleTruth, read_sample


class SourceCocoMetric(BaseMetric):
    """Gives `metric`'s own scores. In its `ann_file`, images and classes are found by name."""

    task = "det"

    def __init__(self, metric: CocoMetric, ann_file: str | None) -> None:
        super().__init__(metric.collect_device, metric.prefix, metric.collect_dir)
        if "segm" in metric.metrics:
            raise InputError("CocoMetric: 'segm' needs instance masks, which this model lacks")
        self.metric, self.ann_file = metric, ann_file

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results.extend(
            (read_sample(sample, with_truth=True), sample["ori_shape"]) for sample in data_samples
        )

    def compute_metrics(self, results: list) -> dict[str, float]:
        metric = copy.copy(self.metric)  # it would keep these images' truth for the next call
        metric.results, metric.dataset_meta = [], self.dataset_meta
        samples = sorted(results, key=lambda each: each[0].order)
        names = list(self.dataset_meta["classes"])
        if self.ann_file:
            metric.img_ids = self._image_ids([sample for sample, _ in samples])
            category_ids = self._category_ids(names)
        else:
            metric.img_ids, category_ids = list(range(len(samples))), list(range(len(names)))
        # pycocotools sorts them, and `classwise` takes them to be in its order.
        metric.cat_ids = sorted(category_ids)
        labels = torch.tensor([metric.cat_ids.index(each) for each in category_ids])
        for image_id, (sample, shape) in zip(metric.img_ids, samples, strict=True):
            found = dict(
                bboxes=torch.tensor(sample.corners),
                scores=torch.tensor(sample.scores),
                labels=labels[torch.tensor(sample.labels).long()],
            )
            truth = _instances(sample.truth, len(names))
            own = dict(img_id=image_id, ori_shape=shape, pred_instances=found, instances=truth)
            metric.process({}, [own])
        with redirect_stdout(io.StringIO()):  # pycocotools' progress, and its unnamed table
            return metric.compute_metrics(metric.results)

    def _image_ids(self, samples: Sequence[BoxSample]) -> list:
        images = list(self.metric._coco_api.imgs.values())
        index = NameIndex(name_key(image.get("file_name", "")) for image in images)
        rows: dict[int, None] = {}
        for sample in samples:
            row = index.row_of(str(sample.frame or sample.path))
            if row is None or row in rows:
                raise InputError(f"{self.ann_file}: has no image of its own for {sample.path}")
            rows[row] = None
        return [images[row]["id"] for row in rows]

    def _category_ids(self, names: list[str]) -> list:
        ids = {each["name"]: each["id"] for each in self.metric._coco_api.cats.values()}
        if absent := [name for name in names if name not in ids]:
            raise InputError(
                f"{self.ann_file}: has no category {absent[0]!r}. Without `ann_file`, CocoMetric "
                "takes the source's own boxes."
            )
        return [ids[name] for name in names]


def _instances(truth: SampleTruth, class_count: int) -> list[dict]:
    """An ignore region of no class is a crowd of each."""
    columns = (each.tolist() for each in (truth.boxes, truth.labels, truth.ignored))
    return [
        dict(bbox=[x, y, x + width, y + height], bbox_label=each, ignore_flag=int(is_ignored))
        for (x, y, width, height), label, is_ignored in zip(*columns, strict=True)
        for each in (range(class_count) if label == ANY_CLASS else [label])
    ]

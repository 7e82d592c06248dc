"""One network that detects and segments."""

import math
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from mmdet.models.utils import unpack_gt_instances
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.structures import InstanceData, PixelData
from mmengine.utils import apply_to
from torch import Tensor

from mmxconn.errors import InputError
from mmxconn.models.detectors.ignored_cells import detach_ignored_cells
from mmxconn.models.detectors.label_map import class_logits, label_map
from mmxconn.models.detectors.tiling import BLENDED, Outputs, Tiling
from mmxconn.models.precision import compute_dtype, run_in_precision, to_fp32
from mmxconn.registry import MODELS, build_in_own_scope

# The modules that belong to one task, besides its stream.
TASK_PARTS = {"det": ("neck", "rpn_head", "roi_head"), "seg": ("decode_head",)}
_LABELS = {"det": "gt_instances", "seg": "gt_sem_seg"}

Maps = tuple[Tensor, ...]
Samples = list[DetDataSample]


def _build(cfg: dict | None, **defaults: Any) -> Any:
    return None if cfg is None else build_in_own_scope(MODELS, ConfigDict(cfg), **defaults)


@MODELS.register_module()
class MultiTaskDetector(BaseModel):
    """mmdet heads on the backbone's `det` stream, and an mmseg head on its `seg` stream.

    Either task's heads may be left out. Layers run in `precision`; losses, box decoding and all
    outputs are fp32.

    Args:
        rpn_head: `RPNHead`, or another of mmdet's dense heads, such as `RetinaHead`.
        seg_weight: The paper's lambda: the loss is `L_det + seg_weight * L_seg`.
        precision: `auto` (bf16 or fp16 where the device has it natively), `fp32`, `bf16`, `fp16`.
        tiling: The fields of `Tiling`, which says how large images are predicted.
        train_cfg, test_cfg: As in mmdet's two-stage detectors: `rpn`, `rpn_proposal`, `rcnn`.
    """

    def __init__(
        self,
        *,
        backbone: dict,
        neck: dict | None = None,
        rpn_head: dict | None = None,
        roi_head: dict | None = None,
        decode_head: dict | None = None,
        seg_weight: float = 1.0,
        precision: str = "auto",
        channels_last: bool = True,
        tiling: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(_build(data_preprocessor or dict(type="MultiTaskDataPreprocessor")))
        compute_dtype(precision, torch.device("cpu"))  # a misspelt setting fails here, not later
        self.seg_weight, self.precision = seg_weight, precision
        self.train_cfg, self.test_cfg = ConfigDict(train_cfg or {}), ConfigDict(test_cfg or {})
        self.backbone = _build(backbone)
        self.neck = _build(neck)
        self.rpn_head = _build(rpn_head, **self._head_settings("rpn"))
        self.roi_head = _build(roi_head, **self._head_settings("rcnn"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "``build_loss``")  # mmseg warns of its own call
            self.decode_head = _build(decode_head)
        heads = {"det": self.rpn_head, "seg": self.decode_head}
        self.tasks = tuple(task for task, head in heads.items() if head is not None)
        if not self.tasks or not set(self.tasks) <= set(self.backbone.streams):
            raise InputError(
                f"the model has heads for {list(self.tasks)} and streams for "
                f"{list(self.backbone.streams)}; it needs a head, and a stream for each head"
            )
        self._coarsest_stride = max(self._det_strides(), default=1)
        self.tiling = Tiling(**{"grid": max(Tiling.grid, self._coarsest_stride), **(tiling or {})})
        self.memory_format = torch.channels_last if channels_last else torch.contiguous_format
        self.to(memory_format=self.memory_format)

    def _det_strides(self) -> list[int]:
        """The dense head's. One that is wrong would put its boxes on the wrong pixels."""
        priors = getattr(self.rpn_head, "prior_generator", None)
        if priors is None:
            return []
        strides = [max(stride) for stride in priors.strides]
        stream = self.backbone.streams["det"]
        given = [stream.blocks[index].stride for index in stream.out_indices]
        if self.neck is None and strides != given:
            raise InputError(
                f"rpn_head has the strides {strides}, but the det stream's maps have {given}; "
                "change the head's, or the stream's out_blocks"
            )
        return strides

    def _head_settings(self, key: str) -> dict:
        return dict(train_cfg=self.train_cfg.get(key), test_cfg=self.test_cfg.get(key))

    def forward(
        self,
        inputs: Tensor,
        data_samples: Samples | None = None,
        mode: str = "tensor",
        tasks: Collection[str] | None = None,
    ) -> Any:
        """`tasks` limits the work to `det` or `seg`. By default it is all that the model can do."""
        tasks = [task for task in self.tasks if tasks is None or task in tasks]
        if not tasks:
            raise InputError(f"the model has heads for {list(self.tasks)} only")
        if mode == "tensor":
            maps = self.extract_feat(inputs, tasks)
            return {task: self._run_head(task, maps[task]) for task in tasks}
        if mode not in ("loss", "predict") or data_samples is None:
            raise ValueError(
                f"expected 'tensor', or 'loss' or 'predict' with samples; got {mode!r}"
            )
        return (self.loss if mode == "loss" else self.predict)(inputs, data_samples, tasks)

    def extract_feat(self, inputs: Tensor, tasks: Collection[str] | None = None) -> dict[str, Maps]:
        # In bf16, oneDNN gives a strided convolution on a map one cell wide a garbage gradient.
        is_unsafe = self.training and inputs.is_cpu and 2 * inputs.shape[3] <= self._coarsest_stride
        run = partial(run_in_precision, "fp32" if is_unsafe else self.precision, inputs.device)
        maps = run(self.backbone, inputs.contiguous(memory_format=self.memory_format), tasks)
        if self.neck is not None and "det" in maps:
            maps["det"] = run(self.neck, maps["det"])
        return maps

    def _run_head(self, task: str, maps: Maps) -> Any:
        head = self.rpn_head if task == "det" else self.decode_head
        return to_fp32(run_in_precision(self.precision, self.data_preprocessor.device, head, maps))

    def loss(
        self, inputs: Tensor, samples: Samples, tasks: Collection[str] | None = None
    ) -> dict[str, Any]:
        """The losses that the samples' labels allow, named `det/...` and `seg/...`."""
        labelled = {
            task: rows
            for task in tasks or self.tasks
            if (rows := [row for row, sample in enumerate(samples) if _LABELS[task] in sample])
        }
        if not labelled:
            raise InputError(f"no sample of the batch has labels for {list(tasks or self.tasks)}")
        all_maps = self.extract_feat(inputs, list(labelled))
        losses = {}
        for task, rows in labelled.items():
            maps = all_maps[task]
            if len(rows) < len(samples):
                maps = tuple(level[rows] for level in maps)
            task_loss = self._det_loss if task == "det" else self._seg_loss
            for name, value in task_loss(maps, [samples[row] for row in rows]).items():
                losses[f"{task}/{name}"] = value
        return losses

    def _det_loss(self, maps: Maps, samples: Samples) -> dict[str, Any]:
        objects, ignored, metas = unpack_gt_instances(samples)
        outputs = detach_ignored_cells(self.rpn_head, self._run_head("det", maps), objects, ignored)
        if self.roi_head is None:
            return self.rpn_head.loss_by_feat(*outputs, objects, metas, ignored)
        classless = [InstanceData(bboxes=o.bboxes, labels=o.labels * 0) for o in objects]
        losses = self.rpn_head.loss_by_feat(*outputs, classless, metas, ignored)
        with torch.no_grad():
            proposals = self.rpn_head.predict_by_feat(
                *outputs, batch_img_metas=metas, cfg=self.train_cfg.get("rpn_proposal")
            )
        return {**losses, **self.roi_head.loss(to_fp32(maps), proposals, samples)}

    def _seg_loss(self, maps: Maps, samples: Samples) -> dict[str, Tensor]:
        # The loss kernels want classes as an outer dimension; convert while the map is small.
        logits = apply_to(self._run_head("seg", maps), torch.is_tensor, Tensor.contiguous)
        losses = self.decode_head.loss_by_feat(logits, samples)
        return {
            name: value * self.seg_weight if "loss" in name else value
            for name, value in losses.items()
        }

    def predict(
        self, inputs: Tensor, samples: Samples, tasks: Collection[str] | None = None
    ) -> Samples:
        """Add `pred_instances` and `pred_sem_seg`, in the original images' coordinates."""
        # Padding would reach the border's features and PSP's pooling, and make an image's result
        # depend on its batch. So images run unpadded, together with those of their own size.
        rows_by_shape = defaultdict(list)
        for row, sample in enumerate(samples):
            rows_by_shape[tuple(sample.img_shape[:2])].append(row)
        for (height, width), rows in rows_by_shape.items():
            group = [samples[row] for row in rows]
            if height * width <= self.tiling.max_pixels:
                outputs = self._outputs(inputs[rows, :, :height, :width], tasks or self.tasks)
                self._decode(outputs, group)
                continue
            for row in rows:
                image = inputs[row : row + 1, :, :height, :width]
                outputs = self.tiling.run(partial(self._outputs, tasks=tasks or self.tasks), image)
                with self._room_for(math.ceil(height * width / self.tiling.max_pixels)):
                    self._decode(outputs, [samples[row]])
        return samples

    def _outputs(self, images: Tensor, tasks: Collection[str]) -> Outputs:
        maps = self.extract_feat(images, tasks)
        outputs: Outputs = {}
        if "det" in maps:
            outputs["dense"] = self._run_head("det", maps["det"])
            if self.roi_head is not None:
                outputs["features"] = [maps["det"]]
        if "seg" in maps:
            outputs[BLENDED] = [[class_logits(self._run_head("seg", maps["seg"]))]]
        return outputs

    def _decode(self, outputs: Outputs, samples: Samples) -> None:
        if "dense" in outputs:
            for sample, found in zip(samples, self._detect(outputs, samples), strict=True):
                sample.pred_instances = found
        if BLENDED in outputs:
            for sample, logits in zip(samples, outputs[BLENDED][0][0], strict=True):
                # To the input's size and then the original's, as mmseg does, to get its labels.
                sizes = [tuple(sample.img_shape[:2]), tuple(sample.ori_shape[:2])]
                labels = label_map(logits, sizes, self.decode_head.align_corners)
                sample.pred_sem_seg = PixelData(data=labels)

    def _detect(self, outputs: Outputs, samples: Samples) -> list[InstanceData]:
        found = self.rpn_head.predict_by_feat(
            *outputs["dense"],
            batch_img_metas=[sample.metainfo for sample in samples],
            rescale=self.roi_head is None,
        )
        if self.roi_head is not None:
            maps = to_fp32(tuple(outputs["features"][0]))
            return self.roi_head.predict(maps, found, samples, rescale=True)
        for instances in found:
            instances.labels = instances.labels.long()  # RPNHead's are float when it finds nothing
        return found

    @contextmanager
    def _room_for(self, images: int) -> Iterator[None]:
        """The limits on boxes are for an ordinary image; a large one counts as several."""
        heads = [head for head in (self.rpn_head, self.roi_head) if head and head.test_cfg]
        originals = [head.test_cfg for head in heads]
        for head, cfg in zip(heads, originals, strict=True):
            limits = {key: cfg[key] * images for key in ("nms_pre", "max_per_img") if key in cfg}
            head.test_cfg = ConfigDict({**cfg, **limits})
        try:
            yield
        finally:
            for head, cfg in zip(heads, originals, strict=True):
                head.test_cfg = cfg

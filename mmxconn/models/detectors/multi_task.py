"""One network that detects and segments."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.utils import unpack_gt_instances
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.structures import InstanceData, PixelData
from torch import Tensor

from mmxconn.errors import InputError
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
        seg_weight: The paper's lambda: the loss is `L_det + seg_weight * L_seg`.
        precision: `auto` (bf16 or fp16 where the device has it natively), `fp32`, `bf16`, `fp16`.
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
        self.memory_format = torch.channels_last if channels_last else torch.contiguous_format
        self.to(memory_format=self.memory_format)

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

    def _run(self, layers: Callable[..., Any], *inputs: Any) -> Any:
        return run_in_precision(self.precision, self.data_preprocessor.device, layers, *inputs)

    def extract_feat(self, inputs: Tensor, tasks: Collection[str] | None = None) -> dict[str, Maps]:
        maps = self._run(self.backbone, inputs.contiguous(memory_format=self.memory_format), tasks)
        if self.neck is not None and "det" in maps:
            maps["det"] = self._run(self.neck, maps["det"])
        return maps

    def _run_head(self, task: str, maps: Maps) -> Any:
        return to_fp32(self._run(self.rpn_head if task == "det" else self.decode_head, maps))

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
        outputs = self._run_head("det", maps)
        objects, ignored, metas = unpack_gt_instances(samples)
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
        logits = self._run_head("seg", maps).contiguous()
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
            maps = self.extract_feat(inputs[rows, :, :height, :width], tasks or self.tasks)
            if "det" in maps:
                for sample, found in zip(group, self._detect(maps["det"], group), strict=True):
                    sample.pred_instances = found
            if "seg" in maps:
                for sample, logits in zip(group, self._run_head("seg", maps["seg"]), strict=True):
                    sample.pred_sem_seg = PixelData(data=self._label_map(logits, sample))
        return samples

    def _detect(self, maps: Maps, samples: Samples) -> list[InstanceData]:
        found = self.rpn_head.predict_by_feat(
            *self._run_head("det", maps),
            batch_img_metas=[sample.metainfo for sample in samples],
            rescale=self.roi_head is None,
        )
        if self.roi_head is not None:
            return self.roi_head.predict(to_fp32(maps), found, samples, rescale=True)
        for instances in found:
            instances.labels = instances.labels.long()  # RPNHead's are float when it finds nothing
        return found

    def _label_map(self, logits: Tensor, sample: DetDataSample) -> Tensor:
        """Resize to the input and then to the original, as mmseg does, and so get its labels."""
        logits = logits[None]
        for size in dict.fromkeys([tuple(sample.img_shape[:2]), tuple(sample.ori_shape[:2])]):
            logits = F.interpolate(
                logits, size, mode="bilinear", align_corners=self.decode_head.align_corners
            )
        return logits.argmax(dim=1)

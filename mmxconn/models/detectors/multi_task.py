"""One network that detects and segments."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from torch import Tensor

from mmxconn.compat.convolution import is_safe_channels_last
from mmxconn.compat.tf32 import backward_without_tf32, without_tf32
from mmxconn.datasets.tiling import Outputs, Tiling
from mmxconn.errors import InputError
from mmxconn.models.backbones.protocol import Maps
from mmxconn.models.branches.branch import Branch, Samples
from mmxconn.models.branches.detection import DetectionBranch
from mmxconn.models.branches.segmentation import SegmentationBranch
from mmxconn.models.detectors.large_images import predict_in_tiles
from mmxconn.models.layers.winograd import winograd_where_quicker
from mmxconn.models.precision import compute_dtype, run_in_precision, to_fp32
from mmxconn.registry import MODELS, build_in_own_scope

# The modules that belong to one task, besides its part of the backbone.
TASK_PARTS = {"det": DetectionBranch.parts, "seg": SegmentationBranch.parts}


@MODELS.register_module()
class MultiTaskDetector(BaseModel):
    """mmdet heads on the backbone's `det` maps, and an mmseg head on its `seg` maps.

    Either task's heads may be left out, and so may their channels and strides, which follow from
    the backbone. Layers run in `precision`; losses, box decoding and all outputs are fp32.

    Args:
        backbone: One that meets the `Backbone` protocol.
        rpn_head: `RPNHead`, or another of mmdet's dense heads, such as `RetinaHead`.
        classes: Each task's class names, from which its heads' `num_classes` follows.
        partly_labelled_classes: Some training samples lack boxes for some classes, as their
            `known_classes` say. An RPN under a RoI head then learns a score for each class.
        seg_weight: The paper's lambda: the loss is `L_det + seg_weight * L_seg`.
        precision: `auto` (bf16 or fp16 where the device has it natively), `fp32`, `bf16`, `fp16`.
        size_divisor: An image is padded to a multiple of this for prediction. Where a side is no
            multiple of the coarsest stride, resizing a map shifts it against the image.
        tiling: The fields of `Tiling`, which says how large images are predicted.
        train_cfg, test_cfg: As in mmdet's two-stage detectors: `rpn`, `rpn_proposal`, `rcnn`.
    """

    neck: Any
    rpn_head: Any
    roi_head: Any
    decode_head: Any

    def __init__(
        self,
        *,
        backbone: dict,
        neck: dict | None = None,
        rpn_head: dict | None = None,
        roi_head: dict | None = None,
        decode_head: dict | None = None,
        classes: Mapping[str, Sequence[str]] | None = None,
        partly_labelled_classes: bool = False,
        seg_weight: float = 1.0,
        precision: str = "auto",
        channels_last: bool = True,
        size_divisor: int = 1,
        tiling: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
    ) -> None:
        preprocessor = data_preprocessor or dict(type="MultiTaskDataPreprocessor")
        super().__init__(build_in_own_scope(MODELS, preprocessor))
        compute_dtype(precision, torch.device("cpu"))  # a misspelt setting fails here, not later
        if not isinstance(size_divisor, int) or size_divisor < 1:
            raise InputError(f"size_divisor is {size_divisor!r}; expected a whole number above 0")
        self.seg_weight, self.precision, self.size_divisor = seg_weight, precision, size_divisor
        self.train_cfg, self.test_cfg = ConfigDict(**train_cfg or {}), ConfigDict(**test_cfg or {})
        self.backbone = build_in_own_scope(MODELS, ConfigDict(**backbone))
        shapes, classes = getattr(self.backbone, "map_shapes", {}), classes or {}
        heads = {"det": rpn_head, "seg": decode_head}
        self.tasks = tuple(task for task, head in heads.items() if head is not None)
        if not self.tasks or not set(self.tasks) <= set(shapes):
            raise InputError(
                f"the model has heads for {list(self.tasks)}, and its backbone has map_shapes for "
                f"{list(shapes)}; it needs a head, and maps for each head"
            )
        self.branches: dict[str, Branch] = {}
        self._coarsest_stride = 1
        if rpn_head is not None:
            self.branches["det"] = detection = DetectionBranch(
                shapes["det"],
                classes.get("det"),
                neck=neck,
                rpn_head=rpn_head,
                roi_head=roi_head,
                train_cfg=self.train_cfg,
                test_cfg=self.test_cfg,
                partly_labelled=partly_labelled_classes,
                precision=precision,
            )
            self._coarsest_stride = max((each.stride for each in detection.map_shapes), default=128)
        if decode_head is not None:
            self.branches["seg"] = SegmentationBranch(
                shapes["seg"], classes.get("seg"), decode_head=decode_head
            )
        for task, parts in TASK_PARTS.items():
            for part in parts:
                setattr(self, part, getattr(self.branches.get(task), part, None))
        self.tiling = Tiling(**{"grid": max(Tiling.grid, self._coarsest_stride), **(tiling or {})})
        channels_last = channels_last and is_safe_channels_last(self)
        self.memory_format = torch.channels_last if channels_last else torch.contiguous_format
        self.to(memory_format=self.memory_format)

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """Of the tasks whose class names it was given."""
        return {task: each.classes for task, each in self.branches.items() if each.classes}

    def forward(
        self,
        inputs: Tensor,
        data_samples: Samples | None = None,
        mode: str = "tensor",
        tasks: Collection[str] | None = None,
    ) -> Any:
        """`tasks` limits the work to `det` or `seg`. By default it is all that the model can do."""
        tasks = self._own(tasks)
        if mode == "tensor":
            maps = self.extract_feat(inputs, tasks)
            return {t: to_fp32(self._run(self.branches[t].head, maps[t])) for t in tasks}
        if mode not in ("loss", "predict") or data_samples is None:
            raise ValueError(
                f"expected 'tensor', or 'loss' or 'predict' with samples; got {mode!r}"
            )
        with self._arithmetic():
            if mode == "predict":
                return self.predict(inputs, data_samples, tasks)
            with winograd_where_quicker(self.precision, inputs.device):
                return self.loss(inputs, data_samples, tasks)

    def _arithmetic(self) -> AbstractContextManager:
        """Around the RoI head too, whose layers `run_in_precision` doesn't see."""
        return without_tf32() if self.precision == "fp32" else nullcontext()

    def _own(self, tasks: Collection[str] | None) -> list[str]:
        if own := [task for task in self.tasks if tasks is None or task in tasks]:
            return own
        raise InputError(f"the model has heads for {list(self.tasks)} only")

    def extract_feat(self, inputs: Tensor, tasks: Collection[str] | None = None) -> dict[str, Maps]:
        # In bf16, oneDNN gives a strided convolution on a map one cell wide a garbage gradient.
        is_unsafe = self.training and inputs.is_cpu and 2 * inputs.shape[3] <= self._coarsest_stride
        run = partial(run_in_precision, "fp32" if is_unsafe else self.precision, inputs.device)
        tasks = self._own(tasks)
        maps = run(self.backbone, inputs.contiguous(memory_format=self.memory_format), tasks)
        return {task: self.branches[task].features(maps[task], run) for task in tasks}

    def plain_outputs(self, inputs: Tensor, tasks: Collection[str]) -> dict[str, Outputs]:
        """Each task's maps before any decoding, computed without mixed precision."""

        def run(layers: Any, maps: Maps) -> Any:
            return layers(maps)

        maps, branches = self.backbone(inputs, tasks), self.branches
        return {t: branches[t].outputs(branches[t].features(maps[t], run), run) for t in tasks}

    def _run(self, layers: Any, maps: Maps) -> Any:
        return run_in_precision(self.precision, maps[0].device, layers, maps)

    def loss(
        self, inputs: Tensor, samples: Samples, tasks: Collection[str] | None = None
    ) -> dict[str, Any]:
        """The losses that the samples' labels allow, named `det/...` and `seg/...`."""
        labelled = {}
        for task in self._own(tasks):
            field = self.branches[task].label_field
            if rows := [row for row, sample in enumerate(samples) if field in sample]:
                labelled[task] = rows
        if not labelled:
            raise InputError(f"no sample of the batch has labels for {self._own(tasks)}")
        losses = {}
        for task, maps in self.extract_feat(inputs, labelled).items():
            rows = labelled[task]
            if len(rows) < len(samples):
                maps = tuple(_rows_of(level, rows) for level in maps)
            own = self.branches[task].loss(maps, [samples[row] for row in rows], self._run)
            for name, value in own.items():
                is_weighted = task == "seg" and "loss" in name  # mmengine sums by this word too
                losses[f"{task}/{name}"] = value * self.seg_weight if is_weighted else value
        if self.precision == "fp32":
            backward_without_tf32(losses)
        return losses

    def predict(
        self, inputs: Tensor, samples: Samples, tasks: Collection[str] | None = None
    ) -> Samples:
        """Add `pred_instances` and `pred_sem_seg`, in the original images' coordinates."""
        tasks = self._own(tasks)
        # The batch's padding would reach the border's features and PSP's pooling, and make an
        # image's result depend on its batch. So images run together with those of their own size.
        rows_by_shape = defaultdict(list)
        for row, sample in enumerate(samples):
            rows_by_shape[tuple(sample.img_shape[:2])].append(row)
        for (height, width), rows in rows_by_shape.items():
            if height * width <= self.tiling.max_pixels:
                own = inputs if len(rows) == len(inputs) else inputs[rows]
                outputs = self._outputs(own[:, :, :height, :width], tasks)
                size, group = (height, width), [samples[row] for row in rows]
                for branch in (self.branches[task] for task in tasks):
                    branch.predict(outputs, group, padded=self._padded(size))
                continue
            for row in rows:
                self._predict_in_tiles(self._outputs, inputs[row], samples[row], tasks)
        return samples

    def test_step(self, data: Any) -> Samples:
        """A large image stays as it is, and where it is. Only its tiles are made into inputs."""
        is_large = [image[0].numel() > self.tiling.max_pixels for image in data["inputs"]]
        if not any(is_large):
            return super().test_step(data)
        results = []
        for image, sample, large in zip(
            data["inputs"], data["data_samples"], is_large, strict=True
        ):
            if large:
                results.append(self.data_preprocessor.cast_data(sample))
                tasks = self._own(data.get("tasks"))
                self._predict_in_tiles(self._outputs_of_pixels, image, results[-1], tasks)
            else:
                results += super().test_step({**data, "inputs": [image], "data_samples": [sample]})
        return results

    def val_step(self, data: Any) -> Samples:
        return self.test_step(data)

    def _predict_in_tiles(
        self, network: Callable[..., Outputs], image: Tensor, sample: Any, tasks: Collection[str]
    ) -> None:
        branches = {task: self.branches[task] for task in tasks}
        with self._arithmetic():
            run = partial(network, tasks=tasks)
            predict_in_tiles(run, branches, self.tiling, image, sample, self.size_divisor)

    def _outputs_of_pixels(self, pixels: Tensor, tasks: Collection[str]) -> Outputs:
        padded = self.data_preprocessor(dict(inputs=list(pixels)))["inputs"]
        return self._outputs(padded[..., : pixels.shape[2], : pixels.shape[3]], tasks)

    def _padded(self, size: Sequence[int]) -> tuple[int, ...]:
        return tuple(side + -side % self.size_divisor for side in size)

    def _outputs(self, images: Tensor, tasks: Collection[str]) -> Outputs:
        """They cover the images as padded to `size_divisor`."""
        if (padded := self._padded(size := images.shape[2:])) != size:
            images = F.pad(images, (0, padded[1] - size[1], 0, padded[0] - size[0]))
        outputs: Outputs = {}
        for task, maps in self.extract_feat(images, tasks).items():
            outputs.update(self.branches[task].outputs(maps, self._run))
        return outputs


def _rows_of(level: Tensor, rows: list[int]) -> Tensor:
    """By slices: a list index waits for the GPU, and its gradient is slow on a CPU."""
    if rows[-1] - rows[0] == len(rows) - 1:
        return level[rows[0] : rows[-1] + 1]
    singles = level.split(1)
    return torch.cat([singles[row] for row in rows])

"""mmdet's neck, dense head and RoI head on the backbone's `det` maps."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models import RPNHead
from mmdet.models.utils import unpack_gt_instances
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import nn

from mmxconn.compat.assigner import bound_fcos_targets, with_repaired_assigners
from mmxconn.errors import InputError
from mmxconn.models.backbones.protocol import Maps, MapShape
from mmxconn.models.branches.branch import Branch, Run, Samples
from mmxconn.models.branches.head_settings import (
    Shapes,
    classifiers,
    complete_dense_head,
    complete_neck,
    complete_roi_head,
    set_classes,
)
from mmxconn.models.branches.ignored_cells import detach_ignored_cells
from mmxconn.models.constructors import class_of
from mmxconn.models.precision import to_fp32
from mmxconn.registry import MODELS, build_in_own_scope

_PROBE_HEIGHT, _PROBE_WIDTH = 512, 128


def is_classless(model: dict) -> bool:
    """Whether the detector in a model's settings is an RPN alone, which tells no classes apart."""
    head = model.get("rpn_head")
    return bool(head and not model.get("roi_head") and _is_rpn(head))


def _is_rpn(head: dict) -> bool:
    return issubclass(class_of(head, "model.rpn_head"), RPNHead)


class DetectionBranch(Branch):
    """`MultiTaskDetector` describes the arguments. `map_shapes` are those after the neck."""

    parts = ("neck", "rpn_head", "roi_head")
    label_field = "gt_instances"

    def __init__(
        self,
        maps: Shapes,
        classes: Sequence[str] | None,
        *,
        neck: dict | None,
        rpn_head: dict,
        roi_head: dict | None,
        train_cfg: ConfigDict,
        test_cfg: ConfigDict,
    ) -> None:
        super().__init__(classes)
        self._proposal_cfg = train_cfg.get("rpn_proposal")
        self.neck: Any = None
        self.roi_head: Any = None
        self.map_shapes = maps
        if neck is not None:
            neck = ConfigDict(copy.deepcopy(neck))
            complete_neck(neck, "model.neck", maps)
            self.neck = build_in_own_scope(MODELS, neck)
            self.map_shapes = _shapes_after(self.neck, maps)

        def with_cfgs(head: dict, key: str) -> ConfigDict:
            cfgs = dict(train_cfg=train_cfg.get(key), test_cfg=test_cfg.get(key))
            return with_repaired_assigners(ConfigDict({**cfgs, **head}))

        dense = with_cfgs(rpn_head, "rpn")
        if self.map_shapes:
            complete_dense_head(dense, "model.rpn_head", self.map_shapes)
        self._set_dense_classes(dense, proposes=roi_head is not None)
        self.head = self.rpn_head = build_in_own_scope(MODELS, dense)
        bound_fcos_targets(self.rpn_head)
        if roi_head is not None:
            second = with_cfgs(roi_head, "rcnn")
            if self.map_shapes:
                complete_roi_head(second, "model.roi_head", self.map_shapes, maps[-1].stride)
            for each, key in classifiers(second, "model.roi_head"):
                set_classes(each, key, classes)
            self.roi_head = build_in_own_scope(MODELS, second)

    def _set_dense_classes(self, head: dict, *, proposes: bool) -> None:
        count = len(self.classes or ())
        if not proposes and count > 1 and _is_rpn(head):
            raise InputError(
                f"model.rpn_head is an RPNHead, which finds one class, but the data has {count}: "
                f"{', '.join(self.classes or ())}. Add a model.roi_head, or use a dense head such "
                "as mmdet.RetinaHead."
            )
        if not proposes:
            set_classes(head, "model.rpn_head", self.classes)
        elif head.setdefault("num_classes", 1) != 1 and _is_rpn(head):
            raise InputError(
                f"model.rpn_head has num_classes={head['num_classes']}, but under a RoI head it "
                "has 1; leave it out"
            )

    @property
    def is_classless(self) -> bool:
        return self.roi_head is None and isinstance(self.rpn_head, RPNHead)

    def features(self, maps: Maps, run: Run) -> Maps:
        return maps if self.neck is None else run(self.neck, maps)

    def loss(self, features: Maps, samples: Samples, run: Run) -> dict[str, Any]:
        objects, ignored, metas = unpack_gt_instances(samples)
        outputs = to_fp32(run(self.rpn_head, features))
        outputs = detach_ignored_cells(self.rpn_head, outputs, objects, ignored)
        if self.roi_head is None:
            return self.rpn_head.loss_by_feat(*outputs, objects, metas, ignored)
        classless = [InstanceData(bboxes=o.bboxes, labels=o.labels * 0) for o in objects]
        losses = self.rpn_head.loss_by_feat(*outputs, classless, metas, ignored)
        with torch.no_grad():
            proposals = self.rpn_head.predict_by_feat(
                *outputs, batch_img_metas=metas, cfg=self._proposal_cfg
            )
        return {**losses, **self.roi_head.loss(to_fp32(features), proposals, samples)}

    def outputs(self, features: Maps, run: Run) -> dict[str, Any]:
        dense = {"dense": to_fp32(run(self.rpn_head, features))}
        return dense if self.roi_head is None else {**dense, "features": [features]}

    def predict(self, outputs: dict[str, Any], samples: Samples, images: int = 1) -> None:
        with self._room_for(images):
            found = self.rpn_head.predict_by_feat(
                *outputs["dense"],
                batch_img_metas=[sample.metainfo for sample in samples],
                rescale=self.roi_head is None,
            )
            if self.roi_head is not None:
                features = to_fp32(tuple(outputs["features"][0]))
                found = self.roi_head.predict(features, found, samples, rescale=True)
        for sample, instances in zip(samples, found, strict=True):
            instances.labels = instances.labels.long()  # RPNHead's are float when it finds nothing
            sample.pred_instances = instances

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


@torch.no_grad()
def _shapes_after(neck: nn.Module, maps: Shapes) -> list[MapShape]:
    """Blank maps through the neck tell them. Empty if it has an operator that a CPU can't run."""
    blank = [
        torch.zeros(1, channels, _PROBE_HEIGHT // stride, _PROBE_WIDTH // stride)
        for channels, stride in maps
    ]
    try:
        levels = neck.eval()(tuple(blank))
    except RuntimeError:  # the heads' settings then stand as given, and `check_heads` tries them
        levels = ()
    neck.train()
    return [MapShape(level.shape[1], _PROBE_HEIGHT // level.shape[2]) for level in levels]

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
from mmxconn.models.branches.classwise_rpn import ClasswiseRPNHead
from mmxconn.models.branches.head_settings import (
    Shapes,
    classifiers,
    complete_dense_head,
    complete_neck,
    complete_roi_head,
    set_classes,
)
from mmxconn.models.branches.ignored_cells import detach_ignored_cells
from mmxconn.models.branches.partial_labels import (
    check_heads_spare_unknown,
    sparing_in_dense_head,
    sparing_in_roi_head,
)
from mmxconn.models.constructors import class_of, parameters_of
from mmxconn.models.heads.light_box_head import LightBoxHead
from mmxconn.models.losses.unknown_classes import unknown_classes
from mmxconn.models.precision import to_fp32
from mmxconn.registry import MODELS, build_in_own_scope

_PROBE_HEIGHT, _PROBE_WIDTH = 512, 128


def is_classless(model: dict) -> bool:
    """Whether the detector in a model's settings is an RPN alone, which tells no classes apart."""
    head = model.get("rpn_head")
    return bool(head and not model.get("roi_head") and _is_rpn(head))


def _is_rpn(head: dict) -> bool:
    return issubclass(class_of(head, "model.rpn_head"), RPNHead)


def _set_proposer_classes(head: dict, count: int) -> None:
    """For a dense head under a RoI head, which is to learn `count` scores for each anchor."""
    if head.setdefault("num_classes", 1) != 1 and _is_rpn(head):
        raise InputError(
            f"model.rpn_head has num_classes={head['num_classes']}, but under a RoI head it has "
            "1; leave it out"
        )
    if count == 1:
        return
    kind = class_of(head, "model.rpn_head")
    if kind is RPNHead:
        head.update(type=ClasswiseRPNHead, _scope_="mmdet")
    elif issubclass(kind, RPNHead):
        raise InputError(f"{kind.__name__} cannot learn from partly labelled classes; use RPNHead")
    head["num_classes"] = count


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
        partly_labelled: bool,
        precision: str,
    ) -> None:
        super().__init__(classes)
        self._proposal_cfg = train_cfg.get("rpn_proposal")
        self.neck: Any = None
        self.map_shapes = maps
        if neck is not None:
            neck = ConfigDict(**copy.deepcopy(neck))
            complete_neck(neck, "model.neck", maps)
            self.neck = build_in_own_scope(MODELS, neck)
            self.map_shapes = _shapes_after(self.neck, maps)

        def with_cfgs(head: dict, key: str) -> ConfigDict:
            cfgs = dict(train_cfg=train_cfg.get(key), test_cfg=test_cfg.get(key))
            return with_repaired_assigners(ConfigDict({**cfgs, **head}))

        dense, second = with_cfgs(rpn_head, "rpn"), roi_head and with_cfgs(roi_head, "rcnn")
        if self.map_shapes:
            complete_dense_head(dense, "model.rpn_head", self.map_shapes)
            if second:
                complete_roi_head(second, "model.roi_head", self.map_shapes, maps[-1].stride)
        if not second and len(classes or ()) > 1 and _is_rpn(dense):
            raise InputError(
                f"model.rpn_head is an RPNHead, which finds one class, but the data has "
                f"{len(classes or ())}: {', '.join(classes or ())}. Add a model.roi_head, or use a "
                "dense head such as mmdet.RetinaHead."
            )
        last = classifiers(second, "model.roi_head") if second else [(dense, "model.rpn_head")]
        for head, key in last:
            set_classes(head, key, classes)
        self._class_count = last[0][0].get("num_classes", 1)
        # Whether the dense head tells the classes apart, or only proposes.
        self._dense_has_classes = not second or (partly_labelled and self._class_count > 1)
        if second:
            _set_proposer_classes(dense, self._class_count if self._dense_has_classes else 1)
            if "precision" in parameters_of(class_of(second, "model.roi_head")):
                second.setdefault("precision", precision)
        self.head = self.rpn_head = build_in_own_scope(MODELS, dense)
        bound_fcos_targets(self.rpn_head)
        self.roi_head: Any = build_in_own_scope(MODELS, second) if second else None
        if partly_labelled:
            check_heads_spare_unknown(self.rpn_head, self.roi_head)

    @property
    def is_classless(self) -> bool:
        return self.roi_head is None and isinstance(self.rpn_head, RPNHead)

    def features(self, maps: Maps, run: Run) -> Maps:
        return maps if self.neck is None else run(self.neck, maps)

    def loss(self, features: Maps, samples: Samples, run: Run) -> dict[str, Any]:
        objects, ignored, metas = unpack_gt_instances(samples)
        outputs = to_fp32(run(self.rpn_head, features))
        unknown = dense_unknown = unknown_classes(samples, self._class_count, features[0].device)
        if unknown is not None:
            check_heads_spare_unknown(self.rpn_head, self.roi_head)
        if not self._dense_has_classes:
            objects = [InstanceData(bboxes=o.bboxes, labels=o.labels * 0) for o in objects]
            if unknown is not None:  # any anchor may hold an object of an unknown class
                dense_unknown = unknown.any(dim=1, keepdim=True).repeat(1, self.head.num_classes)
        head: Any = self.rpn_head
        if isinstance(head, LightBoxHead):
            losses = head.loss_by_feat(
                outputs[0], outputs[1], objects, metas, ignored, dense_unknown
            )
        else:
            outputs = detach_ignored_cells(head, outputs, objects, ignored)
            with sparing_in_dense_head(head, outputs[0], dense_unknown):
                losses = head.loss_by_feat(*outputs, objects, metas, ignored)
        if self.roi_head is None:
            return losses
        if not isinstance(self.rpn_head, RPNHead):  # or the RoI head's names would replace its own
            losses = {f"rpn_{name}": value for name, value in losses.items()}
        with torch.no_grad():
            proposals = self.rpn_head.predict_by_feat(
                *outputs, batch_img_metas=metas, cfg=self._proposal_cfg
            )
        with sparing_in_roi_head(self.roi_head, unknown):
            return {**losses, **self.roi_head.loss(to_fp32(features), proposals, samples)}

    def outputs(self, features: Maps, run: Run) -> dict[str, Any]:
        dense = {"dense": to_fp32(run(self.rpn_head, features))}
        return dense if self.roi_head is None else {**dense, "features": [features]}

    def predict(
        self,
        outputs: dict[str, Any],
        samples: Samples,
        images: int = 1,
        padded: Sequence[int] | None = None,
    ) -> None:
        with self.room_for(images):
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
    def room_for(self, images: int) -> Iterator[None]:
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

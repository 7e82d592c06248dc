"""The RoI head of CC-Net (Ouyang et al. 2017)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.layers import multiclass_nms
from mmdet.models.roi_heads import BaseRoIHead
from mmdet.models.task_modules import SamplingResult
from mmdet.models.utils import unpack_gt_instances
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmengine.config import ConfigDict
from mmengine.model import ModuleList
from mmengine.structures import InstanceData
from torch import Tensor

from mmxconn.compat.assigner import with_repaired_assigners
from mmxconn.errors import InputError
from mmxconn.models.losses.unknown_classes import unknown_classes, without_unknown
from mmxconn.models.precision import compute_dtype
from mmxconn.models.roi_heads.pooling import RoIPooler
from mmxconn.models.roi_heads.rejection import (
    foreground_probability,
    goes_on_in_test,
    goes_on_in_training,
)
from mmxconn.models.roi_heads.stage import Stage
from mmxconn.models.roi_heads.stage_settings import PAPER_STAGES, read_stages
from mmxconn.registry import MODELS, TASK_UTILS, build_in_own_scope

Maps = Sequence[Tensor]
Samples = Sequence[DetDataSample]
# (classifier's index, its scores, their rows in the RoIs) -> which of those rows go on
Gate = Callable[[int, Tensor, Tensor], Tensor]

_TRAIN_DEFAULTS = dict(
    assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False),
    sampler=dict(type="RandomSampler", num=64, pos_fraction=0.25),
    pos_weight=-1,
    hardest_kept=4,
)
_TEST_DEFAULTS = dict(
    score_thr=0.01, nms=dict(type="nms", iou_threshold=0.3), max_per_img=100, reject_thresholds=None
)


@dataclass(frozen=True)
class CascadeOutput:
    """`rows[t]` are the RoIs that reached classifier t, and `scores[t]` their logits there."""

    first_features: Tensor  # o_1, of every RoI
    rows: list[Tensor]
    scores: list[Tensor]


@MODELS.register_module()
class ChainedCascadeRoIHead(BaseRoIHead):
    """Classifies each RoI in stages that build on one another, and drops easy ones on the way.

        f_t = f_(t-1) + a_t * o_t        s_t = s_(t-1) + b_t * FC_t(f_t)        p_t = softmax(s_t)

    `o_t` is the averaged output of stage t's tower. Boxes are regressed from `o_1`.

    Args:
        featmap_strides: Of the maps to pool from: one, or an FPN's.
        tower: Config of the layers that each stage has its own copy of.
        stages: For each stage, the fields of `StageSettings`.
        chain_features: `sum` as above, `concat`, or `none` for `f_t = o_t`.
        chain_scores: False drops `s_(t-1)`.
        scales: `vector`; `fixed` holds a and b at 1; `matrix` makes each a a full matrix.
        regression: Changes to the arguments of mmdet's `BBoxHead`, such as `loss_bbox`.
        precision: Of the towers. Pooling, chaining, scores, losses and boxes are fp32.
        train_cfg: mmdet's `assigner`, `sampler` and `pos_weight`; and `hardest_kept`, the number of
            positives and of negatives in a batch that stay, however easy.
        test_cfg: mmdet's `score_thr`, `nms` and `max_per_img`; and `reject_thresholds`, one number
            or one for each classifier but the last, in place of the calibrated ones.

    Attributes:
        thresholds: The calibrated `r_t`, saved with the weights. Zero rejects nothing.
        rois_seen, images_seen: What `predict` has counted since `reset_counts`; the former for each
            classifier.
    """

    thresholds: Tensor
    _mined: Samples = ()  # the image whose RoIs the sampler is ranking

    def __init__(
        self,
        *,
        num_classes: int,
        in_channels: int,
        featmap_strides: Sequence[int],
        tower: dict,
        stages: Sequence[dict] = PAPER_STAGES,
        chain_features: str = "sum",
        chain_scores: bool = True,
        scales: str = "vector",
        regression: dict | None = None,
        finest_scale: float = 56,
        precision: str = "auto",
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg=init_cfg)
        _check_choice("chain_features", chain_features, ("sum", "concat", "none"))
        _check_choice("scales", scales, ("vector", "fixed", "matrix"))
        compute_dtype(precision, torch.device("cpu"))  # a misspelt setting fails here, not later
        self.train_cfg = ConfigDict({**_TRAIN_DEFAULTS, **(train_cfg or {})})
        self.test_cfg = ConfigDict({**_TEST_DEFAULTS, **(test_cfg or {})})
        self.num_classes, self.in_channels, self.precision = num_classes, in_channels, precision
        self.featmap_strides, self.finest_scale = list(featmap_strides), finest_scale

        settings = read_stages(stages, tower)
        self.stages = ModuleList()
        for each in settings:
            stage = Stage(
                roi_size=each.roi_size,
                context=each.context,
                tower=each.tower,
                classifier=each.classifier,
                in_channels=in_channels,
                earlier_channels=self.stages[-1].out_channels if self.stages else None,
                num_classes=num_classes,
                chain_features=chain_features,
                chain_scores=chain_scores,
                scales=scales,
            )
            self.stages.append(stage)
        self.classifier_settings = [each for each in settings if each.classifier]
        self.register_buffer("thresholds", torch.zeros(len(self.classifier_settings) - 1))
        self.active_thresholds()  # checks the config's
        self.init_bbox_head(regression or {})
        self.init_assigner_sampler()
        self.reset_counts()

    def init_bbox_head(self, regression: dict) -> None:
        """mmdet's head, without its classifier, makes the targets and regresses and decodes."""
        self.bbox_head = build_in_own_scope(
            MODELS,
            {"type": "mmdet.BBoxHead", **regression},
            with_cls=False,
            roi_feat_size=1,
            in_channels=self.stages[0].out_channels,
            num_classes=self.num_classes,
        )

    def init_mask_head(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("ChainedCascadeRoIHead predicts boxes, and takes no mask head")

    def init_assigner_sampler(self) -> None:
        if self.train_cfg is None:  # the base class's constructor calls this too early
            return
        assigner = with_repaired_assigners(self.train_cfg.assigner)  # a stock config has mmdet's
        self.bbox_assigner = build_in_own_scope(TASK_UTILS, {"_scope_": "mmdet", **assigner})
        sampler = {"_scope_": "mmdet", **self.train_cfg.sampler}
        self.bbox_sampler = build_in_own_scope(TASK_UTILS, sampler, context=self)

    def active_thresholds(self) -> list[float]:
        """The `r_t` that `predict` uses."""
        given, count = self.test_cfg.reject_thresholds, len(self.thresholds)
        if given is None:
            return self.thresholds.tolist()
        values = list(given) if isinstance(given, Sequence) else [given] * count
        if len(values) != count or not all(
            isinstance(value, int | float) and 0 <= value <= 1 for value in values
        ):
            raise InputError(
                f"reject_thresholds is {given!r}; expected None, a probability, or {count} of them"
            )
        return values

    @contextmanager
    def without_rejection(self) -> Iterator[None]:
        given, self.test_cfg.reject_thresholds = self.test_cfg.reject_thresholds, 0
        try:
            yield
        finally:
            self.test_cfg.reject_thresholds = given

    def reset_counts(self) -> None:
        self.images_seen, self.rois_seen = 0, [0] * len(self.classifier_settings)

    def run_stages(
        self, maps: Maps, rois: Tensor, samples: Samples | None = None, gate: Gate | None = None
    ) -> CascadeOutput:
        """Pool and run each stage on the RoIs that `gate` has let through so far."""
        pool, precision = self._pooler(maps, samples), self._tower_precision(rois.device)
        rows = torch.arange(len(rois), device=rois.device)
        all_rows: list[Tensor] = []
        all_scores: list[Tensor] = []
        features, scores = rois.new_empty(len(rois), 0), None
        for stage in self.stages:
            # With no RoI left, a test has nothing to run. Training runs the empty batch, so
            # that every rank has the same losses.
            if len(rows) or self.training:
                features = stage.features(features, pool, rois[rows], precision)
            else:
                features = features.new_empty(0, stage.out_channels)
            if stage is self.stages[0]:
                first_features = features
            scores = stage.scores(scores, features)
            if stage.classifier is None:
                continue
            all_rows.append(rows)
            all_scores.append(scores)
            if gate is not None and stage is not self.stages[-1]:
                kept = gate(len(all_rows) - 1, scores.detach(), rows).nonzero()[:, 0]
                rows, features, scores = rows[kept], features[kept], scores[kept]
        return CascadeOutput(first_features, all_rows, all_scores)

    def _pooler(self, maps: Maps, samples: Samples | None) -> RoIPooler:
        strides = self.featmap_strides
        maps = maps[: len(strides)]  # an FPN has one more level for its RPN
        if [level.shape[1] for level in maps] != [self.in_channels] * len(strides):
            raise InputError(
                f"the RoI head got maps of {[level.shape[1] for level in maps]} channels; by its "
                f"featmap_strides and in_channels it expected {[self.in_channels] * len(strides)}"
            )
        whole = [[side * strides[0] for side in maps[0].shape[2:]]] * len(maps[0])
        shapes = whole if samples is None else [sample.img_shape for sample in samples]
        return RoIPooler(
            maps=maps, strides=strides, image_shapes=shapes, finest_scale=self.finest_scale
        )

    def _tower_precision(self, device: torch.device) -> str:
        # Training in fp16 needs a loss scaler, which a stock config may not have.
        unsafe = self.training and compute_dtype(self.precision, device) == torch.float16
        return "fp32" if unsafe and self.precision == "auto" else self.precision

    def forward(
        self,
        x: Maps,
        rpn_results_list: Sequence[InstanceData],
        batch_data_samples: Samples | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The last stage's logits and the box deltas, of every proposal."""
        with _fp32(x):
            output = self.run_stages(x, _rois(rpn_results_list), batch_data_samples)
            return output.scores[-1], self.bbox_head.fc_reg(output.first_features)

    def _bbox_forward(self, x: Maps, rois: Tensor) -> dict[str, Tensor]:
        """What mmdet's `OHEMSampler` calls to rank RoIs."""
        scores = self.run_stages(x, rois).scores[-1]
        # Older torch would train on the casts of the weights made here, which have no gradient.
        torch.clear_autocast_cache()
        # Or else the hardest negatives would be the objects that this image doesn't label.
        if (unknown := unknown_classes(self._mined, self.num_classes, rois.device)) is not None:
            background = torch.full((len(rois),), self.num_classes, device=rois.device)
            scores = without_unknown(scores, background, unknown.expand(len(rois), -1))
        return dict(cls_score=scores)

    def loss(
        self, x: Maps, rpn_results_list: Sequence[InstanceData], batch_data_samples: Samples
    ) -> dict[str, Tensor]:
        """`s1.loss_cls`, `s2.loss_cls`, ... and `loss_bbox`; and the RoIs that enter each stage."""
        if self.training:
            self.thresholds.zero_()  # they were calibrated for weights that are about to change
        with _fp32(x):
            sampled = self._sample(x, rpn_results_list, batch_data_samples)
            rois = bbox2roi([each.priors for each in sampled])
            labels, weights, *box_targets = self.bbox_head.get_targets(sampled, self.train_cfg)

            unknown = unknown_classes(batch_data_samples, self.num_classes, rois.device)

            def as_labelled(scores: Tensor, rows: Tensor) -> Tensor:
                if unknown is None:
                    return scores
                return without_unknown(scores, labels[rows], unknown[rois[rows, 0].long()])

            def gate(index: int, scores: Tensor, rows: Tensor) -> Tensor:
                leave_at = self.classifier_settings[index].leave_at
                hardest = self.train_cfg.hardest_kept
                return goes_on_in_training(
                    as_labelled(scores, rows), labels[rows], leave_at, hardest
                )

            output = self.run_stages(x, rois, batch_data_samples, gate)
            deltas = self.bbox_head.fc_reg(output.first_features)
            losses = self.bbox_head.loss(None, deltas, rois, labels, weights, *box_targets)
            for index, (rows, scores) in enumerate(zip(output.rows, output.scores, strict=True)):
                logits = as_labelled(scores, rows)
                entropies = F.cross_entropy(logits, labels[rows], reduction="none") * weights[rows]
                weight = self.classifier_settings[index].loss_weight
                losses[f"s{index + 1}.loss_cls"] = weight * entropies.sum() / max(len(rows), 1)
                losses[f"s{index + 1}.rois"] = scores.new_tensor(len(rows))
            return losses

    def _sample(
        self, maps: Maps, proposals: Sequence[InstanceData], samples: Samples
    ) -> list[SamplingResult]:
        objects, ignored, _ = unpack_gt_instances(samples)
        sampled = []
        for image, each in enumerate(proposals):
            priors = InstanceData(priors=each.bboxes.detach().float())
            assigned = self.bbox_assigner.assign(priors, objects[image], ignored[image])
            own_maps = [level[image : image + 1] for level in maps]
            self._mined = samples[image : image + 1]
            sampled.append(
                self.bbox_sampler.sample(assigned, priors, objects[image], feats=own_maps)
            )
        self._mined = ()
        return sampled

    def predict(
        self,
        x: Maps,
        rpn_results_list: Sequence[InstanceData],
        batch_data_samples: Samples,
        rescale: bool = False,
    ) -> list[InstanceData]:
        """Detections also carry `stage_scores`: what each `r_t` was compared with."""
        thresholds = self.active_thresholds()
        with _fp32(x):
            rois = _rois(rpn_results_list)
            output = self.run_stages(
                x,
                rois,
                batch_data_samples,
                lambda index, scores, rows: goes_on_in_test(scores, thresholds[index]),
            )
            self.images_seen += len(batch_data_samples)
            stage_scores = rois.new_zeros(len(rois), len(output.rows))
            for index, (rows, scores) in enumerate(zip(output.rows, output.scores, strict=True)):
                self.rois_seen[index] += len(rows)
                stage_scores[rows, index] = foreground_probability(scores)
            survivors = output.rows[-1]
            rois, stage_scores = rois[survivors], stage_scores[survivors, :-1]
            deltas = self.bbox_head.fc_reg(output.first_features[survivors])
            found = []
            for image, sample in enumerate(batch_data_samples):
                own = rois[:, 0] == image
                (decoded,) = self.bbox_head.predict_by_feat(
                    [rois[own]],
                    [output.scores[-1][own]],
                    [deltas[own]],
                    [sample.metainfo],
                    rescale=rescale,
                )
                found.append(self._suppress(decoded, stage_scores[own]))
            return found

    def _suppress(self, decoded: InstanceData, stage_scores: Tensor) -> InstanceData:
        cfg = self.test_cfg
        # The indices run over the RoIs' classes.
        boxes, labels, indices = multiclass_nms(
            decoded.bboxes,
            decoded.scores,
            cfg.score_thr,
            cfg.nms,
            cfg.max_per_img,
            return_inds=True,
        )
        return InstanceData(
            bboxes=boxes[:, :4],
            scores=boxes[:, 4],
            labels=labels,
            stage_scores=stage_scores[indices // self.num_classes],
        )


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}; expected one of {choices}")


def _rois(proposals: Sequence[InstanceData]) -> Tensor:
    return bbox2roi([each.bboxes.detach().float() for each in proposals])


def _fp32(maps: Maps) -> torch.autocast:
    """Leaves the region that mmengine's `AmpOptimWrapper` puts around a whole model."""
    return torch.autocast(maps[0].device.type, enabled=False)

"""Reads anchors and class weights off the training data, where a config asks for that."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmxconn.config.classes import meanings
from mmxconn.config.completion import object_shape
from mmxconn.config.plan import Measured
from mmxconn.config.sources import Source
from mmxconn.datasets.anchors import fit_anchors
from mmxconn.datasets.mask_boxes import boxes_in
from mmxconn.datasets.scales import SourceScale, only_scale, typical_sizes
from mmxconn.datasets.statistics import balanced_weights, box_sizes, class_pixels
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError
from mmxconn.registry import MODELS, build_in_own_scope

_SMALL_BOX_SIDE = 32  # below two cells of stride 16
_MASKS_FOR_ANCHORS = 100


def scale_choices(sources: Sequence[Source]) -> list[SourceScale]:
    """What `scale_for` chooses from, for a task that `sources` teach."""
    if len({source.scale for source in sources}) == 1:
        return only_scale(sources[0].scale)
    return [
        SourceScale(
            source=source.name,
            scale=float(source.scale),
            sizes=typical_sizes(source.frames("train").image_sizes()),
        )
        for source in sources
    ]


def measure_anchors(
    model: dict, sources: Sequence[Source], made: Sequence[np.ndarray], origin: str
) -> Measured:
    """`made` has the sizes of further boxes, in network pixels."""
    sizes = [box_sizes(source.frames("train")) * source.scale for source in sources]
    if not sum(map(len, sizes)):
        raise InputError(f"{origin}: the training data has no box to fit anchors to")
    strides = model["rpn_head"]["anchor_generator"].get("strides") or _backbone_strides(model)
    if len(strides) > 1 or model.get("neck"):
        raise InputError(
            f"{origin}: scales='auto' fits anchors to one map; with several, give "
            "model.rpn_head.anchor_generator its scales and ratios"
        )
    pooled = np.concatenate([*sizes, *made])
    dilated = bool(strides[0] == 16 and np.median(np.sqrt(pooled.prod(axis=1))) < _SMALL_BOX_SIDE)
    stride = 8 if dilated else strides[0]
    sides, ratios = fit_anchors(pooled, (sources[0].patches or {}).get("zoom", (1, 1)))
    anchors = dict(strides=[stride], base_sizes=[stride], center_offset=0.5, ratios=ratios)
    return Measured(anchors={**anchors, "scales": [s / stride for s in sides]}, dilated=dilated)


def made_box_sizes(source: Source, names: Sequence[str], sources: Sequence[Source]) -> np.ndarray:
    """In its own pixels, of the boxes that some of the source's masks give for these classes."""
    frames = source.frames("train")
    rows = evenly_spaced(range(len(frames)), _MASKS_FOR_ANCHORS)
    shapes = {
        label: object_shape(name, sources, source.scale)
        for label, name in enumerate(source.classes("seg"))
        if name in names
    }

    def measure() -> np.ndarray:
        boxes = []
        for frame in map(frames.get_data_info, rows):
            mask, instances = frames.decode_mask(frame), frames.decode_instances(frame)
            for label, shape in shapes.items():
                boxes += [
                    box for box, ignored in boxes_in(mask == label, instances, shape) if not ignored
                ]
        return np.diff(np.reshape(boxes, (-1, 2, 2)), axis=1)[:, 0]

    version = repr([frames.rows[list(rows)].tolist(), shapes])
    return frames.listing.derived("made box sizes", measure, version)


def _backbone_strides(model: dict) -> list[int]:
    backbone = build_in_own_scope(MODELS, model["backbone"])
    return [each.stride for each in backbone.map_shapes["det"]]


def stored_anchors(meta: dict, checkpoint: str | Path) -> Measured:
    """Weights mean nothing with other anchors than they were trained with."""
    model = meta.get("model", {})
    if not (stored := (model.get("rpn_head") or {}).get("anchor_generator")):
        raise InputError(
            f"{checkpoint}: doesn't say which anchors it was trained with; set them in "
            "model.rpn_head.anchor_generator"
        )
    # Numbers only: a `type` taken from a checkpoint would let it choose what code runs.
    keys = ("strides", "base_sizes", "scales", "ratios", "center_offset")
    anchors = {key: stored[key] for key in keys if stored.get(key) is not None}
    dilated = bool((model["backbone"].get("det") or {}).get("dilated"))
    return Measured(anchors=anchors, dilated=dilated)


def stored_measurements(meta: dict, checkpoint: Path) -> Measured:
    """What the run of a checkpoint measured, or was given in place of that."""
    model = meta.get("model", {})
    measured = Measured(scales=dict(meta.get("source_scales", {})))
    measured["partly_labelled"] = bool(model.get("partly_labelled_classes"))
    if "pixel_range" in meta:
        measured["pixel_range"] = list(meta["pixel_range"])
    if (model.get("rpn_head") or {}).get("anchor_generator"):
        measured.update(stored_anchors(meta, checkpoint))
    if weights := pixel_loss(model).get("class_weight"):
        measured["class_weights"] = weights
    return measured


def pixel_loss(model: dict) -> dict:
    loss = (model.get("decode_head") or {}).get("loss_decode")
    return loss if isinstance(loss, dict) else {}


def without_class_weights(model: dict) -> dict:
    """A copy that can be built to predict, without reading any training data."""
    model = copy.deepcopy(model)
    if pixel_loss(model).get("class_weight") == "balanced":
        pixel_loss(model)["class_weight"] = None
    return model


def measure_class_weights(sources: Sequence[Source], classes: Sequence[str]) -> list[float]:
    """A label that stands for several classes says nothing of how frequent each is."""
    pixels, shared = np.zeros((2, len(classes)))
    for source in sources:
        counts = class_pixels(source.frames("train"))
        for count, meant in zip(counts, meanings(source, "seg", classes), strict=True):
            (pixels if len(meant) == 1 else shared)[meant] += count / len(meant)
    return balanced_weights(np.where(pixels > 0, pixels, shared))

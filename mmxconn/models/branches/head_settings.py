"""Completes a neck's or a head's settings from the maps that it reads and from the classes.

A setting that the config gives is checked instead. `key` is where a part is in the config.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from mmdet.models import FCOSHead
from mmseg.models import decode_heads

from mmxconn.errors import InputError
from mmxconn.models.backbones.protocol import MapShape
from mmxconn.models.constructors import class_of, parameters_of
from mmxconn.models.heads.light_mask_head import LightMaskHead

Shapes = Sequence[MapShape]
_READING_SEVERAL_MAPS = (
    *(decode_heads.UPerHead, decode_heads.EncHead, decode_heads.FPNHead, decode_heads.ANNHead),
    *(decode_heads.SegformerHead, decode_heads.LightHamHead, decode_heads.SETRMLAHead),
    LightMaskHead,
)
_FCOS_RANGE_IN_STRIDES = 8


def _settle(settings: dict, key: str, name: str, right: Any) -> None:
    given = settings[name] = right if settings.get(name) is None else settings[name]
    if name == "strides" and np.ndim(given) == 2:  # a stride may be a pair, across and down
        right = [[stride, stride] for stride in right]
    if not np.array_equal(given, right):
        raise InputError(
            f"{key}.{name} is {given}, but the maps that it reads make it {right}; set it to "
            "that, or leave it out"
        )


def _common_channels(maps: Shapes, key: str) -> int:
    channels = [each.channels for each in maps]
    if len(set(channels)) > 1:
        raise InputError(
            f"{key} needs maps of one width, but they have {channels} channels; add a neck such "
            "as mmdet.FPN, or keep one of the backbone's out_blocks"
        )
    return channels[0]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _with_keys(settings: Any, key: str) -> list[tuple[dict, str]]:
    """Cascade R-CNN has a list where other RoI heads have one part."""
    if _is_list(settings):
        return [(each, f"{key}[{index}]") for index, each in enumerate(settings)]
    return [(settings, key)] if settings else []


def set_classes(head: dict, key: str, classes: Sequence[str] | None) -> None:
    if classes is not None and head.setdefault("num_classes", len(classes)) != len(classes):
        raise InputError(
            f"{key} has num_classes={head['num_classes']}, but the data has {len(classes)}: "
            f"{', '.join(classes)}"
        )


def complete_neck(neck: dict, key: str, maps: Shapes) -> None:
    if parameter := parameters_of(class_of(neck, key)).get("in_channels"):
        channels = [each.channels for each in maps]
        reads_one = isinstance(neck.get("in_channels"), int) or parameter.annotation is int
        _settle(neck, key, "in_channels", channels[-1] if reads_one else channels)


def complete_dense_head(head: dict, key: str, maps: Shapes) -> None:
    kind = class_of(head, key)
    parameters, strides = parameters_of(kind), [each.stride for each in maps]
    if parameter := parameters.get("in_channels"):
        by_map = _is_list(head.get("in_channels", parameter.default))
        channels = [each.channels for each in maps] if by_map else _common_channels(maps, key)
        _settle(head, key, "in_channels", channels)
    if parameter := parameters.get("anchor_generator"):
        if "anchor_generator" not in head and isinstance(parameter.default, dict):
            head["anchor_generator"] = {**parameter.default, "strides": strides}
        _settle(head.get("anchor_generator", {}), f"{key}.anchor_generator", "strides", strides)
    if "strides" in parameters:
        _settle(head, key, "strides", strides)
    if issubclass(kind, FCOSHead) and len(parameters["regress_ranges"].default) != len(maps):
        limits = [-1, *(_FCOS_RANGE_IN_STRIDES * stride for stride in strides[:-1]), 1e8]
        head.setdefault("regress_ranges", list(pairwise(limits)))


def complete_roi_head(head: dict, key: str, maps: Shapes, coarsest_stride: int) -> None:
    """By default it leaves out the levels that a neck adds beyond the backbone's coarsest map."""

    def pooled_channels(pooler: dict, where: str) -> int:
        usual = [each for each in maps if each.stride <= coarsest_stride] or maps
        pooled = maps[: len(pooler.get("featmap_strides", usual))]
        _settle(pooler, where, "featmap_strides", [each.stride for each in pooled])
        return _common_channels(pooled, where)

    if "featmap_strides" in parameters_of(class_of(head, key)):
        _settle(head, key, "in_channels", pooled_channels(head, key))
    for extractor, where in _with_keys(head.get("bbox_roi_extractor"), f"{key}.bbox_roi_extractor"):
        if extractor.get("aggregation") == "concat":  # the levels' channels add up
            continue
        _settle(extractor, where, "out_channels", pooled_channels(extractor, where))
        for each, place in classifiers(head, key) if not head.get("shared_head") else ():
            _settle(each, place, "in_channels", extractor["out_channels"])


def classifiers(roi_head: dict, key: str) -> list[tuple[dict, str]]:
    """The parts of a RoI head that take `num_classes`, each with its key."""
    return _with_keys(roi_head.get("bbox_head"), f"{key}.bbox_head") or [(roi_head, key)]


def complete_decode_head(head: dict, key: str, maps: Shapes) -> None:
    kind = class_of(head, key)
    parameters = parameters_of(kind)
    if "in_index" not in parameters:
        return
    reads_several = issubclass(kind, _READING_SEVERAL_MAPS) or head.get("input_transform")
    if reads_several or _is_list(head.get("in_channels")):
        head.setdefault("in_index", list(range(len(maps))))
    index = head.get("in_index", -1)
    indices = index if _is_list(index) else [index]
    if not all(-len(maps) <= each < len(maps) for each in indices):
        raise InputError(
            f"{key}.in_index is {index}, but the backbone gives it {len(maps)} map(s); change "
            "that, or the backbone's out_blocks"
        )
    channels = [maps[each].channels for each in indices]
    _settle(head, key, "in_channels", channels if _is_list(index) else channels[0])
    if "c1_in_channels" in parameters and head.get("c1_in_channels") != 0:  # 0 turns it off
        _settle(head, key, "c1_in_channels", maps[0].channels)
    if "feature_strides" in parameters:
        head.setdefault("feature_strides", [maps[each].stride for each in indices])

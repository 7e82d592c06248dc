"""Makes a `MultiTaskDetector`'s settings from an mmdet config and an mmseg config."""

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from mmxconn.compat.config_package import config_path
from mmxconn.compat.config_trees import nested_dicts
from mmxconn.errors import InputError

_SCOPES = {"det": "mmdet", "seg": "mmseg"}
_RESNETS = ("ResNet", "ResNetV1c", "ResNetV1d", "ResNeXt", "ResNeSt", "Res2Net")
_NORMALISATION = ("mean", "std", "bgr_to_rgb")


def joined_model(configs: Mapping[str, str], cfg: Config) -> dict:
    """`configs` is `cfg`'s `model_from`: for each task a file, or a name like `mmdet::...`."""
    if not isinstance(configs, Mapping) or set(configs) != set(_SCOPES):
        raise InputError(
            f"{cfg.filename}: model_from is {configs!r}; expected dict(det=..., seg=...), with an "
            "mmdet and an mmseg config file"
        )
    plain = {task: _read_model(configs[task]) for task in _SCOPES}
    backbone: dict[str, Any] = dict(type="CrossConnectedResNet")
    for task, model in plain.items():
        backbone[task] = dict(network=_prefixed(model["backbone"], task))
        if ((cfg.get("single_task") or {}).get(task) or {}).get("checkpoint"):
            backbone[task]["pretrained"] = None
    det, seg = plain.values()
    if seg.get("neck") or not isinstance(seg.get("decode_head"), dict):
        raise InputError(f"{configs['seg']}: expected a segmenter with one decode_head and no neck")
    return dict(
        type="MultiTaskDetector",
        data_preprocessor=_common_normalisation(plain, configs),
        backbone=backbone,
        decode_head=_prefixed(seg["decode_head"], "seg"),
        **_detector_parts(det, configs["det"]),
    )


def _read_model(name: str) -> dict:
    try:
        path = config_path(name)
        model = Config.fromfile(path).to_dict()["model"]
    except Exception as error:  # a config is a program, and can raise anything
        raise InputError(f"{name}: cannot read a model from this config: {error!r}") from error
    for each in nested_dicts(model):
        each.pop("_scope_", None)  # a checkpoint keeps a prefix, but not this
    if str(kind := model.get("backbone", {}).get("type")).rpartition(".")[2] not in _RESNETS:
        raise InputError(f"{name}: model_from takes ResNets, but its backbone is {kind}")
    return model


def _prefixed(part: dict, task: str) -> dict:
    return part if "." in part["type"] else {**part, "type": f"{_SCOPES[task]}.{part['type']}"}


def _common_normalisation(plain: dict[str, dict], configs: Mapping[str, str]) -> dict:
    det, seg = (
        {key: (model.get("data_preprocessor") or {}).get(key) for key in _NORMALISATION}
        for model in plain.values()
    )
    for each in (det, seg):
        each.update(mean=list(each["mean"] or [0] * 3), std=list(each["std"] or [1] * 3))
        each.update(bgr_to_rgb=bool(each["bgr_to_rgb"]))
    if det != seg:
        raise InputError(
            f"the streams see one image, but {configs['det']} normalises it with {det}, and "
            f"{configs['seg']} with {seg}"
        )
    return dict(type="MultiTaskDataPreprocessor", **det)


def _detector_parts(model: dict, name: str) -> dict:
    parts = {key: model[key] for key in ("neck", "rpn_head", "roi_head") if model.get(key)}
    settings = {key: model.get(key) or {} for key in ("train_cfg", "test_cfg")}
    if "bbox_head" in model:  # a single-stage detector
        parts["rpn_head"] = model["bbox_head"]
        settings = {key: dict(rpn=value) if value else {} for key, value in settings.items()}
    is_list = any(not isinstance(part, dict) for part in parts.values())
    if is_list or "rpn_head" not in parts or parts.get("roi_head", {}).get("mask_head"):
        raise InputError(
            f"{name}: expected a detector of boxes alone, with a dense head and at most one neck"
        )
    return {key: _prefixed(part, "det") for key, part in parts.items()} | settings

"""Rebuilds a model from its checkpoint alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.utils import import_modules_from_strings

from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.errors import InputError
from mmxconn.inference.model_info import ModelInfo
from mmxconn.models import MultiTaskDetector
from mmxconn.models.weights import copy_weights
from mmxconn.registry import MODELS

# A `type` can name any Python callable, and mmcv evaluates NMS's. So a checkpoint may name only the
# project's own models and these, whose constructors open no file and evaluate no text. Only dicts
# are vetted, so our constructors copy settings with `**`: `dict(x)` would take a list of pairs too.
_UPSTREAM_TYPES = {
    *("RPNHead", "AnchorGenerator", "DeltaXYWHBBoxCoder", "FPN", "PSPHead", "FCNHead", "ASPPHead"),
    *("ResNet", "ResNetV1c", "ResNetV1d", "ResNeXt", "UPerHead", "DepthwiseSeparableASPPHead"),
    *("DAHead", "EncHead", "RetinaHead", "FCOSHead", "ATSSHead", "GFLHead", "CascadeRoIHead"),
    *("SegformerHead", "FPNHead"),
    *("DistancePointBBoxCoder", "QualityFocalLoss", "DistributionFocalLoss"),
    *("StandardRoIHead", "SingleRoIExtractor", "RoIAlign", "BBoxHead", "Shared2FCBBoxHead"),
    *("CrossEntropyLoss", "FocalLoss", "L1Loss", "SmoothL1Loss", "IoULoss", "GIoULoss"),
    *("SegformerHead", "GN", "BN", "SyncBN", "ReLU", "nms", "soft_nms"),
}
_FOR_TRAINING_ONLY = (
    "train_cfg",
    "init_cfg",
    "loss_decode",
    "class_weight",  # mmseg's losses take a file's name here, and would unpickle the file
    "sampler",
    "batch_augments",
)


def _vetted(settings: Any, path: Path, trusted: bool) -> Any:
    if isinstance(settings, list | tuple):
        return type(settings)(_vetted(each, path, trusted) for each in settings)
    if not isinstance(settings, dict):
        return settings
    if "type" in settings and not trusted:
        scope, _, name = str(settings["type"]).rpartition(".")
        is_own = scope in ("", "mmxconn") and name in MODELS.module_dict
        if not is_own and not (scope in ("", "mmdet", "mmseg") and name in _UPSTREAM_TYPES):
            raise InputError(
                f"{path}: its model has a {settings['type']!r}, which is not known to be safe to "
                "build. If you trust the file, pass trust=True (--trust)."
            )
    kept = {key: value for key, value in settings.items() if key not in _FOR_TRAINING_ONLY}
    if kept.get("_scope_") not in ("mmdet", "mmseg"):
        kept.pop("_scope_", None)  # mmengine would import a package of that name
    return {key: _vetted(value, path, trusted) for key, value in kept.items()}


def load_model(
    path: Path, *, precision: str | None, trust: bool
) -> tuple[MultiTaskDetector, ModelInfo]:
    """The model is on the CPU, in eval mode. By default it runs in fp32 if it trained so."""
    checkpoint = open_checkpoint(path)
    meta = checkpoint["meta"]
    if meta.get("model", {}).get("type") not in ("MultiTaskDetector", "mmxconn.MultiTaskDetector"):
        raise InputError(f"{path}: not a checkpoint of a MultiTaskDetector that mmxconn trained")
    settings = _vetted(meta["model"], path, trust)
    del settings["type"]
    roi_head = settings.get("roi_head") or {}
    if precision or roi_head.get("precision") != "fp32":
        roi_head.pop("precision", None)  # so that it takes the model's
    settings["precision"] = precision or ("fp32" if settings.get("precision") == "fp32" else "auto")
    if isinstance(settings.get("decode_head"), dict):  # mmseg's default loss warns of its settings
        settings["decode_head"]["loss_decode"] = dict(type="mmxconn.PixelCrossEntropyLoss")
    if trust:  # some may hold only what training needed
        import_modules_from_strings(meta.get("custom_imports"), allow_failed_imports=True)
    try:
        model = MultiTaskDetector(**ConfigDict(settings))
    except (KeyError, TypeError, ImportError) as error:
        raise InputError(f"{path}: its model cannot be built: {error}") from error
    copy_weights(model.state_dict(), checkpoint["state_dict"], path)
    tasks = [task for task in model.tasks if task in meta["classes"]]
    parameters = sum(weight.numel() for weight in model.parameters())
    return model.eval(), replace(ModelInfo.from_meta(meta, tasks), parameters=parameters)

"""The weights that a model downloads or reads before it trains."""

from inspect import Parameter

from mmengine.model import initialize
from torch import nn

from mmxconn.compat.config_trees import nested_dicts
from mmxconn.errors import InputError
from mmxconn.models.constructors import parameters_of
from mmxconn.registry import MODELS


def without_pretrained(settings: dict) -> None:
    """Change the settings of a model that a checkpoint will fill, so that it downloads nothing."""
    for each in nested_dicts(settings):
        if "pretrained" in each or _is_pretrained_by_default(each.get("type")):
            each["pretrained"] = None
        if _checkpoints_in(each.get("init_cfg")):
            each["init_cfg"] = None


def _is_pretrained_by_default(kind: object) -> bool:
    if isinstance(kind, str):
        kind = MODELS.module_dict.get(kind.removeprefix("mmxconn."))
    parameter = parameters_of(kind).get("pretrained") if isinstance(kind, type) else None
    return parameter is not None and parameter.default not in (None, Parameter.empty)


def _checkpoints_in(init_cfg: object) -> list[dict]:
    return [each for each in nested_dicts(init_cfg) if "checkpoint" in each]


def check_pretrained(model: nn.Module) -> None:
    """Load every pretrained part of `model` now, to name weights that are missing or don't fit."""
    for name, module in model.named_modules():
        for init_cfg in (by_init_cfg := _checkpoints_in(getattr(module, "init_cfg", None))):
            try:
                initialize(module, init_cfg)
            except (OSError, RuntimeError) as error:
                raise InputError(
                    f"model.{name}: cannot load {init_cfg['checkpoint']}: {error}"
                ) from error
        if not by_init_cfg and isinstance(getattr(module, "pretrained", None), str):
            try:
                module.init_weights()
            except InputError as error:
                raise InputError(f"model.{name}: {error}") from error

"""What the class that a config names takes, so that nothing has to go by its name."""

import inspect
from inspect import Parameter

from mmxconn.errors import InputError
from mmxconn.registry import MODELS


def class_of(settings: dict, key: str) -> type:
    """`key` is where `settings` are in the config."""
    kind = settings.get("type")
    if isinstance(kind, str):
        with MODELS.switch_scope_and_registry(settings.get("_scope_") or "mmxconn") as registry:
            kind = registry.get(kind)
    if not isinstance(kind, type):
        raise InputError(
            f"{key}.type is {settings.get('type')!r}, which is not a registered class. Upstream's "
            "types take a prefix, as in 'mmdet.RPNHead' or 'mmseg.PSPHead'."
        )
    return kind


def parameters_of(kind: type) -> dict[str, Parameter]:
    """The constructor's, and those of the bases that it hands its `**kwargs` on to."""
    found: dict[str, Parameter] = {}
    for base in kind.__mro__:
        if "__init__" in vars(base):
            own = inspect.signature(vars(base)["__init__"]).parameters
            found = {**own, **found}
            if not any(each.kind is Parameter.VAR_KEYWORD for each in own.values()):
                break
    return found

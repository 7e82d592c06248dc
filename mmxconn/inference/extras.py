"""Imports the optional libraries that exported files need."""

import importlib
import os
from types import ModuleType

from mmxconn.errors import InputError

# Both runtimes report their use to their makers, from the moment that they are imported.
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


def import_extra(name: str) -> ModuleType:
    os.environ.update(_NO_TELEMETRY)
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"ONNX files need {name}: in mmxconn's folder, run pip install '.[export]'"
        ) from error

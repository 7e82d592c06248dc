"""Imports the optional libraries that exported files need."""

import importlib
import os
import sys
from types import ModuleType

from mmxconn.errors import InputError


def import_extra(name: str) -> ModuleType:
    # Both engines report their use to their makers, from the moment that they are imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if name == "openvino":  # without this package it reports nothing, whatever its release
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(name)
    except ImportError as error:
        remedy = "in mmxconn's folder, run pip install '.[export]'"
        if name == "onnxruntime" and sys.version_info >= (3, 15):
            remedy = "run pip install onnxruntime, or use Python 3.14 if it finds no build"
        raise InputError(f"ONNX files need {name}: {remedy}") from error

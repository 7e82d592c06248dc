"""The two libraries that can compute an ONNX graph: ONNX Runtime and OpenVINO."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from mmxconn.errors import InputError
from mmxconn.inference.extras import import_extra

Session = Callable[[Mapping[str, np.ndarray]], list[np.ndarray]]
ONNX_RUNTIME, OPENVINO = ENGINES = ("onnxruntime", "openvino")


def choose_engine(name: str | None, device: str) -> str:
    """By default OpenVINO, where it is installed and the device is the CPU."""
    if name is None:
        return OPENVINO if device == "cpu" and find_spec(OPENVINO) else ONNX_RUNTIME
    if name not in ENGINES:
        raise InputError(f"engine is {name!r}; expected one of {list(ENGINES)}")
    if name == OPENVINO and device != "cpu":
        raise InputError(f"OpenVINO is used on the CPU only, not on the device {device!r}")
    return name


def reference_engine() -> str:
    """The one that decodes boxes and checks exports. ONNX Runtime has no build for Python 3.15."""
    return OPENVINO if find_spec(OPENVINO) and not find_spec(ONNX_RUNTIME) else ONNX_RUNTIME


def open_session(
    engine: str, model: bytes, device: str = "cpu", precision: str = "fp32"
) -> Session:
    if engine == OPENVINO:
        return _openvino_session(model, precision)
    return _onnx_runtime_session(model, device)


def _threads() -> int:
    """As many as torch would take. 0 leaves it to the library."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)


def _onnx_runtime_session(model: bytes, device: str) -> Session:
    onnxruntime = import_extra(ONNX_RUNTIME)
    provider, settings = _provider(device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = _threads(), 3
    # Its threads would go on spinning after a run, on the cores that the next stage needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, [(provider, settings)])
    # It goes on with the CPU where a provider fails, at the start or during a run.
    if provider not in session.get_providers():
        raise InputError(f"ONNX Runtime could not start on the device {device!r}")
    session.disable_fallback()
    return lambda inputs: session.run(None, inputs)


def check_device(device: str) -> None:
    _provider(device)


def _provider(device: str) -> tuple[str, dict]:
    if device == "cpu":
        return "CPUExecutionProvider", {}
    if not (cuda := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise InputError(f"an ONNX file runs on cpu, cuda or cuda:N, not on the device {device!r}")
    if "CUDAExecutionProvider" not in import_extra(ONNX_RUNTIME).get_available_providers():
        raise InputError(
            f"this ONNX Runtime lacks the device {device!r}; install onnxruntime-gpu in its "
            "place, or use the CPU"
        )
    return "CUDAExecutionProvider", dict(device_id=int(cuda[1] or 0))


@cache
def _openvino_core() -> Any:
    """One for the process. Each gives the thread a signal stack, and at its end puts back the one
    before, which may be freed by then. The next signal would be a segmentation fault."""
    return import_extra(OPENVINO).Core()


def _openvino_session(model: bytes, precision: str) -> Session:
    """Left to itself, OpenVINO computes in bf16 where the CPU can. That is `auto`."""
    core = _openvino_core()
    # Pinned threads can't make way for those that read and write files.
    settings: dict = dict(INFERENCE_NUM_THREADS=_threads(), ENABLE_CPU_PINNING=False)
    if precision != "auto":
        settings["INFERENCE_PRECISION_HINT"] = precision.replace("fp", "f")
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    one_at_a_time = threading.Lock()

    def run(inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        with one_at_a_time:
            return list(request.infer(dict(inputs), share_inputs=True).to_tuple())

    return run

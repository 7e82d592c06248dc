"""Opens checkpoints without running anything that they name.

Stock mmengine checkpoints hold pickled log buffers, which `weights_only=True` refuses, and torch
before 2.6 has no way to allow them (nor a `weights_only` that is safe for every file format). So
torch is handed an unpickler that knows only the names below.
"""

import pickle
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import safetensors.torch
import torch

from mmxconn.errors import InputError

_TENSORS_AND_CONTAINERS = {
    "collections.OrderedDict",
    "collections.Counter",
    "__builtin__.set",
    "_codecs.encode",
    "torch.Size",
    "torch._utils._rebuild_tensor_v2",
    "torch._utils._rebuild_parameter",
}
_MMENGINE_LOG_HISTORY = {
    "mmengine.logging.history_buffer.HistoryBuffer",
    "mmengine.config.config.ConfigDict",
    "__builtin__.getattr",
    "numpy.ndarray",
    "numpy.dtype",
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
}


class _Inert(dict):
    """Takes the place of an object that is not needed, so that the real one is never made."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in _TENSORS_AND_CONTAINERS:
            return super().find_class(module, name)
        if f"{module}.{name}" in _MMENGINE_LOG_HISTORY:
            return _Inert
        raise pickle.UnpicklingError(f"it holds {module}.{name}, and opening that could run code")


def _load(file: BinaryIO, **options: Any) -> Any:
    return _AllowListUnpickler(file, **options).load()


_ALLOW_LIST_PICKLE = SimpleNamespace(__name__=__name__, Unpickler=_AllowListUnpickler, load=_load)


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        # torch.load hands these to torch.jit.load, past any unpickler.
        if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
            raise ValueError("it is a TorchScript program")
        # torch does not check the sums, and would load flipped bits as weights.
        if damaged := archive.testzip():
            raise ValueError(f"its part {damaged} is damaged")


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Return a checkpoint or a bare weights file, on the CPU, with weights under `state_dict`."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint file")
    try:
        if path.suffix == ".safetensors":
            return {"state_dict": safetensors.torch.load_file(path)}
        with path.open("rb") as file:
            if file.read(2) == b"PK":
                _check_archive(path)
        content = torch.load(path, "cpu", pickle_module=_ALLOW_LIST_PICKLE, weights_only=False)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"{path}: not a readable checkpoint: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a dict of weights, got {type(content).__name__}")
    return content if "state_dict" in content else {"state_dict": content}

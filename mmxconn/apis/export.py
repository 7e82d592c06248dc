"""Writes a checkpoint as one ONNX file, from an image to its final boxes and label map."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mmxconn.errors import InputError
from mmxconn.export.checked_export import export_into
from mmxconn.inference.extras import import_extra
from mmxconn.inference.stored_model import load_model
from mmxconn.inference.torch_runtime import TorchRuntime


def export(
    checkpoint: Path,
    out: Path,
    *,
    scale: float | None = None,
    int8_images: Sequence[Path] = (),
    trust: bool = False,
) -> str:
    """Return what the checks against PyTorch found. `out` is written only if they pass."""
    import_extra("onnx")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: expected a name that ends in .onnx")
    runtime = TorchRuntime(checkpoint, scale=scale, device="cpu", precision="fp32", trust=trust)
    model, _ = load_model(checkpoint, precision="fp32", trust=trust)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            file, report = export_into(Path(folder), model, runtime, int8_images)
            os.replace(file, out)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error}") from error
    return report

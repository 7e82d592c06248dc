"""Traces a model, quantises it if asked, and checks each file against PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch

from mmxconn.console.progress import Bar
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.errors import InputError
from mmxconn.export import parity
from mmxconn.export.calibration import calibration_files
from mmxconn.export.checked_int8 import save_int8
from mmxconn.export.onnx_file import TracedModel
from mmxconn.export.resampling import rescale
from mmxconn.inference.engines import reference_engine
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.torch_runtime import TorchRuntime
from mmxconn.models.detectors.multi_task import MultiTaskDetector

# Network sizes: one to trace at, and two that share no side with it and that no stride divides.
_TRACED_SIZE, _CHECKED_SIZES = (192, 128), ((301, 203), (150, 237))


def export_into(
    folder: Path, model: MultiTaskDetector, runtime: TorchRuntime, int8_images: Sequence[Path]
) -> tuple[Path, str]:
    """Return the file, and what the checks found. `runtime` has its own copy of `model`."""
    info, (fitted, checked) = runtime.info, calibration_files(int8_images)
    scale = geometric_mean(info.scales(info.classes))
    example, *scenes = (
        StreetScene(round(width / scale), round(height / scale), np.random.default_rng(0)).image
        for width, height in (_TRACED_SIZE, *_CHECKED_SIZES)
    )
    has_classes = "det" in info.classes and not model.branches["det"].is_classless  # type: ignore[attr-defined]
    with Bar("Exporting", 2 + has_classes + bool(fitted), "") as bar:
        bar.begin("tracing")
        traced = TracedModel(model, info, example)
        traced.save(file := folder / "fp32.onnx")
        bar.begin("checking against PyTorch")
        report = [_check(OnnxRuntime(file), runtime, scenes, list(info.classes), "fp32")]
        if has_classes:
            bar.begin("checking the boxes")
            # Nothing in drawn scenes may have scored enough, which would leave boxes unchecked.
            thresholded = traced.graphs["det/end"]
            for each in (model, runtime.model):
                (each.roi_head or each.rpn_head).test_cfg.update(score_thr=0, reject_thresholds=0)
            traced.trace_boxes()
            traced.save(unthresholded := folder / "unthresholded.onnx")
            exported = OnnxRuntime(unthresholded, engine=reference_engine())
            report.append(_check(exported, runtime, scenes, ["det"], "unthresholded fp32"))
            traced.graphs["det/end"] = thresholded
        if fitted:
            bar.begin("int8")
            report.append(save_int8(traced, int8 := folder / "int8.onnx", file, fitted, checked))
            file = int8
    return file, "\n".join(report)


def _check(
    exported: OnnxRuntime, runtime: TorchRuntime, images: list, tasks: list[str], name: str
) -> str:
    """Both whole, and in stages as `predict` runs it."""
    pairs = [(runtime(each, tasks), exported(each, tasks)) for each in images]
    for each in images:
        scale = max(runtime.info.passes(tasks, each.shape))
        if each[..., 0].size * scale**2 < runtime.model.tiling.max_pixels:  # whole, it can't tile
            pairs.append((runtime(each, tasks, _rescaled_as_in_graph), exported.whole(each, tasks)))
    agrees, findings = parity.compare(pairs)
    if not agrees:
        raise InputError(f"the {name} export differs from PyTorch, and was not saved: {findings}")
    return f"{name} against PyTorch: {findings}."


def _rescaled_as_in_graph(image: np.ndarray, scale: float) -> np.ndarray:
    """OpenCV rounds some pixels the other way, which would blur the check."""
    return rescale(torch.tensor(image), [scale]).numpy()

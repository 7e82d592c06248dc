"""Traces a model, quantises it if asked, and checks each file against PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch

from mmxconn.datasets.formats.images import read_image
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.errors import InputError
from mmxconn.export import parity
from mmxconn.export.graph import ExportGraph
from mmxconn.export.onnx_file import finish, trace
from mmxconn.export.quantisation import calibration_files, middle, quantise
from mmxconn.export.resampling import rescale
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.torch_runtime import TorchRuntime

_INT8_CHECKS = 4
# Network sizes: one to trace at, and two that share no side with it and that no stride divides.
_TRACED_SIZE, _CHECKED_SIZES = (192, 128), ((301, 203), (150, 237))


def export_into(
    folder: Path, runtime: TorchRuntime, int8_images: Sequence[Path]
) -> tuple[Path, str]:
    """Return the file, and what the checks found."""
    info, photos = runtime.info, calibration_files(int8_images)
    file, traced = folder / "fp32.onnx", folder / "traced.onnx"
    graph, report = _checked_trace(runtime, traced, file)
    if photos:
        quantise(traced, file := folder / "int8.onnx", graph, photos)
        finish(file, file, info)
        some = [
            middle(read_image(path, pixel_range=info.pixel_range), max(info.scales(graph.tasks)))
            for path in evenly_spaced(photos, _INT8_CHECKS)
        ]
        report += "\n" + _check(file, runtime, some, parity.INT8)
    if (head := runtime.model.roi_head) is not None:
        # It may have rejected everything in drawn scenes, which would leave its boxes unchecked.
        head.test_cfg.update(score_thr=0, reject_thresholds=0)
        report += "\n" + _checked_trace(runtime, traced, folder / "Unthresholded.onnx")[1]
    return file, report


def _checked_trace(runtime: TorchRuntime, traced: Path, file: Path) -> tuple[ExportGraph, str]:
    graph = ExportGraph(runtime.model, runtime.info)
    scale = geometric_mean(runtime.info.scales(graph.tasks))
    example, *others = (
        StreetScene(round(width / scale), round(height / scale), np.random.default_rng(0)).image
        for width, height in (_TRACED_SIZE, *_CHECKED_SIZES)
    )
    trace(graph, example, traced)
    finish(traced, file, runtime.info)
    return graph, _check(file, runtime, others, parity.FP32)


def _check(
    file: Path, runtime: TorchRuntime, images: list[np.ndarray], tolerance: parity.Tolerance
) -> str:
    exported, tasks = OnnxRuntime(file), list(runtime.info.classes)
    pairs = [
        (runtime(each, tasks, _rescaled_as_in_graph), exported(each, tasks)) for each in images
    ]
    agrees, findings = parity.compare(pairs, tolerance)
    if not agrees:
        raise InputError(
            f"the {file.stem} export differs from PyTorch, and was not saved: {findings}"
        )
    return f"{file.stem} against PyTorch: {findings}."


def _rescaled_as_in_graph(image: np.ndarray, scale: float) -> np.ndarray:
    """OpenCV rounds some pixels the other way, which would blur the check."""
    pixels = torch.tensor(image).permute(2, 0, 1)[None].float()
    return rescale(pixels, [scale])[0].permute(1, 2, 0).byte().numpy()

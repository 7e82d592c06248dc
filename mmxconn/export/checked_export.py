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
from mmxconn.export.calibration import calibration_files, middle, pixels_of
from mmxconn.export.onnx_file import TracedModel
from mmxconn.export.quantisation import quantised
from mmxconn.export.resampling import rescale
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.torch_runtime import TorchRuntime
from mmxconn.models.detectors.multi_task import MultiTaskDetector

# Network sizes: one to trace at, and two that share no side with it and that no stride divides.
_TRACED_SIZE, _CHECKED_SIZES = (192, 128), ((301, 203), (150, 237))


def export_into(
    folder: Path, model: MultiTaskDetector, runtime: TorchRuntime, int8_images: Sequence[Path]
) -> tuple[Path, str]:
    """Return the file, and what the checks found. `runtime` has its own copy of `model`."""
    info, photos = runtime.info, calibration_files(int8_images)
    scale = geometric_mean(info.scales(info.classes))
    example, *scenes = (
        StreetScene(round(width / scale), round(height / scale), np.random.default_rng(0)).image
        for width, height in (_TRACED_SIZE, *_CHECKED_SIZES)
    )
    traced = TracedModel(model, info, example)
    traced.save(file := folder / "fp32.onnx")
    report = [_check(file, runtime, scenes)]
    if photos:
        networks = {}
        for tasks in traced.stages.passes:
            stage = traced.stages.name(tasks[0], "network")
            networks[stage] = quantised(traced.graphs[stage], pixels_of(photos, info, tasks))
        traced.save(file := folder / "int8.onnx", networks)
        some = [
            middle(read_image(path, pixel_range=info.pixel_range), max(info.scales(info.classes)))
            for path in evenly_spaced(photos, 4)
        ]
        report.append(_check(file, runtime, some, parity.INT8))
    if "det" in info.classes and not model.branches["det"].is_classless:  # type: ignore[attr-defined]
        # Nothing in drawn scenes may have scored enough, which would leave the boxes unchecked.
        for each in (model, runtime.model):
            (each.roi_head or each.rpn_head).test_cfg.update(score_thr=0, reject_thresholds=0)
        traced.trace_boxes()
        traced.save(unthresholded := folder / "Unthresholded.onnx")
        report.append(_check(unthresholded, runtime, scenes))
    return file, "\n".join(report)


def _check(
    file: Path, runtime: TorchRuntime, images: list[np.ndarray], tolerance=parity.FP32
) -> str:
    """Both whole, and in stages as `predict` runs it."""
    exported, tasks = OnnxRuntime(file), list(runtime.info.classes)
    pairs = [(runtime(each, tasks), exported(each, tasks)) for each in images]
    for each in images:
        scale = max(runtime.info.passes(tasks, each.shape))
        if each[..., 0].size * scale**2 < runtime.model.tiling.max_pixels:  # whole, it can't tile
            pairs.append((runtime(each, tasks, _rescaled_as_in_graph), exported.whole(each, tasks)))
    agrees, findings = parity.compare(pairs, tolerance)
    if not agrees:
        raise InputError(
            f"the {file.stem} export differs from PyTorch, and was not saved: {findings}"
        )
    return f"{file.stem} against PyTorch: {findings}."


def _rescaled_as_in_graph(image: np.ndarray, scale: float) -> np.ndarray:
    """OpenCV rounds some pixels the other way, which would blur the check."""
    return rescale(torch.tensor(image), [scale]).numpy()

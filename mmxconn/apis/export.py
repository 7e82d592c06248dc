"""Writes a checkpoint as one ONNX file, from an image to its final boxes and label map."""

import inspect
import json
import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from mmxconn.datasets.formats.file_names import IMAGE_SUFFIXES
from mmxconn.datasets.formats.images import read_image
from mmxconn.datasets.formats.media import find_media
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.errors import InputError
from mmxconn.export import parity
from mmxconn.export.graph import ExportGraph
from mmxconn.export.quantisation import quantise
from mmxconn.inference.onnx_runtime import OUTPUTS, OnnxRuntime, import_extra
from mmxconn.inference.prediction import ModelInfo
from mmxconn.inference.torch_runtime import TorchRuntime
from mmxconn.version import __version__

_OPSET = 17
_CALIBRATION_IMAGES, _CALIBRATION_SIDE = 32, 768
_INT8_CHECKS = 4
# Network sizes: one to trace at, and two that share no side with it and that no stride divides.
_TRACED_SIZE, _CHECKED_SIZES = (192, 128), ((301, 203), (150, 237))


def export(
    checkpoint: Path,
    out: Path,
    *,
    scale: float | None = None,
    int8_images: Sequence[Path] = (),
    trust: bool = False,
) -> str:
    """Return what the parity checks found. `out` is written only if they pass."""
    import_extra("onnx")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: expected a name that ends in .onnx")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            runtime = TorchRuntime(
                checkpoint, scale=scale, device="cpu", precision="fp32", trust=trust
            )
            file, report = _export_into(Path(folder), runtime, int8_images)
            os.replace(file, out)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error}") from error
    return report


def _export_into(
    folder: Path, runtime: TorchRuntime, int8_images: Sequence[Path]
) -> tuple[Path, str]:
    photos = _calibration_images(int8_images, runtime.info.scale)
    graph, report = _checked_trace(runtime, file := folder / "fp32.onnx", "fp32")
    if photos:
        quantise(file, file := folder / "int8.onnx", photos)
        _add_metadata(file, runtime.info)
        some = evenly_spaced(photos, _INT8_CHECKS)
        report += f"\nint8 against PyTorch: {_check(file, graph, runtime, some, parity.INT8)}."
    if (head := runtime.model.roi_head) is not None:
        # It may have rejected everything in drawn scenes, which would leave its boxes unchecked.
        head.test_cfg.update(score_thr=0, reject_thresholds=0)
        report += "\n" + _checked_trace(runtime, folder / "fp32_all_boxes.onnx", "Unthresholded")[1]
    return file, report


def _checked_trace(runtime: TorchRuntime, file: Path, title: str) -> tuple[ExportGraph, str]:
    graph = ExportGraph(runtime.model, scale=runtime.info.scale)
    traced, *checked = (_scene(size, graph.scale) for size in (_TRACED_SIZE, *_CHECKED_SIZES))
    _trace(graph, traced, file)
    _add_metadata(file, runtime.info)
    return graph, f"{title} against PyTorch: {_check(file, graph, runtime, checked, parity.FP32)}."


def _scene(size: tuple[int, int], scale: float) -> np.ndarray:
    width, height = (round(side / scale) for side in size)
    return StreetScene(width, height, np.random.default_rng(0)).image[..., ::-1].copy()


def _calibration_images(inputs: Sequence[Path], scale: float) -> list[np.ndarray]:
    """The middles of evenly spaced images, in RGB."""
    paths = [p for each in inputs for p in find_media(each) if p.suffix.lower() in IMAGE_SUFFIXES]
    if inputs and not paths:
        raise InputError(f"{', '.join(map(str, inputs))}: no images to calibrate on")
    side, images = round(_CALIBRATION_SIDE / scale), []
    for path in evenly_spaced(paths, _CALIBRATION_IMAGES):
        image = read_image(path)
        top, left = (max(0, (length - side) // 2) for length in image.shape[:2])
        images.append(image[top : top + side, left : left + side, ::-1].copy())
    return images


def _trace(graph: ExportGraph, image: np.ndarray, file: Path) -> None:
    names = [name for task in graph.tasks for name in OUTPUTS[task]]
    sides = {0: "height", 1: "width"}
    axes = {name: sides if name == "label_map" else {0: "boxes"} for name in names}
    # The tracing exporter is the one that both stacks have, and that follows mmdet's code.
    options = (
        dict(dynamo=False) if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    )
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # of values taken as constant; the parity check tests that
        torch.onnx.export(
            graph,
            (torch.from_numpy(image),),
            str(file),
            input_names=["image"],
            output_names=names,
            dynamic_axes={"image": sides, **axes},
            opset_version=_OPSET,
            **options,  # type: ignore[arg-type]
        )


def _add_metadata(file: Path, info: ModelInfo) -> None:
    onnx = import_extra("onnx")
    model = onnx.load(file)
    entries = {key: json.dumps(value) for key, value in asdict(info).items()}
    onnx.helper.set_model_props(model, {**entries, "mmxconn_version": __version__})
    onnx.save(model, file)


def _check(
    file: Path,
    graph: ExportGraph,
    runtime: TorchRuntime,
    images: list[np.ndarray],
    tolerance: parity.Tolerance,
) -> str:
    exported, pairs = OnnxRuntime(file), []
    for image in images:
        # Resized as in the graph: OpenCV rounds some pixels the other way, which would blur this.
        scaled = graph.rescaled(torch.from_numpy(image))[0].permute(1, 2, 0).byte().numpy()
        expected = runtime.run_scaled(scaled[..., ::-1], image.shape[:2], graph.tasks)
        pairs.append((expected, exported(image[..., ::-1], graph.tasks)))
    agrees, findings = parity.compare(pairs, tolerance)
    if not agrees:
        raise InputError(
            f"the {file.stem} export differs from PyTorch, and was not saved: {findings}"
        )
    return findings

"""Static int8 quantisation of an exported file, with ONNX Runtime's own tools."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.datasets.formats.images import read_image
from mmxconn.datasets.formats.media import VIDEO_SUFFIXES, find_media
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError
from mmxconn.export.graph import ExportGraph
from mmxconn.inference.extras import import_extra
from mmxconn.quiet import only_errors_logged

_CALIBRATION_IMAGES, _CALIBRATION_SIDE = 32, 768
# The bulk of the work. Decoding, normalisation layers and the heads' last layers stay fp32.
# The exporter numbers a module's second call.
_QUANTISED = re.compile(r"/(backbone(_\d+)?/|neck/|rpn_head/rpn_conv|bottleneck/conv)")


def calibration_files(inputs: Sequence[Path]) -> list[Path]:
    found = [path for each in inputs for path in find_media(each)]
    images = [path for path in found if path.suffix.lower() not in VIDEO_SUFFIXES]
    if inputs and not images:
        raise InputError(f"{', '.join(map(str, inputs))}: no images to calibrate on")
    return evenly_spaced(images, _CALIBRATION_IMAGES)


def middle(image: np.ndarray, scale: float) -> np.ndarray:
    """As much of the image as calibration has the memory for, at that scale."""
    side = round(_CALIBRATION_SIDE / scale)
    top, left = (max(0, (length - side) // 2) for length in image.shape[:2])
    return image[top : top + side, left : left + side].copy()


def _feed(graph: ExportGraph, path: Path) -> dict[str, np.ndarray]:
    """Each pass sees the image at the scale that the whole of it would get."""
    image = read_image(path, pixel_range=graph.info.pixel_range)
    crops = [middle(image, *graph.info.passes(tasks, image.shape)) for tasks in graph.passes]
    return graph.named_inputs(crops, image.shape)


def quantise(traced: Path, target: Path, graph: ExportGraph, images: Sequence[Path]) -> None:
    """The images set the range of each layer's values."""
    onnx, quantization = import_extra("onnx"), import_extra("onnxruntime.quantization")
    feeds = (_feed(graph, path) for path in images)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[name-defined]
        def get_next(self) -> dict | None:
            return next(feeds, None)

    model = onnx.load(traced)
    _separate_twin_weights(model.graph)
    nodes = model.graph.node
    with only_errors_logged():  # it advises a pre-processing that this graph doesn't need
        quantization.quantize_static(
            model,
            target,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            nodes_to_quantize=[n.name for n in nodes if _QUANTISED.search(n.name)],
            per_channel=True,
            reduce_range=True,  # full 8-bit weights overflow on x86 CPUs that lack VNNI
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def _separate_twin_weights(graph: Any) -> None:
    """The exporter stores equal weights once, as frozen layers have. A twin would stay fp32."""
    weights = {weight.name: weight for weight in graph.initializer}
    for node in [n for n in graph.node if n.op_type == "Identity" and n.input[0] in weights]:
        twin = graph.initializer.add()
        twin.CopyFrom(weights[node.input[0]])
        twin.name = node.output[0]
        graph.node.remove(node)

"""Traces the graph into a file, and gives that its final input and its metadata."""

import inspect
import warnings
from pathlib import Path

import numpy as np
import torch

from mmxconn.export.graph import ExportGraph
from mmxconn.inference.extras import import_extra
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.onnx_runtime import OUTPUTS
from mmxconn.version import __version__

_OPSET = 17
_SIDES = {0: "height", 1: "width"}


def trace(graph: ExportGraph, image: np.ndarray, file: Path) -> None:
    """The file has the graph's own inputs. `image` is BGR."""
    inputs = graph.named_inputs([image] * len(graph.passes), image.shape)
    outputs = [name for task in graph.tasks for name in OUTPUTS[task]]
    axes = {name: _SIDES if name == "label_map" else {0: "boxes"} for name in outputs}
    # Sides of one name would have to be equal, and each pass calibrates on a crop of its own.
    axes |= {name: {0: f"{name}_rows", 1: f"{name}_columns"} for name in inputs if name != "shape"}
    # The tracing exporter is the one that both stacks have, and that follows mmdet's code.
    options = (
        dict(dynamo=False) if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    )
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # of values taken as constant; the parity check tests that
        torch.onnx.export(
            graph,
            tuple(map(torch.tensor, inputs.values())),
            str(file),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=_OPSET,
            **options,  # type: ignore[arg-type]
        )


def finish(traced: Path, file: Path, info: ModelInfo) -> None:
    """Feed all of the traced file's inputs from the one input `image`."""
    onnx = import_extra("onnx")
    model = onnx.load(traced)
    for name in [each.name for each in model.graph.input]:
        operator = "Shape" if name == "shape" else "Identity"
        model.graph.node.insert(0, onnx.helper.make_node(operator, ["image"], [name]))
    del model.graph.input[:], model.graph.value_info[:]
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, [*_SIDES.values(), 3])
    )
    onnx.helper.set_model_props(model, {**info.to_metadata(), "mmxconn_version": __version__})
    onnx.save(model, file)

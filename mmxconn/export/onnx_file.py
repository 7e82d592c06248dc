"""Traces each stage of a model, and joins the stages into one ONNX file."""

import inspect
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmxconn.export.stages import Boxes, LabelMap, Network, Scaling, make_traceable
from mmxconn.inference.extras import import_extra
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.stages import OUTPUTS, Stages
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.version import __version__

_OPSET = 17
_SIDES = {0: "height", 1: "width"}
_FREE_AXES = {"image": _SIDES, "label_map": _SIDES, **{n: {0: "boxes"} for n in OUTPUTS["det"]}}
_SHARED_BYTES = 2**12


class TracedModel:
    """Takes `model` over. `image` is BGR, and any will do.

    Attributes:
        graphs: The ONNX model of each stage, in the order that they run in.
    """

    def __init__(self, model: MultiTaskDetector, info: ModelInfo, image: np.ndarray) -> None:
        make_traceable(model)
        self.model, self.info, tasks = model, info, list(info.classes)
        first, *_ = choices = list(info.image_scales.values())
        is_shared = len(info.scales(tasks)) == 1 or all(each == first for each in choices)
        self.stages = Stages(
            passes=[tasks] if is_shared else [[task] for task in tasks],
            maps={},
            size_divisor=model.size_divisor,
            tiling=model.tiling,
        )
        self.graphs: dict[str, Any] = {}
        self._examples = {"image": torch.tensor(image[..., ::-1].copy())}
        for own in self.stages.passes:
            self._trace_pass(own)
        if "det" in tasks:
            self.trace_boxes()
        if "seg" in tasks:
            corners, is_scaled = model.decode_head.align_corners, info.scales(["seg"]) != [1]
            labels = LabelMap(align_corners=corners, is_scaled=is_scaled)
            self._trace("seg/end", labels, self.stages.last_inputs("seg"), OUTPUTS["seg"])

    def trace_boxes(self) -> None:
        """With the heads' settings as they are now."""
        boxes = Boxes(self.model, self.stages)
        self._trace("det/end", boxes, self.stages.last_inputs("det"), OUTPUTS["det"])

    @torch.no_grad()
    def _trace_pass(self, tasks: list[str]) -> None:
        def name(tensor: str) -> str:
            return self.stages.name(tasks[0], tensor)

        scaling = Scaling(self.info.image_scales[tasks[0]], self.model.size_divisor)
        self._trace(name("scaling"), scaling, ["image"], list(map(name, scaling.outputs)))
        network = Network(self.model, tasks)
        for task, outputs in network.maps(self._examples[name("pixels")]).items():
            self.stages.maps[task] = {
                kind: [
                    [f"{task}/{kind}_{n}_{level}" for level in range(len(group))]
                    for n, group in enumerate(groups)
                ]
                for kind, groups in outputs.items()
            }
        self._trace(name("network"), network, [name("pixels")], self.stages.map_names(tasks))

    def _trace(
        self, stage: str, module: nn.Module, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        examples, file = tuple(self._examples[name] for name in inputs), io.BytesIO()
        # The tracing exporter is the one that both stacks have, and that follows mmdet's code.
        is_choice = "dynamo" in inspect.signature(torch.onnx.export).parameters
        options: Any = dict(dynamo=False) if is_choice else {}
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")  # of values taken as constant; the check tests that
            results = module.eval()(*examples)
            results = [results] if isinstance(results, Tensor) else results
            self._examples.update(zip(outputs, results, strict=True))
            torch.onnx.export(
                module,
                examples,
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes={name: self._free_axes(name) for name in (*inputs, *outputs)},
                opset_version=_OPSET,
                **options,
            )
        self.graphs[stage] = import_extra("onnx").load_from_string(file.getvalue())

    def _free_axes(self, name: str) -> dict[int, str]:
        """Sides of one name would have to be equal."""
        axes = {4: (2, 3), 3: (0, 1), 1: (0,) * name.endswith("/rows")}
        own = {axis: f"{name}:{axis}" for axis in axes.get(self._examples[name].ndim, ())}
        return _FREE_AXES.get(name, own)

    def _described(self, names: Iterable[str]) -> list:
        """The tracer can't tell every side of an output, but the examples can."""
        helper, described = import_extra("onnx").helper, []
        for name in names:
            example, free = self._examples[name].numpy(), self._free_axes(name)
            shape = [free.get(axis, side) for axis, side in enumerate(example.shape)]
            kind = helper.np_dtype_to_tensor_dtype(example.dtype)
            described.append(helper.make_tensor_value_info(name, kind, shape))
        return described

    def save(self, file: Path, replaced: Mapping[str, Any] | None = None) -> None:
        """`replaced` has other graphs for some stages."""
        onnx = import_extra("onnx")
        graphs, nodes, weights = {**self.graphs, **(replaced or {})}, [], []
        for stage, model in graphs.items():
            # A stage's own names get a prefix. Those that it shares are passed on unchanged.
            prefix, graph = f"{stage}:", model.graph
            own = onnx.compose.add_prefix_graph(graph, prefix)
            nodes += [_link(each.name, prefix + each.name) for each in graph.input]
            nodes += own.node
            nodes += [_link(prefix + each.name, each.name) for each in graph.output]
            weights += own.initializer
        outputs = [name for task in self.info.classes for name in OUTPUTS[task]]
        between = [name for name in self._examples if name not in ("image", *outputs)]
        weights, links = _without_twins(weights)
        ends = self._described(["image"]), self._described(outputs)
        graph = onnx.helper.make_graph(
            [*links, *nodes], "mmxconn", *ends, weights, value_info=self._described(between)
        )
        first = next(iter(graphs.values()))
        joined = onnx.helper.make_model(
            graph, ir_version=first.ir_version, opset_imports=first.opset_import
        )
        notes = dict(stages=self.stages.to_json(), mmxconn_version=__version__)
        onnx.helper.set_model_props(joined, {**self.info.to_metadata(), **notes})
        onnx.save(joined, file)


def _link(source: str, target: str) -> Any:
    return import_extra("onnx").helper.make_node("Identity", [source], [target])


def _without_twins(weights: list) -> tuple[list, list]:
    """Two passes run many of the same layers, whose weights are stored once."""
    kept, links, names = [], [], {}  # type: ignore[var-annotated]
    for weight in weights:
        is_large = len(weight.raw_data) >= _SHARED_BYTES
        key = weight.data_type, *weight.dims, weight.raw_data
        if is_large and names.setdefault(key, weight.name) != weight.name:
            links.append(_link(names[key], weight.name))
        else:
            kept.append(weight)
    return kept, links

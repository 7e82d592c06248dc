"""What a run or a test says before it starts: what was found, and what was decided."""

import torch
from mmengine.dist import get_world_size
from torch import nn

from mmxconn.compat.devices import current_device
from mmxconn.config.plan import Network
from mmxconn.config.sources import Source
from mmxconn.console.layout import counted, listed
from mmxconn.console.log import tell
from mmxconn.datasets.base import FrameDataset
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.distributed import unwrap
from mmxconn.models.precision import compute_dtype
from mmxconn.names import printable
from mmxconn.training.exported import ExportedModel
from mmxconn.version import __version__

_KINDS = {"det": "Box classes", "seg": "Mask classes"}
_PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
_MOST_LINES = 6  # of a list of classes; `check_data` has them all


def tell_title(doing: str) -> None:
    tell(printable(f"mmxconn {__version__}: {doing}"), "bold")


def describe_source(source: Source) -> str:
    title = printable(f"Source {source.name}")
    if set(source.splits) == {"test"}:  # it may be truth that no training is to read
        return f"{title}: only for tests"
    splits = {split: source.describe(split) for split in source.splits}
    return f"{title}, at scale {source.scale}\n{listed(splits, '  ', _MOST_LINES)}"


def describe_network(network: Network, parameters: int) -> str:
    classes = {
        _KINDS[task]: f"{len(names)}: {', '.join(names)}" for task, names in network.classes.items()
    }
    precision = network.model.get("precision", "auto")
    rest = {
        "Model": _model(network.model, parameters),
        "Device": _device(current_device(), precision),
    }
    return listed(classes | rest, most_lines=_MOST_LINES)


def tell_stock_opening(runner: MultiTaskRunner, split: str) -> None:
    dataset = getattr(runner, f"{split}_dataloader").dataset
    entries = {"Data": f"{type(dataset).__name__}, {split}: {counted(len(dataset), 'image')}"}
    if names := getattr(dataset, "metainfo", {}).get("classes"):
        entries["Classes"] = f"{len(names)}: {', '.join(map(str, names))}"
    tell(listed(entries | _about_model(runner), most_lines=_MOST_LINES))


def tell_test_opening(runner: MultiTaskRunner) -> None:
    datasets = tested_datasets(runner)
    if not datasets:
        return tell_stock_opening(runner, "test")
    for name, frames in datasets.items():
        by_task = runner.cfg.test_dataloader[name].dataset.pipeline[0].scales
        if isinstance(runner.model, ExportedModel):  # which resizes the images itself
            by_task = {task: runner.model.runtime.info.image_scales[task] for task in by_task}
        scales = sorted({choice["scale"] for choices in by_task.values() for choice in choices})
        tell(printable(f"Source {name}, at scale {' or '.join(map(str, scales))}"))
        tell(listed({"test": frames.describe()}, "  ", _MOST_LINES))
    tell(listed(_about_model(runner)))


def tested_datasets(runner: MultiTaskRunner) -> dict[str, FrameDataset]:
    """By source. A stock config has none."""
    loaders = runner.test_dataloader
    if not isinstance(loaders, dict):
        return {}
    return {name: loader.dataset.dataset for name, loader in loaders.items()}


def _about_model(runner: MultiTaskRunner) -> dict[str, str]:
    if isinstance(runner.model, ExportedModel):
        return {"Model": f"an exported file of {runner.model.path.stat().st_size / 1e6:.1f} MB"}
    settings = runner.cfg.model
    precision = getattr(unwrap(runner.model), "precision", None)
    model = _model(settings, parameter_count(runner.model))
    return {"Model": model, "Device": _device(runner.device, precision)}


def _device(device: torch.device, precision: str | None) -> str:
    if device.type == "cuda":
        parts = [f"{device} ({torch.cuda.get_device_name(device)})"]
    else:
        parts = [f"{device.type} ({counted(torch.get_num_threads(), 'thread')})"]
    if precision:
        parts.append(_PRECISIONS[compute_dtype(precision, device)])
    if get_world_size() > 1:
        parts.append(f"{get_world_size()} processes")
    return ", ".join(parts)


def parameter_count(model: nn.Module) -> int:
    return sum(weight.numel() for weight in model.parameters())


def _model(settings: dict, parameters: int) -> str:
    backbone = settings.get("backbone") or settings
    name = str(backbone.get("name") or backbone.get("type"))
    return f"{name}, {counted(parameters, 'parameter')}"

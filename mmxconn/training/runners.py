"""Builds the mmengine runner that trains one network of a plan."""

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmxconn.compat.devices import choose_device
from mmxconn.config.decisive import changed_settings, flattened
from mmxconn.config.plan import Launch, Network, Plan
from mmxconn.config.text import PrintableConfig
from mmxconn.console.log import tell
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.allocator import reuse_freed_memory
from mmxconn.engine.cascade import setup as cascade
from mmxconn.engine.checkpoints import read_meta
from mmxconn.evaluation.thresholds import Thresholds
from mmxconn.models.precision import compute_dtype
from mmxconn.names import printable
from mmxconn.training.evaluating import best_scores, loop_settings, rescale
from mmxconn.training.history import HistoryHook
from mmxconn.training.record import Record
from mmxconn.training.validation_budget import plan_validation


def runner_config(launch: Launch, settings: dict, work_dir: Path) -> PrintableConfig:
    reuse_freed_memory()
    settings = {**copy.deepcopy(settings), "work_dir": str(work_dir), "launcher": launch.launcher}
    return PrintableConfig(settings, filename=launch.origin, cfg_text="\n")


def training_runner(
    launch: Launch,
    network: Network,
    work_dir: Path,
    *,
    resumed: Path | None = None,
    single_task: Mapping[str, Path] = {},
) -> MultiTaskRunner:
    """`single_task` has the weights that each task's part of the model starts from."""
    start = network.load_from and str(network.load_from)
    validation = plan_validation(network, launch.networks if isinstance(launch, Plan) else ())
    loop = {**network.loop, "val_interval": validation.interval}
    own = dict(model=network.model, train_cfg=loop, load_from=start)
    own.update(train_dataloader=_loader(network), **loop_settings(network, "val"))
    cfg = runner_config(launch, {**network.runner, **own}, work_dir)
    for name, rows in validation.rows.items():
        cfg.val_dataloader[name].dataset.indices = rows
    cfg.default_hooks.sampler_seed = None  # it reshuffles by epoch, and there are no epochs
    if cfg.default_hooks.pop("curves", True):
        cfg.default_hooks.curves = _curves_hook(launch, network, work_dir)
    cfg.default_hooks.checkpoint.best = best_scores(network)
    _suit_optimiser_to_device(cfg.optim_wrapper, network.model.get("precision", "auto"))
    if cascade.has_cascade(cfg):
        cascade.prepare_training(cfg, _held_out_boxes(network), validation.views)
    runner = MultiTaskRunner.from_cfg(cfg)
    if "val_dataloader" in own:
        # Scores on only a part of the held-out images need saying.
        (tell if validation.rows else runner.logger.info)(printable(f"  {validation.describe()}"))
    runner.single_task_weights, runner.resume_from = single_task, resumed
    runner.register_hook(HistoryHook(network, single_task, resumed))
    starts = [resumed] if resumed else [network.load_from, *single_task.values()]
    runner.checkpoint_meta = _checkpoint_meta(network, starts)
    if resumed:
        settings, meta = runner.checkpoint_meta["settings"], read_meta(resumed)
        runner.has_new_settings = bool(changed_settings(meta.get("settings", settings), settings))
        # They hold until the next validation, and after the last iteration there is none.
        runner.checkpoint_meta |= {k: meta[k] for k in Thresholds.__annotations__ if k in meta}
    return runner


def _curves_hook(launch: Launch, network: Network, work_dir: Path) -> dict:
    """The run's record also knows the steps that were reused, or trained before a resume."""
    earlier = Record.read(launch.work_dir).weights()
    steps = {name: str(path.parent) for name, path in earlier.items() if name != network.name}
    steps[network.name] = str(work_dir)
    return dict(type="mmxconn.TrainingCurvesHook", steps=steps, folder=str(launch.work_dir))


def _loader(network: Network) -> dict:
    sources = network.tuned_sources
    return dict(
        dataset=dict(
            type="mmxconn.MultiSourceDataset",
            datasets={source.name: network.training_dataset(source) for source in sources},
        ),
        batch_sizes={source.name: source.batch_size for source in sources},
        positive_shares={source.name: source.positive_share for source in sources},
        weights=network.source_weights(),
        num_workers=network.num_workers,
        frame_cache_gb=network.frame_cache_gb,
    )


def _held_out_boxes(network: Network) -> list[dict]:
    return [
        network.dataset(s, "val", [network.to_model_classes(s), rescale(network, s, ["det"])])
        for s in network.sources_of("val")
        if "det" in s.tasks
    ]


def _suit_optimiser_to_device(wrapper: Any, precision: str) -> None:
    device, optimiser = choose_device(None), wrapper.optimizer
    if compute_dtype(precision, device) == torch.float16:
        # Small gradients vanish in fp16 without scaling; bf16 has fp32's range.
        wrapper.update(type="mmxconn.ScaledOptimWrapper")
    # Fused SGD is left out: it fails when a task's first gradients arrive after the other's.
    can_fuse = device.type in ("cpu", "cuda") and torch.__version__ >= "2.4"
    if can_fuse and optimiser.type in ("Adam", "AdamW") and "foreach" not in optimiser:
        optimiser.setdefault("fused", True)


def _checkpoint_meta(network: Network, starts: Iterable[Path | None]) -> dict[str, Any]:
    """Weights have also trained on whatever those in `starts`, which they come from, had."""
    earlier = [read_meta(path) for path in starts if path]
    images = [network.training_frames(source).image_digests() for source in network.tuned_sources]
    images += [meta["trained_on"].numpy() for meta in earlier if "trained_on" in meta]
    return dict(
        classes=network.classes,
        palettes=network.palettes,
        scales={task: choices[0]["scale"] for task, choices in network.image_scales.items()},
        source_scales=network.source_scales,
        image_scales=network.image_scales,
        pixel_range=network.pixel_range,
        custom_imports=(network.runner.get("custom_imports") or {}).get("imports"),
        settings=flattened(network.settings),
        trained_on=torch.from_numpy(np.unique(np.concatenate(images))),
        unrecorded=sorted({name for meta in earlier for name in meta.get("unrecorded", ())}),
    )

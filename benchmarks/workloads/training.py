"""Training the paper's model, on real Cityscapes frames and drawn Caltech ones.

The stock path is the same network in fp32 and NCHW, fed by mmdet's and mmseg's own transforms. It
also skips the idle head. Data loads in the training process on every path, so its time counts.
"""

import copy
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope

from mmxconn.apis.config_files import load_config
from mmxconn.apis.runners import build_training_runner
from mmxconn.config.resolving import plan_training, read_launch
from mmxconn.datasets.synthetic.files import write_caltech
from mmxconn.engine.allocator import reuse_freed_memory
from mmxconn.registry import MODELS
from workloads import FP32, STOCK, Setup

CONFIG = Path(__file__).resolve().parents[2] / "configs" / "xconn" / "caltech_cityscapes.py"
_PATCHES_AN_ITERATION = 4


def _config(path: str, setup: Setup) -> Config:
    folder = setup.scratch / str(os.getpid())
    write_caltech(folder / "caltech", train_scenes=2, test_scenes=1)
    options = {
        "sources.caltech.dataset.data_root": str(folder / "caltech"),
        "sources.cityscapes.dataset.data_root": str(setup.cityscapes),
        "model.backbone.pretrained": None,
        "model.precision": "fp32" if path in (STOCK, FP32) else "auto",
        "model.channels_last": path != STOCK,
        "optim_wrapper.optimizer.lr": 1e-6,
        "optim_wrapper.type": "AmpOptimWrapper" if setup.amp else "OptimWrapper",
        "train_cfg.interval": 1,
        "single_task": None,
        "num_workers": 0,
        "log_level": "ERROR",
    }
    return load_config(CONFIG, options, folder)


def _stock_patches(cfg: Config, name: str) -> Iterator[dict]:
    """From frames converted to the files that upstream needs. Each patch decodes its frame."""
    (source,) = (each for each in plan_training(read_launch(cfg)).sources if each.name == name)
    dataset, entries = source.frames("train"), []
    for index in range(min(len(dataset), 8)):
        frame, file = dataset.load_frame(index), Path(cfg.work_dir, f"{name}{index}")
        if name == "caltech":
            cv2.imwrite(f"{file}.jpg", frame["img"])
            instances = dataset.get_data_info(index)["instances"]
            entries.append(dict(img_id=index, img_path=f"{file}.jpg", instances=instances))
        else:
            cv2.imwrite(f"{file}.png", frame["gt_seg_map"])
            labels = dict(seg_map_path=f"{file}.png", reduce_zero_label=False, seg_fields=[])
            entries.append(dict(img_path=frame["img_path"], **labels))
    load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
    flip = dict(type="RandomFlip", prob=0.5)
    steps: list[Any]
    if name == "caltech":
        crop = dict(type="RandomCrop", crop_size=(512, 384), allow_negative_crop=True)
        steps = [dict(type="Resize", scale=(960, 720)), crop, flip, dict(type="PackDetInputs")]
    else:
        steps = [dict(type="RandomCrop", crop_size=(384, 512)), flip, dict(type="PackSegInputs")]
    with DefaultScope.overwrite_default_scope("mmdet" if name == "caltech" else "mmseg"):
        pipeline = Compose(load + steps)
    return (pipeline(copy.deepcopy(entry)) for entry in itertools.cycle(entries))


def _train_step(cfg: Config) -> Callable[[list[dict]], object]:
    model = MODELS.build(cfg.model).to(get_device())
    model.backbone.streams.apply(
        lambda stream: getattr(stream, "blocks", 0) and stream.init_weights()
    )
    optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
    return lambda samples: model.train_step(pseudo_collate(samples), optimizer)


def steps(path: str, setup: Setup) -> Callable[[], object]:
    cfg = _config(path, setup)
    if path != STOCK:
        reuse_freed_memory()
    step, loaded = _train_step(cfg), [next(_stock_patches(cfg, name)) for name in cfg.sources]
    return lambda: [step([copy.deepcopy(patch)]) for patch in loaded]


def iterations(path: str, setup: Setup) -> Callable[[], object]:
    cfg = _config(path, setup)
    if path == STOCK:
        step, loaders = _train_step(cfg), [_stock_patches(cfg, name) for name in cfg.sources]
        return lambda: [step([*itertools.islice(each, _PATCHES_AN_ITERATION)]) for each in loaders]
    runner = build_training_runner(cfg)
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
    runner.model.init_weights()
    for moment in ("before_run", "before_train", "before_train_epoch"):
        runner.call_hook(moment)
    batches = iter(runner.train_dataloader)
    return lambda: [runner.train_loop.run_iter(next(batches)) for _ in cfg.sources]


def patches(path: str, setup: Setup) -> Callable[[], object]:
    cfg = _config(path, setup)
    cv2.setNumThreads(0)
    if path == STOCK:
        loader = _stock_patches(cfg, "cityscapes")
    else:
        reuse_freed_memory()  # workers inherit this from the training process
        network = plan_training(read_launch(cfg)).network
        dataset = network.sources[1].frames(**network.training_dataset(network.sources[1]))
        indices = itertools.cycle(np.arange(min(len(dataset), 8)).tolist())
        loader = (patch for index in indices for patch in dataset[index])
    return lambda: list(itertools.islice(loader, 16))

"""Fails now over what a later step would fail over in a few hours."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmdet.models import RPNHead
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope
from mmseg.models import PSPHead

from mmxconn.config.derive import (
    for_inference,
    has_rpn_alone,
    model_tasks,
    tuned_tasks,
    used_sources,
)
from mmxconn.datasets import IntervalSwitchSampler, MultiSourceDataset
from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.errors import InputError
from mmxconn.models.detectors.joining import copy_single_task
from mmxconn.models.weights import copy_weights
from mmxconn.registry import HOOKS, LOOPS, MODELS, build_in_own_scope

_TRIAL_SIDE = 256


@contextmanager
def naming_mistakes(cfg: Config, part: str) -> Iterator[None]:
    """Upstream's builders report a misspelt key or type with whatever Python raised."""
    try:
        with DefaultScope.overwrite_default_scope("mmxconn"):
            yield
    except InputError:
        raise
    except (TypeError, KeyError, ValueError, AssertionError, AttributeError) as error:
        raise InputError(f"{cfg.filename}: in {part}: {type(error).__name__}: {error}") from error


def check_start(path: str, *, resumed: bool) -> None:
    if "optimizer" not in open_checkpoint(path) and resumed:
        raise InputError(
            f"{path}: holds weights only. Resume an iter_N.pth, or start from this with load_from."
        )


def check_run(cfg: Config, steps: dict[str, Config | Path]) -> None:
    """`steps` has each single-task step's config, or the checkpoint that takes its place."""
    _check_data(cfg)
    if not set(tuned_tasks(cfg)) <= set(model_tasks(cfg)):
        raise InputError(
            f"{cfg.filename}: train_cfg.tasks is {cfg.train_cfg.tasks!r}; expected a list of the "
            f"model's tasks, {model_tasks(cfg)}"
        )
    joined = _check_step(cfg, "the config")
    if path := cfg.get("resume_from"):
        copy_weights(joined.state_dict(), open_checkpoint(path)["state_dict"], path)
    for task, step in steps.items():
        if isinstance(step, Path):
            checkpoint = open_checkpoint(step)
            _check_meaning(checkpoint["meta"], for_inference(cfg), task, step)
            copy_single_task(joined, task, checkpoint["state_dict"], step)
        else:
            name = f"single_task.{task}"
            copy_single_task(joined, task, _check_step(step, name).state_dict(), name)
    _check_other_heads(cfg, joined)


def _check_data(cfg: Config) -> None:
    sources = used_sources(cfg, "train")
    datasets = {}
    for source in sources:
        with naming_mistakes(cfg, f"sources.{source.name}"):
            datasets[source.name] = source.build("train")
            source.build_metrics(datasets[source.name])
    interval = cfg.train_cfg.get("interval", 1)
    known = {"default", "det", "seg", *cfg.sources}
    if isinstance(interval, dict) and not known.issuperset(interval):
        raise InputError(f"train_cfg.interval has {list(interval)}; it takes {sorted(known)}")
    if datasets:
        IntervalSwitchSampler(
            dataset=MultiSourceDataset(datasets=datasets),
            batch_sizes={source.name: source.batch_size for source in sources},
            interval=interval,
        )


def _check_step(cfg: Config, name: str) -> Any:
    """Return the step's model, untrained."""
    with naming_mistakes(cfg, f"the model of {name}"):
        model = build_in_own_scope(MODELS, for_inference(cfg).model)
    with naming_mistakes(cfg, f"the optim_wrapper of {name}"):
        build_optim_wrapper(model, {**cfg.optim_wrapper.to_dict(), "paramwise_cfg": None})
    with naming_mistakes(cfg, f"the train_cfg of {name}"):
        loop = dict(cfg.train_cfg)
        inspect.signature(LOOPS.get(loop.pop("type"))).bind(None, None, **loop)
    with naming_mistakes(cfg, f"the checkpoint hook of {name}"):
        HOOKS.build(cfg.default_hooks.checkpoint)
    return model


def _check_other_heads(cfg: Config, model: Any) -> None:
    """Some of upstream's need what only their own detector or segmenter gives them."""
    heads = {"det": model.rpn_head, "seg": model.decode_head}
    shape = (_TRIAL_SIDE, _TRIAL_SIDE)
    meta = dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0))
    for task, head in heads.items():
        if head is None or type(head) in (RPNHead, PSPHead):
            continue
        images = [torch.zeros(3, *shape, dtype=torch.uint8)] * 2
        samples = [DetDataSample(metainfo=meta) for _ in images]
        model.to(get_device()).eval()
        try:
            with torch.no_grad():
                model.test_step(dict(inputs=images, data_samples=samples, tasks=[task]))
        except Exception as error:  # a head can raise anything
            hint = " Try model.channels_last=False." if "view size" in str(error) else ""
            raise InputError(
                f"{cfg.filename}: {type(head).__name__} cannot predict from the {task} stream's "
                f"maps: {type(error).__name__}: {error}{hint}"
            ) from error


def _check_meaning(meta: dict, cfg: Config, task: str, path: Path) -> None:
    """Weights of the right shape can still stand for other classes or anchors."""
    own = list(cfg.checkpoint_meta.classes.get(task, ()))
    stored = meta.get("classes", {}).get(task) or meta.get("dataset_meta", {}).get("classes", ())
    is_classless = task == "det" and has_rpn_alone(cfg)
    if not is_classless and any(n in own and own.index(n) != i for i, n in enumerate(stored)):
        raise InputError(f"{path}: its classes are {list(stored)}, but the data's are {own}")
    anchors = (meta.get("model", {}).get("rpn_head") or {}).get("anchor_generator", {})
    for key in ("strides", "ratios", "scales") if task == "det" and anchors else ():
        expected = cfg.model.rpn_head.get("anchor_generator", {}).get(key, ())
        if list(anchors.get(key, ())) != list(expected):
            raise InputError(f"{path}: its anchors' {key} are {anchors.get(key)}, not {expected}")

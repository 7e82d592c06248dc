"""Runs a model's heads once on blank images, to name what would fail in training."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from mmdet.models import RPNHead
from mmdet.structures import DetDataSample
from mmseg.models import PSPHead
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.detectors.multi_task import MultiTaskDetector

_IMAGES = 2
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm)


def check_heads(
    model: MultiTaskDetector, patches: Mapping[str, int], size: tuple[int, int] = (256, 256)
) -> None:
    """Refuse a head that cannot predict, or whose BatchNorm would get one value to normalise.

    `patches` has, for each task that trains, the fewest patches in one of its batches, and `size`
    is a patch's height and width. The model stays on its device, and ends in eval mode.
    """
    learning = {
        name: layer
        for name, layer in model.train().named_modules()
        if isinstance(layer, _BATCH_NORMS) and layer.training
    }
    model.eval()
    for task, branch in model.branches.items():
        watched = learning if patches.get(task) == 1 else {}
        layers = [each for part in branch.parts if (each := getattr(branch, part)) is not None]
        if not watched and all(type(each) in (RPNHead, PSPHead) for each in layers):
            continue
        with ExitStack() as hooks:
            for name, layer in watched.items():
                hooks.enter_context(layer.register_forward_pre_hook(partial(_check_values, name)))
            _predict(model, task, size, " with ".join(type(each).__name__ for each in layers))


def _check_values(name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
    if inputs[0][:, 0].numel() == _IMAGES and not name.startswith("roi_head."):
        raise InputError(
            f"model.{name} is a BatchNorm on a map of one cell, which cannot train on one patch in "
            "a batch. Raise the source's batch_size or patches.count, or set "
            f"model.{name.partition('.')[0]}.norm_cfg=dict(type='GN', num_groups=8)."
        )


@torch.no_grad()
def _predict(model: Any, task: str, size: tuple[int, int], layers: str) -> None:
    """Some of upstream's heads need what only their own detector or segmenter gives them."""
    meta = dict(img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0))
    images = [torch.zeros(3, *size, dtype=torch.uint8)] * _IMAGES
    samples = [DetDataSample(metainfo=meta) for _ in images]
    try:
        model.test_step(dict(inputs=images, data_samples=samples, tasks=[task]))
    except InputError:
        raise
    except Exception as error:  # a head can raise anything
        hint = " Try model.channels_last=False." if "view size" in str(error) else ""
        raise InputError(
            f"{layers} cannot predict from the backbone's {task} maps: "
            f"{type(error).__name__}: {error}{hint}"
        ) from error

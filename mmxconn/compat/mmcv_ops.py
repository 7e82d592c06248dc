"""Stands in for `mmcv._ext`, with the signatures that `mmcv.ops` calls."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision.ops
from torch import Tensor

_AVERAGE_POOLING = 1


def _refuse(operator: str) -> NoReturn:
    raise RuntimeError(
        f"The compiled operator {operator} is not part of mmcv-lite. Install full mmcv to use it: "
        "https://mmcv.readthedocs.io/en/latest/get_started/installation.html"
    )


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)
    return lambda *args, **kwargs: _refuse(name)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes, scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **options: Any
) -> None:
    if options["pool_mode"] != _AVERAGE_POOLING:
        _refuse("roi_align with max pooling")
    size = options["aligned_height"], options["aligned_width"]
    output.copy_(
        torchvision.ops.roi_align(
            features,
            rois.to(features.dtype),
            size,
            options["spatial_scale"],
            options["sampling_ratio"],
            options["aligned"],
        )
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    **options: Any,
) -> None:
    # Average pooling is linear, so its gradient is the same at any input.
    with torch.enable_grad():
        features = torch.zeros_like(grad_input, requires_grad=True)
        output = torch.empty_like(grad_output)
        roi_align_forward(features, rois, output, **options)
        grad_input.copy_(torch.autograd.grad(output, features, grad_output)[0])


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    # The background label is the number of classes, which matches no column.
    targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits, targets.to(logits.dtype), alpha, gamma)
    output.copy_(loss * weight[labels, None] if weight.numel() else loss)


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = logits.detach().requires_grad_()
        loss = torch.empty_like(grad_input)
        sigmoid_focal_loss_forward(logits, labels, weight, loss, gamma, alpha)
        grad_input.copy_(torch.autograd.grad(loss.sum(), logits)[0])

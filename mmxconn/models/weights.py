"""Loading weights, where anything short of a full match is an error."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from mmxconn.compat.safe_load import read_checkpoint
from mmxconn.errors import InputError

_WEIGHT_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors")


def is_hub_name(pretrained: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", pretrained)) and not (
        pretrained.endswith(_WEIGHT_SUFFIXES) or Path(pretrained).is_file()
    )


def read_pretrained(pretrained: str) -> dict[str, Tensor]:
    """Read a local file, or a Hugging Face model such as `timm/vgg16.tv_in1k`."""
    if not is_hub_name(pretrained):
        return read_checkpoint(pretrained)["state_dict"]
    try:
        path = hf_hub_download(pretrained, "model.safetensors")
    except Exception as error:  # the HTTP library, and so the type, differs between versions
        raise InputError(
            f"{pretrained}: could not download these weights from huggingface.co ({error}). "
            "Set `pretrained` to a local copy of the file."
        ) from error
    return read_checkpoint(path)["state_dict"]


def _some(keys: list[str]) -> str:
    return ", ".join(keys[:5]) + (f" and {len(keys) - 5} more" if len(keys) > 5 else "")


def copy_weights(
    targets: Mapping[str, Tensor],
    weights: Mapping[str, Tensor],
    origin: str | Path,
    *,
    allow_extra: bool = False,
) -> None:
    """Copy `weights` into the entries of a `state_dict()`, after checking that all of them fit."""
    # Older files lack BatchNorm's step counter, which no output depends on.
    optional = "num_batches_tracked"
    common = [key for key in targets if key in weights]
    problems = {
        "missing": [key for key in targets if key not in weights and not key.endswith(optional)],
        "not in the model": [] if allow_extra else [key for key in weights if key not in targets],
        "wrong shape": [
            f"{key} is {tuple(weights[key].shape)}, expected {tuple(targets[key].shape)}"
            for key in common
            if weights[key].shape != targets[key].shape
        ],
    }
    if any(problems.values()):
        details = "; ".join(f"{kind}: {_some(keys)}" for kind, keys in problems.items() if keys)
        raise InputError(f"{origin}: the weights don't fit the model ({details})")
    with torch.no_grad():
        for key in common:
            targets[key].copy_(weights[key])


def load_pretrained(module: nn.Module, pretrained: str) -> None:
    """Fill all of `module` from a classifier, whose further layers are left unused."""
    copy_weights(module.state_dict(), read_pretrained(pretrained), pretrained, allow_extra=True)

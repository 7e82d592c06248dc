"""Keeps one source's validation and test images out of another source's training."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from mmengine.logging import print_log

from mmxconn.config.sources import Source
from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.stills import frames_saved_in
from mmxconn.errors import InputError


def kept_frames(sources: Sequence[Source]) -> dict[str, list[int]]:
    """The frames to train on, for each source that has to leave some out."""
    if len(sources) == 1:
        return {}
    held_out = [(source, frames) for source in sources for frames in _held_out(source)]
    kept = {}
    for source in (each for each in sources if "train" in each.splits):
        frames = source.frames("train")
        is_held = np.zeros(len(frames), bool)
        for others in (each for owner, each in held_out if owner is not source):
            is_held |= np.isin(frames.image_digests(), others.image_digests())
            if not source.tasks:
                is_held[frames_saved_in(frames, others)] = True
        if not is_held.any():
            continue
        what = f"training images of {source.name} are validation or test images of another source"
        if is_held.all():
            raise InputError(f"{source.origin}: all {what}, so it has none to train on")
        _warn_once(f"{is_held.sum()} of the {len(frames)} {what}, so they are left out.")
        kept[source.name] = np.flatnonzero(~is_held).tolist()
    return kept


def _held_out(source: Source) -> list[FrameDataset]:
    datasets = []
    for split in sorted({"val", "test"} & set(source.splits)):
        with suppress(InputError):  # training doesn't need the test set
            (frames := source.frames(split)).image_digests()
            datasets.append(frames)
    return datasets


@cache
def _warn_once(message: str) -> None:
    print_log(message, "current", logging.WARNING)

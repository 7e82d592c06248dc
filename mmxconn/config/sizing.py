"""Reads a source's scale and patch size, and a step's length, off the training data."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mmxconn.config.sources import AUTO, Source
from mmxconn.datasets.statistics import box_sizes
from mmxconn.errors import InputError

_LONGEST_SHORT_SIDE = 1024
_LIKE_SIZES = 1.5
_BOX_IN_PATCH = 0.9  # the most of a patch's side that a box may take
# An automatic patch grows beyond the usual side only to keep small boxes large enough to find.
_LEAST_SIDE, _USUAL_SIDE, _MOST_SIDE, _SIDE_STEP = 256, 320, 640, 32
_FINDABLE_BOX_SIDE = 24
_MASK_PATCHES_ACROSS = 3  # at most, so that a patch has context
_MOST_PATCHES_A_FRAME = 8  # a larger frame is mostly background, and patches favour the objects
_LEAST_ITERATIONS = 1000


def has_automatic_patches(source: Source) -> bool:
    return (source.patches or {}).get("size") == AUTO


def measure_scales(
    sources: Sequence[Source],
    made: Mapping[str, np.ndarray],
    *,
    learnt: Mapping[str, float],
    across_tasks: bool,
) -> dict[str, float]:
    """A prediction tells sources apart by their images' size alone, so like ones share a scale.

    `made` has, by source, the sizes of boxes that its masks give. A source in `learnt` keeps that
    scale. Without `across_tasks`, each task chooses its scale by itself.
    """
    sources = [source for source in sources if source.scale == AUTO]
    own = {source.name: _own_scale(source, made.get(source.name)) for source in sources}
    areas = {s.name: np.median(_image_sizes(s).prod(axis=1)) for s in sources}

    def is_like(one: Source, other: Source) -> bool:
        sides = np.sqrt(areas[one.name] / areas[other.name])
        are_rivals = across_tasks or not one.tasks or not set(one.tasks).isdisjoint(other.tasks)
        return one is other or (are_rivals and 1 / _LIKE_SIZES < sides < _LIKE_SIZES)

    def shared_scale(one: Source) -> float:
        names = [source.name for source in sources if is_like(one, source)]
        return min([learnt[n] for n in names if n in learnt] or [own[n] for n in names])

    return {one.name: learnt.get(one.name) or shared_scale(one) for one in sources}


def _own_scale(source: Source, made: np.ndarray | None) -> float:
    """The largest, up to 1, at which nine boxes in ten fit into a patch."""
    short_side = np.median(_image_sizes(source).min(axis=1))
    limits, true = [1.0], box_sizes(source.frames("train"))
    if not len(true) or not source.patches:
        limits.append(_LONGEST_SHORT_SIDE / short_side)
    for sizes in _not_empty(true, made):
        if has_automatic_patches(source):
            small = max(1, np.quantile(np.sqrt(sizes.prod(axis=1)), 0.1))
            usual, most = (_fitting_scale(sizes, side) for side in (_USUAL_SIDE, _MOST_SIDE))
            limits.append(np.clip(_FINDABLE_BOX_SIDE / small, usual, most))
        elif source.patches:
            limits.append(_fitting_scale(sizes, source.patches["size"]))
    return float(f"{min(limits):.2g}")


def measure_patch_side(source: Source, made: np.ndarray | None) -> int:
    """The least that holds nine boxes in ten at the source's scale."""
    short_side = np.median(_image_sizes(source).min(axis=1))
    sides = [1 / _fitting_scale(s, 1) for s in _not_empty(box_sizes(source.frames("train")), made)]
    if "seg" in source.tasks:
        sides.append(short_side / _MASK_PATCHES_ACROSS)
    side = round(max(sides, default=0) * source.scale / _SIDE_STEP) * _SIDE_STEP
    return min(max(side, _LEAST_SIDE), _MOST_SIDE)


def measure_length(sources: Sequence[Source], *, in_turns: bool) -> int:
    """More data gets more iterations, and fewer passes over it."""
    passes = []
    for source in sources:
        areas = _image_sizes(source).prod(axis=1) * source.scale**2
        patches = source.patches or dict(size=[np.inf])
        needed = np.clip(areas / np.prod(patches["size"]), 1, _MOST_PATCHES_A_FRAME).sum()
        passes.append(needed / (source.batch_size * patches.get("count", 1)))
    one_pass = sum(passes) if in_turns else max(passes, default=0)
    return max(_LEAST_ITERATIONS, 100 * math.ceil(0.3 * one_pass**0.85))


def _fitting_scale(sizes: np.ndarray, patch: int | Sequence[int]) -> float:
    return _BOX_IN_PATCH / np.quantile((sizes / patch).max(axis=1), 0.9)


def _not_empty(*tables: np.ndarray | None) -> list[np.ndarray]:
    return [each for each in tables if each is not None and len(each)]


def _image_sizes(source: Source) -> np.ndarray:
    frames = source.frames("train")
    if not len(frames):
        raise InputError(f"{source.origin}: the source {source.name} has no training frames")
    return frames.image_sizes().astype(float)

"""Puts what was measured on the data in place of each `auto` in a config."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mmxconn.config import measuring, sizing
from mmxconn.config.completion import Gaps
from mmxconn.config.heads import head_tasks, model_classes
from mmxconn.config.one_task import has_streams
from mmxconn.config.plan import JOINED, Measured
from mmxconn.config.sources import AUTO, Source, read_sources
from mmxconn.config.starts import start_checkpoint, start_meta
from mmxconn.datasets.formats.images import FULL_RANGE, PixelRange
from mmxconn.datasets.pixel_range import measure_pixel_range
from mmxconn.datasets.sampling.turns import DEFAULT_INTERVAL
from mmxconn.engine.checkpoints import local_checkpoint, read_meta

_JOINED_SHARE = 0.25  # of a whole run, for a step that starts from the single-task ones


def fill_in_measured(
    settings: dict, measured: Measured, gaps: dict[str, Gaps], origin: str
) -> None:
    """Fills what `measured` lacks, and puts it in place of each AUTO."""

    def trained(tasks: Sequence[str]) -> list[Source]:
        sources = [s for s in read_sources(settings, origin) if "train" in s.splits]
        return [s for s in sources if not s.tasks or set(s.tasks) & set(tasks)]

    def made_sizes(sources: Sequence[Source]) -> dict[str, np.ndarray]:
        names = model_classes(settings, origin).get("det", ())
        return {
            s.name: measuring.made_box_sizes(s, [names[n] for n in gaps[s.name].to_boxes], sources)
            for s in sources
            if s.name in gaps and gaps[s.name].to_boxes
        }

    sources = trained(head_tasks(settings))
    unscaled = [source.name for source in sources if source.scale == AUTO]
    if not set(unscaled) <= set(measured.setdefault("scales", {})):
        measure = partial(
            sizing.measure_scales,
            learnt=_learnt_scales(settings, sources),
            across_tasks=not has_streams(settings["model"]),
        )
        scales = measure(sources, {})
        # Boxes from masks have to fit into a patch too, or all would be ignore regions.
        if made := made_sizes([replace(s, scale=scales.get(s.name, s.scale)) for s in sources]):
            scales = measure(sources, made)
        measured["scales"] = scales | measured["scales"]
    for name in unscaled:
        settings["sources"][name]["scale"] = measured["scales"][name]
    sources = trained(head_tasks(settings))  # now with their scales
    for source in filter(sizing.has_automatic_patches, sources):
        if source.name not in (sides := measured.setdefault("patch_sides", {})):
            made_here = made_sizes(sources).get(source.name)
            sides[source.name] = sizing.measure_patch_side(source, made_here)
        own = settings["sources"][source.name]
        own["patches"] = {**own.get("patches", {}), "size": (sides[source.name],) * 2}
    _fill_in_lengths(settings, measured, trained(head_tasks(settings)), gaps)
    if not settings.get("pixel_range"):
        if "pixel_range" not in measured:
            frames = [source.frames("train") for source in sources]
            measured["pixel_range"] = list(measure_pixel_range(frames, _learnt_ranges(settings)))
        if tuple(measured["pixel_range"]) != FULL_RANGE:
            settings["pixel_range"] = tuple(measured["pixel_range"])
    if anchor_settings(settings).get("scales") == AUTO:
        start = start_checkpoint(settings, "det")
        if "anchors" not in measured and start:
            measured.update(measuring.stored_anchors(read_meta(local_checkpoint(start)), start))
        elif "anchors" not in measured:
            boxes = [source for source in trained(["det"]) if source.tasks]
            made = made_sizes(sources)
            sizes = [made[s.name] * s.scale for s in sources if s.name in made]
            measured.update(measuring.measure_anchors(settings["model"], boxes, sizes, origin))
        set_anchors(settings, measured)


def _learnt_scales(settings: dict, sources: Sequence[Source]) -> dict[str, float]:
    """Of the sources that `load_from` has trained on. The name alone may be that of other data."""
    if not (start := settings.get("load_from")):
        return {}
    meta = read_meta(local_checkpoint(start))
    scales, trained_on = meta.get("source_scales", {}), np.asarray(meta.get("trained_on", []))
    return {
        s.name: scales[s.name]
        for s in sources
        if s.name in scales and np.isin(s.frames("train").image_digests(), trained_on).any()
    }


def _learnt_ranges(settings: dict) -> list[PixelRange]:
    """The full range is left out: a model that has seen only 8 bits has it too."""
    ranges = [start_meta(settings, t).get("pixel_range", FULL_RANGE) for t in head_tasks(settings)]
    return [(low, high) for low, high in ranges if (low, high) != FULL_RANGE]


def _fill_in_lengths(
    settings: dict, measured: Measured, sources: Sequence[Source], gaps: dict[str, Gaps]
) -> None:
    """A step that inherits AUTO is as long as its own sources need, and not as the last step."""
    loop = settings.get("train_cfg", {})
    steps = {t: e for t, e in (settings.get("single_task") or {}).items() if e is not None}

    def length(name: str, sources: Sequence[Source], share: float = 1) -> int:
        if name not in (lengths := measured.setdefault("lengths", {})):
            in_turns = loop.get("interval", DEFAULT_INTERVAL) is not None
            lengths[name] = round(share * sizing.measure_length(sources, in_turns=in_turns))
        return lengths[name]

    for task, entry in steps.items():
        own = entry.get("train_cfg", {})
        if not entry.get("checkpoint") and own.get("max_iters", loop.get("max_iters")) == AUTO:
            completed = {name for name, each in gaps.items() if task in each.from_labels}
            teaching = [s for s in sources if task in s.tasks or s.name in completed]
            entry["train_cfg"] = {**own, "max_iters": length(task, teaching)}
    if loop.get("max_iters") == AUTO:
        is_fine_tuning = steps and not settings.get("load_from")
        loop["max_iters"] = length(JOINED, sources, _JOINED_SHARE if is_fine_tuning else 1)


def anchor_settings(settings: dict) -> dict[str, Any]:
    return (settings["model"].get("rpn_head") or {}).get("anchor_generator", {})


def set_anchors(settings: dict, measured: Measured) -> None:
    model, anchors = settings["model"], anchor_settings(settings)
    for key in ("base_sizes", "scales", "ratios", "center_offset"):
        anchors.pop(key, None)
    anchors.update(measured["anchors"])
    if measured["dilated"]:
        model["backbone"].setdefault("det", {})["dilated"] = True
        if head := model.get("roi_head"):
            head.get("bbox_roi_extractor", head).pop("featmap_strides", None)

"""Checks a config's data before any training time is spent on it."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path

import numpy as np
from mmdet.models.utils import samplelist_boxtype2tensor
from mmengine.config import Config
from tabulate import tabulate

from mmxconn.config.derive import for_inference
from mmxconn.config.fitting import fitted_to_data
from mmxconn.config.sources import Source, read_sources
from mmxconn.datasets.anchors import best_anchor_iou
from mmxconn.datasets.sampling.seeding import seed_generators
from mmxconn.datasets.statistics import box_sizes
from mmxconn.errors import InputError
from mmxconn.names import file_stem
from mmxconn.registry import TASK_UTILS, build_in_own_scope
from mmxconn.training.data_survey import IGNORED, Survey, survey
from mmxconn.visualization.contact_sheet import save_contact_sheet
from mmxconn.visualization.overlay import GREY, YELLOW, Box, draw_overlay

_PATCHES_ON_A_SHEET = 16


@dataclass
class DataReport:
    sections: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        verdict = f"{len(self.faults)} faults:" if self.faults else "No faults."
        return "\n\n".join([*self.sections, "\n  ".join([verdict, *self.faults])])


def check_data(cfg: Config) -> DataReport:
    """Read every frame, and save a contact sheet for each source in the work dir."""
    if "sources" not in cfg:
        raise InputError(f"{cfg.filename}: has no `sources` to check")
    report = DataReport()
    try:
        cfg = for_inference(fitted_to_data(cfg, collect_faults=True))
    except InputError as error:
        report.faults.append(str(error))
    is_fitted = not report.faults
    surveys: list[tuple[str, Survey]] = []
    for source in read_sources(cfg):
        splits = {split: survey(source, split) for split in source.splits}
        surveys += splits.items()
        report.faults += [fault for each in splits.values() for fault in each.faults]
        report.sections.append(_counts(source, splits))
        if is_fitted and "train" in splits and splits["train"].frames:
            if "det" in source.tasks and cfg.model.get("rpn_head"):
                report.sections.append(_reach(source, cfg))
            report.sections.append(_contact_sheet(source, Path(cfg.work_dir)))
    report.faults = list(dict.fromkeys(report.faults + _leaks(surveys)))
    return report


def _counts(source: Source, splits: dict[str, Survey]) -> str:
    rows = [["frames", *(f"{each.frames:,}" for each in splits.values())]]
    for task, kind in (("det", "boxes"), ("seg", "pixels")):
        for name in [*source.classes(task), IGNORED] if task in source.tasks else ():
            counts = (f"{getattr(each, kind)[name]:,}" for each in splits.values())
            rows.append([f"{kind}: {name}", *counts])
    alignment = ["left", *["right"] * len(splits)]
    return tabulate(rows, [source.name, *splits], disable_numparse=True, colalign=alignment)


def _reach(source: Source, cfg: Config) -> str:
    sizes = box_sizes(source.build("train", collect_faults=True)) * source.scale
    if not len(sizes):
        return "No training frame has a box."
    generator = build_in_own_scope(TASK_UTILS, cfg.model.rpn_head.anchor_generator)
    corners = np.concatenate([level.numpy() for level in generator.base_anchors])
    anchors = corners[:, 2:] - corners[:, :2]
    threshold = cfg.model.train_cfg.rpn.assigner.get("pos_iou_thr", 0.5)
    rows = [
        [f"{name} {side}", *np.quantile(table[:, axis], [0, 0.1, 0.5, 0.9, 1])]
        for axis, side in enumerate(("width", "height"))
        for name, table in (("box", sizes), ("anchor", anchors))
    ]
    header = [f"pixels at scale {source.scale}", "least", "10%", "median", "90%", "most"]
    beyond = int((best_anchor_iou(sizes, anchors) < threshold).sum())
    return (
        f"{tabulate(rows, header, floatfmt='.0f')}\n"
        f"{beyond} of {len(sizes)} training boxes are beyond all anchors' reach (IoU {threshold})."
    )


def _contact_sheet(source: Source, work_dir: Path) -> str:
    dataset = source.build("train", collect_faults=True)
    seed_generators(0)
    pictures = []
    for index in np.resize(np.random.permutation(len(dataset)), _PATCHES_ON_A_SHEET).tolist():
        with suppress(InputError):  # the survey has reported it
            patches = dataset[index]
            patch = patches[0] if isinstance(patches, list) else patches
            picture = patch["inputs"].permute(1, 2, 0).contiguous().byte().numpy()
            samplelist_boxtype2tensor([patch["data_samples"]])
            labels = patch["data_samples"].numpy()
            parts: dict = {}
            if "seg" in dataset.tasks:
                palette = dataset.task_metainfo("seg")["palette"]
                parts["label_map"] = labels.gt_sem_seg.data[0]
                parts["mask_colours"] = zip(dataset.classes("seg"), palette, strict=True)
            if "det" in dataset.tasks:
                found, names = labels.gt_instances, dataset.classes("det")
                parts["boxes"] = [
                    *(Box(box, "ignored", GREY) for box in labels.ignored_instances.bboxes),
                    *map(Box, found.bboxes, [names[n] for n in found.labels], repeat(YELLOW)),
                ]
            pictures.append(draw_overlay(picture, **parts, legend=False))
    if not pictures:
        return "No training patch could be cut."
    path = work_dir / f"{file_stem(source.name)}_patches.jpg"
    save_contact_sheet(pictures, path)
    return f"Training patches with their labels: {path}"


def _leaks(surveys: list[tuple[str, Survey]]) -> list[str]:
    """By pixels, across all sources: a copy under another name leaks just as well."""
    tested = {k: v for split, each in surveys if split == "test" for k, v in each.images.items()}
    return [
        f"{name} is in a training set, and the same image is in a test set as {tested[digest]}"
        for split, each in surveys
        if split != "test"
        for digest, name in each.images.items()
        if digest in tested
    ]

"""What `check_data` prints: counts, box sizes against anchors, and every fault."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from mmdet.models.task_modules import AnchorGenerator
from mmdet.models.utils import samplelist_boxtype2tensor
from tabulate import tabulate

from mmxconn.colours import box_colours, mask_colours
from mmxconn.compat.config_trees import merged
from mmxconn.config.plan import PACK, Launch, Network
from mmxconn.config.resolving import plan_training
from mmxconn.config.sources import Source, read_sources
from mmxconn.datasets.anchors import best_anchor_iou
from mmxconn.datasets.sampling.seeding import seed_generators
from mmxconn.datasets.statistics import box_sizes
from mmxconn.errors import InputError
from mmxconn.names import file_stem
from mmxconn.registry import MODELS, build_in_own_scope
from mmxconn.training.checks import check_data
from mmxconn.training.data_survey import IGNORED, Survey, survey
from mmxconn.visualization.contact_sheet import save_contact_sheet
from mmxconn.visualization.overlay import GREY, Box, draw_overlay

_PATCHES_ON_A_SHEET = 16


@dataclass
class DataReport:
    sections: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.faults.append(str(error))

    def __str__(self) -> str:
        verdict = f"{len(self.faults)} faults:" if self.faults else "No faults."
        return "\n\n".join([*self.sections, "\n  ".join([verdict, *self.faults])])


def report_on_data(launch: Launch) -> DataReport:
    # A broken file is then listed and left out, so that one run finds all of them.
    lenient = dict(source_defaults=dict(dataset=dict(collect_faults=True)))
    launch = replace(launch, config=merged(launch.config, lenient))
    report, network = DataReport(), None
    with report.noting_faults():
        network = plan_training(launch).network
        check_data(network, launch.origin)
    scaled = {source.name: source for source in network.sources_of("train")} if network else {}
    surveys: list[tuple[str, Survey]] = []
    for source in read_sources(launch.config, launch.origin):
        with report.noting_faults():
            splits = {split: survey(source, split) for split in source.splits}
            surveys += splits.items()
            report.faults += [fault for each in splits.values() for fault in each.faults]
            report.sections.append(_counts(source, splits))
            if network and source.name in scaled and splits["train"].frames:
                if "det" in source.tasks:
                    report.sections += _reach(scaled[source.name], network)
                report.sections.append(
                    _contact_sheet(scaled[source.name], network.pixel_range, launch.work_dir)
                )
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


def _reach(source: Source, network: Network) -> list[str]:
    head = getattr(build_in_own_scope(MODELS, network.model), "rpn_head", None)
    generator = getattr(head, "prior_generator", None)
    if not isinstance(generator, AnchorGenerator):
        return []
    sizes = box_sizes(source.frames("train")) * source.scale
    if not len(sizes):
        return [f"{source.name}: no training frame has a box."]
    corners = np.concatenate([level.numpy() for level in generator.base_anchors])
    anchors = corners[:, 2:] - corners[:, :2]
    threshold = getattr(getattr(head, "assigner", None), "pos_iou_thr", 0.5)
    rows = [
        [f"{name} {side}", *np.quantile(table[:, axis], [0, 0.1, 0.5, 0.9, 1])]
        for axis, side in enumerate(("width", "height"))
        for name, table in (("box", sizes), ("anchor", anchors))
    ]
    header = [
        f"{source.name}: pixels at scale {source.scale}",
        "least",
        "10%",
        "median",
        "90%",
        "most",
    ]
    beyond = int((best_anchor_iou(sizes, anchors) < threshold).sum())
    return [
        f"{tabulate(rows, header, floatfmt='.0f')}\n"
        f"{beyond} of {len(sizes)} training boxes are beyond all anchors' reach (IoU {threshold})."
    ]


def _contact_sheet(source: Source, pixel_range: tuple[int, int], work_dir: Path) -> str:
    dataset = source.frames(
        "train", pipeline=[*source.training_transforms(), PACK], pixel_range=pixel_range
    )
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
            palette = []
            if "seg" in dataset.tasks:
                palette = mask_colours(dataset.task_metainfo("seg")["palette"])
                parts["label_map"] = labels.gt_sem_seg.data[0]
                parts["mask_colours"] = zip(dataset.classes("seg"), palette, strict=True)
            if "det" in dataset.tasks:
                found, names = labels.gt_instances, dataset.classes("det")
                colours = box_colours(dataset.task_metainfo("det")["palette"], palette)
                parts["boxes"] = [
                    *(Box(box, "ignored", GREY) for box in labels.ignored_instances.bboxes),
                    *(
                        Box(box, names[n], colours[n])
                        for box, n in zip(found.bboxes, found.labels, strict=True)
                    ),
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

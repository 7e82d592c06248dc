"""Pick the reader for a ground truth or results path, and fit what it reads to a protocol."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import (
    ANY_CLASS,
    Detections,
    GroundTruth,
    person_label,
)
from mmxconn.datasets.formats.boxes.citypersons import read_citypersons_mat
from mmxconn.datasets.formats.boxes.coco_json import read_coco_ground_truth
from mmxconn.datasets.formats.boxes.coco_results import read_coco_results
from mmxconn.datasets.formats.caltech.annotations import read_caltech_annotations
from mmxconn.datasets.formats.caltech.frames import Frame, parse_frame
from mmxconn.datasets.formats.caltech.results import read_caltech_results
from mmxconn.errors import InputError
from mmxconn.evaluation.protocols import CALTECH, CITYPERSONS, PLAIN, Protocol


def is_folder_or_zip(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def load_ground_truth(path: Path, frames: Iterable[Frame] | None = None) -> GroundTruth:
    """`frames` picks from a Caltech folder or zip, in place of the benchmark's own frames."""
    if is_folder_or_zip(path):
        return read_caltech_annotations(path, frames)
    if path.suffix.lower() == ".mat":
        return read_citypersons_mat(path)
    if path.suffix.lower() == ".json":
        return read_coco_ground_truth(path)
    raise _unreadable(path, "Caltech's annotations folder or its zip, a .mat or a .json file")


def load_detections(path: Path, ground_truth: GroundTruth) -> Detections:
    if is_folder_or_zip(path):
        return read_caltech_results(path, ground_truth)
    if path.suffix.lower() == ".json":
        return read_coco_results(path, ground_truth)
    raise _unreadable(path, "a folder or zip of setSS/VNNN.txt files, or a .json file")


def usual_protocol(ground_truth: GroundTruth) -> Protocol:
    """Tell the two benchmarks from anyone else's data."""
    names = ground_truth.image_names
    if all(parse_frame(name) for name in names):
        return CALTECH
    # Cityscapes' own instances, converted to COCO's format, have these names but no visibility.
    has_visibility = not np.isnan(ground_truth.visibility).all()
    if ground_truth.source.lower().endswith(".mat") or (
        has_visibility and all("_leftImg8bit" in name for name in names)
    ):
        return CITYPERSONS
    return PLAIN


def require_boxes(ground_truth: GroundTruth, classes: Sequence[str]) -> None:
    """Refuse classes asked for by name that would be left out of the mean without a word."""
    names, source = list(ground_truth.class_names), ground_truth.source
    for name in classes:
        if name not in names:
            raise InputError(f"{source}: no class is named {name!r}; it has {names}")
        if names.index(name) not in ground_truth.labels[~ground_truth.ignored]:
            raise InputError(f"{source}: the class {name!r} has no box, so it has no miss rate")


def fit_to_protocol(
    ground_truth: GroundTruth, protocol: Protocol, classes: Sequence[str] | None = None
) -> GroundTruth:
    """Leave counted boxes only in the classes that are scored: by default all, or the person."""
    names, source = list(ground_truth.class_names), ground_truth.source
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{source}: more than one category is named {repeated[0]!r}")
    labels = [names.index(name) for name in classes or ()]

    if not protocol.official:
        if not labels:
            return ground_truth
        return ground_truth.select_boxes(np.isin(ground_truth.labels, [*labels, ANY_CLASS]))
    if len(labels) > 1:
        raise InputError(f"the {protocol.name} protocol scores one class, got {classes}")
    ground_truth = _ignore_all_but(
        ground_truth, labels[0] if labels else person_label(names, source)
    )
    return _fit_to_caltech(ground_truth) if protocol.name == CALTECH.name else ground_truth


def _ignore_all_but(ground_truth: GroundTruth, label: int) -> GroundTruth:
    """Riders, groups and the like are ignore regions; Caltech's 'person-fa' is nothing at all."""
    dropped = [index for index, name in enumerate(ground_truth.class_names) if name == "person-fa"]
    kept = ground_truth.select_boxes(~np.isin(ground_truth.labels, dropped))
    is_person = kept.labels == label
    return replace(
        kept, labels=np.where(is_person, label, ANY_CLASS), ignored=kept.ignored | ~is_person
    )


def _fit_to_caltech(ground_truth: GroundTruth) -> GroundTruth:
    """Undo what converting Caltech's annotations to JSON loses."""
    visibility = ground_truth.visibility
    # JSON has no infinity, so most converters write 1 for an unoccluded person.
    if ground_truth.source.lower().endswith(".json") and not np.isinf(visibility).any():
        ground_truth = replace(
            ground_truth, visibility=np.where(visibility >= 1, np.inf, visibility)
        )
    frames = [parse_frame(name) for name in ground_truth.image_names]
    if not all(frames):
        return ground_truth
    return ground_truth.select_images(sorted(range(len(frames)), key=lambda i: str(frames[i])))


def _unreadable(path: Path, expected: str) -> InputError:
    cause = f"expected {expected}" if path.exists() else "no such file or folder"
    return InputError(f"{path}: {cause}")

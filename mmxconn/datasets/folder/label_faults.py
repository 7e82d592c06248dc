"""Labels that each read well, but that together can't be what was meant."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from mmengine.logging import print_log

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.folder.dataset import FolderDataset
from mmxconn.datasets.folder.labels import BACKGROUND
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS
from mmxconn.datasets.formats.masks import read_palette_indices
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError

# A list this long is a standard one, such as VOC's or COCO's, of which a dataset may use a part.
_STANDARD_LIST = 10
_FEW_BOXES = 10  # so few of one of its classes may all be held out, or difficult
_FIRST_MASKS, _MASKS_FOR_A_WARNING = 20, 300


def label_faults(dataset: FrameDataset, others: Sequence[FrameDataset] = ()) -> list[str]:
    """`others` are the run's other training sources, where a class may have its examples.

    A class that only a list names, and that the user didn't ask for, is logged as a warning.
    """
    if not isinstance(dataset, FolderDataset) or not len(dataset) or dataset.faults:
        return []
    others = [other for other in others if other is not dataset]
    faults: list[str] = []
    if "det" in dataset.tasks:
        faults += _box_faults(dataset, [other for other in others if "det" in other.tasks])
    if "seg" in dataset.tasks and dataset.split == "train":
        faults += _mask_faults(dataset, [other for other in others if "seg" in other.tasks])
    return faults


def _box_faults(dataset: FolderDataset, others: list[FrameDataset]) -> Iterator[str]:
    place, (_, corners, _) = dataset.labels.layout.parts[0].boxes, dataset.counted_boxes()
    if len(corners) and (corners[:, 2:] - corners[:, :2] <= 1).all():
        yield (
            f"{place}: all {len(corners):,} boxes are a pixel or less across, such as "
            f"{corners[0].round(4).tolist()}. Are they shares of the image's size? Only YOLO's "
            "labels are; the other formats need pixels."
        )
    if dataset.split != "train":
        return
    seen = {
        each.classes("det")[label]
        for each in (dataset, *others)
        for label in np.unique(each.counted_boxes()[2])
    }
    names, listing = dataset.classes("det"), dataset.listing
    absent = [name for name in names if name not in seen]
    in_files = set(listing.findings.facts.get("det labels in the files", ()))
    if not seen and not in_files - {ANY_CLASS}:
        yield f"{place}: the training images have no box of any of the classes {list(names)}."
        return
    expected = _expected(dataset, "det")
    unused = []
    for name in absent:
        flags = listing.ignored[listing.labels == names.index(name)]
        is_rare = len(names) >= _STANDARD_LIST and len(flags) < _FEW_BOXES
        if names.index(name) in in_files and not (is_rare and seen):
            cause = "are held out for validation or the test"
            if not len(flags):
                cause = "have no area, or lie outside `columns`"
            elif flags.all():
                cause = "are ignore regions: `difficult`, or `iscrowd` (see crowds='objects')"
            yield (
                f"{place}: the class {name!r} has no example left to train on: all of its boxes "
                f"{cause}. Label more, or set ignore=[{name!r}]."
            )
        elif name in expected:
            yield (
                f"{place}: the class {name!r} has no example to train on. Take it out of "
                f"box_classes, or set ignore=[{name!r}]."
            )
        else:
            unused.append(name)
    _warn(place, unused)


def _mask_faults(dataset: FolderDataset, others: list[FrameDataset]) -> Iterator[str]:
    place, names = dataset.labels.layout.parts[0].masks, dataset.classes("seg")
    expected = _expected(dataset, "seg")
    if "outlines" in dataset.listing.fields:
        in_files = dataset.listing.findings.facts["seg labels in the files"]
        if len(names) < _STANDARD_LIST:
            expected |= {names[label] for label in in_files if label != ANY_CLASS}
        expected -= {BACKGROUND}  # outlines may cover every pixel
    else:
        yield from _palette_faults(dataset)
    seen = _mask_classes_seen(dataset, expected, set())
    for other in others:
        if len(seen) < 2 or not expected <= seen:
            seen = _mask_classes_seen(other, expected & set(other.classes("seg")), seen)
    if len(seen) < 2:
        held = f"only the class {seen.pop()!r}" if seen else "no labelled pixel"
        yield (
            f"{place}: the training masks hold {held}, and segmentation needs two classes to tell "
            f"apart. The classes are {list(names)}; give the rest of the image one too, and check "
            "mask_classes, `merge` and `ignore` against the masks' values."
        )
        return
    for name in (name for name in names if name in expected - seen):
        yield (
            f"{place}: the class {name!r} has no example left: no training mask has a pixel of it. "
            f"Check its value in mask_classes, label more, or set ignore=[{name!r}]."
        )
    _warn(place, [name for name in names if name not in seen | expected | {BACKGROUND}])


def _expected(dataset: FolderDataset, task: str) -> set[str]:
    """The classes that the user has asked for by name."""
    settings = dataset.labels.settings
    given = settings.box_classes if task == "det" else settings.mask_classes
    numbered = dataset.listing.findings.facts.get("numbered names", ())
    asked = {settings.merge.get(name, name) for name in given if name not in numbered}
    return asked & set(dataset.classes(task)) if len(given) < _STANDARD_LIST else set()


def _mask_classes_seen(dataset: FrameDataset, expected: set[str], seen: set[str]) -> set[str]:
    """Reads ever more masks while a class is missing; all of them before it calls that a fault."""
    names, most = np.array(dataset.classes("seg"), object), _FIRST_MASKS
    while len(dataset):
        rows = evenly_spaced(dataset.rows.tolist(), most)
        seen = seen | set(names[dataset.mask_classes_in(rows).any(axis=0)])
        is_sound = expected <= seen and len(seen) >= min(2, len(names))
        if most >= len(dataset) or (
            is_sound and (most >= _MASKS_FOR_A_WARNING or seen >= {*names})
        ):
            break
        most *= 4
    return seen


def _palette_faults(dataset: FolderDataset) -> Iterator[str]:
    """An image optimiser gives each file's colours other indices."""
    if isinstance(next(iter(dataset.mask_labels)), tuple):
        return
    first: dict[tuple, tuple[int, str]] = {}
    for index in evenly_spaced(range(len(dataset)), _FIRST_MASKS):
        path = dataset.get_data_info(index)["seg_map_path"]
        with suppress(InputError):  # named when the frame is loaded
            for colour, number in read_palette_indices(path).items():
                other_number, other = first.setdefault(colour, (number, path))
                if dataset.mask_labels.get(number) != dataset.mask_labels.get(other_number):
                    yield (
                        f"{path}: the colour {colour} has the index {number}, but {other_number} "
                        f"in {other}. Give each class its colour in mask_classes."
                    )
                    return


def _warn(place: object, names: list[str]) -> None:
    if names:
        message = f"{place}: no training example was found of {names}, so they won't be learnt."
        print_log(message, "current", logging.WARNING)

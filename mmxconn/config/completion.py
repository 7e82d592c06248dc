"""Which labels each source lacks, and which step can make them."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmxconn.config.classes import meanings
from mmxconn.config.sources import Source
from mmxconn.datasets.contents import file_digests
from mmxconn.datasets.mask_boxes import Shape
from mmxconn.datasets.statistics import box_sizes
from mmxconn.errors import InputError

# The steps. The first needs only the sources, and the second a trained network for each task.
FROM_LABELS, FROM_TEACHERS = "labels", "teacher_labels"

Classes = dict[str, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Options:
    """A config's `completion`. docs/completion.md describes the fields."""

    enabled: bool = True
    sam: str | None = "facebook/sam2.1-hiera-tiny"
    teachers: bool = True
    box_score: float = 0.6
    doubt_score: float = 0.15
    pixel_probability: float = 0.9

    def decisive_for(self, made: Collection["Made"]) -> dict:
        """Those that bear on these labels."""
        sam = self.sam and sam_version(self.sam)
        if any(each.step == FROM_TEACHERS for each in made):
            return {**asdict(self), "sam": sam}
        return dict(enabled=True, sam=sam if any("seg" in m.tasks for m in made) else None)


class Made(NamedTuple):
    """The step whose labels a network takes for a source, and the tasks that they are for."""

    step: str
    tasks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Gaps:
    """What can be added to one source. Classes are the model's indices."""

    name: str
    boxed: frozenset[int]  # the box classes whose objects all have true boxes
    to_boxes: dict[int, int]  # a box class -> the mask class that gives its boxes
    to_masks: dict[int, int]  # a box class -> the mask class that lies only in its boxes
    absent_masks: tuple[int, ...]  # the mask classes that it states not to have
    from_labels: tuple[str, ...]  # the tasks that each step adds to
    from_teachers: tuple[str, ...]

    def made(self, tasks: Collection[str], *, with_teachers: bool) -> Made | None:
        taught = self.from_teachers if with_teachers else ()
        own = tuple(task for task in tasks if task in (*self.from_labels, *taught))
        return Made(FROM_TEACHERS if taught else FROM_LABELS, own) if own else None


@dataclass(frozen=True, kw_only=True)
class Completion:
    options: Options
    gaps: dict[str, Gaps]  # by source; only those with something to add
    lacks_sam: bool  # it would have had work, but is not installed or can't be downloaded


def read_options(settings: dict, origin: str) -> Options | None:
    """None where completion is off."""
    if (given := settings.get("completion")) is None or given is False:
        return None
    known = [each.name for each in fields(Options)]
    if not isinstance(given, dict) or not set(given) <= set(known):
        raise InputError(f"{origin}: completion is {given!r}; expected None, or a dict of {known}")
    options = Options(**given)
    shares = (options.box_score, options.doubt_score, options.pixel_probability)
    if not all(isinstance(each, int | float) and 0 < each <= 1 for each in shares) or (
        options.doubt_score > options.box_score
    ):
        raise InputError(
            f"{origin}: completion has box_score, doubt_score and pixel_probability {shares}; "
            "expected each above 0 and at most 1, and doubt_score no more than box_score"
        )
    return (
        replace(options, sam=str(options.sam) if options.sam else None) if options.enabled else None
    )


def sam_version(name: str) -> str:
    """A local copy counts by its files' content, so that it may be moved but not swapped."""
    folder = Path(name).expanduser()
    files = sorted(str(path) for path in folder.glob("*") if path.is_file())
    return str(file_digests(files, folder).tolist()) if files else name


def can_run_sam() -> bool:
    return find_spec("transformers") is not None and int(version("transformers").split(".")[0]) >= 5


@cache
def can_fetch_sam() -> bool:
    """Whether the default model has been downloaded, or can be."""
    import huggingface_hub as hub

    weights = (str(Options.sam), "model.safetensors")
    if isinstance(hub.try_to_load_from_cache(*weights), str):
        return True
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(*weights))
    except Exception:  # the HTTP library, and so the type, differs between versions
        return False
    return True


def plan_completion(
    settings: dict, sources: Sequence[Source], classes: Classes, origin: str
) -> Completion | None:
    """None where it is off. It has no `gaps` where there is nothing to add."""
    if (options := read_options(settings, origin)) is None:
        if not settings.get("completion"):  # `enabled=False` leaves them out, as a study needs
            _check_unlabelled(sources, [], origin)
        return None
    trained = [source for source in sources if "train" in source.splits]
    is_wanted = options.sam and any(_gaps(each, classes, True, ()).to_masks for each in trained)
    # A model that the user named has to load. Without the default one, the run goes on.
    if not can_run_sam() or (is_wanted and options.sam == Options.sam and not can_fetch_sam()):
        options = replace(options, sam=None)
    steps = [
        task for task, entry in (settings.get("single_task") or {}).items() if entry is not None
    ]
    every = []
    for source in trained:
        # Weights to fine-tune know less than the new labels, and a first round of the network
        # doubles the run. So these two teach only where there are no labels.
        has_steps = steps and not settings.get("load_from")
        teachers = steps if has_steps else list(classes) * (not source.tasks)
        every.append(_gaps(source, classes, bool(options.sam), teachers * options.teachers))
    gaps = [each for each in every if each.from_labels or each.from_teachers]
    _check_unlabelled(sources, [each.name for each in gaps], origin)
    return Completion(
        options=options,
        gaps={each.name: each for each in gaps},
        lacks_sam=bool(is_wanted and not options.sam),
    )


def _check_unlabelled(sources: Sequence[Source], completed: Collection[str], origin: str) -> None:
    for source in sources:
        if not source.tasks and source.name not in completed:
            raise InputError(
                f"{origin}: sources.{source.name} has no labels, so it needs `completion` with "
                "teachers"
            )


def leaves_classes_open(gaps: dict[str, Gaps], classes: Classes) -> bool:
    """Whether a source may get boxes for only some of several classes."""
    count = len(classes.get("det", ()))
    return count > 1 and any(
        each.made(["det"], with_teachers=True) and len({*each.boxed, *each.to_boxes}) < count
        for each in gaps.values()
    )


def _gaps(source: Source, classes: Classes, has_sam: bool, teachers: Sequence[str]) -> Gaps:
    boxes, masks = classes.get("det", ()), classes.get("seg", ())
    own_boxes = source.classes("det") if "det" in source.tasks else ()
    labels = meanings(source, "seg", masks) if masks and "seg" in source.tasks else []
    single = {meant[0] for meant in labels if len(meant) == 1}
    grouped = {each for meant in labels if len(meant) > 1 for each in meant}
    vague = grouped - single if labels else set(range(len(masks)))
    boxed = {n for n, name in enumerate(boxes) if name in own_boxes or name in source.absent}
    shared = {n: masks.index(name) for n, name in enumerate(boxes) if name in masks}
    to_boxes = {box: mask for box, mask in shared.items() if box not in boxed and mask in single}
    to_masks = {box: mask for box, mask in shared.items() if box in boxed and mask in vague}
    by_labels = dict(det=to_boxes or (boxed and not own_boxes), seg=to_masks and has_sam)
    by_teachers = dict(det=len(boxed) < len(boxes), seg=vague)
    return Gaps(
        name=source.name,
        boxed=frozenset(boxed),
        to_boxes=to_boxes,
        to_masks=to_masks,
        absent_masks=tuple(n for n, name in enumerate(masks) if name in source.absent),
        from_labels=tuple(task for task in classes if by_labels[task]),
        from_teachers=tuple(task for task in classes if by_teachers[task] and task in teachers),
    )


def object_shape(name: str, sources: Sequence[Source], scale: float) -> Shape:
    """What one object of a class looks like at `scale`, by the true boxes of `sources`."""
    sizes = [np.zeros((0, 2))]
    for source in sources:
        if "det" in source.tasks and name in source.classes("det"):
            frames = source.frames("train")
            is_own = frames.counted_boxes()[2] == source.classes("det").index(name)
            sizes.append(box_sizes(frames)[is_own] * source.scale)
    return Shape.like(np.concatenate(sizes), scale)

"""Which heads a model has and which classes they know, as the sources' labels decide."""

import copy
from collections.abc import Collection

from mmxconn.compat.config_trees import merged
from mmxconn.config.classes import known_box_classes, union_of_classes
from mmxconn.config.one_task import has_streams, single_task_settings
from mmxconn.config.plan import Measured
from mmxconn.config.sources import Source, read_sources
from mmxconn.config.starts import given_checkpoint, start_meta
from mmxconn.errors import InputError
from mmxconn.models.branches.detection import is_classless

_MAIN_HEAD = {"det": "rpn_head", "seg": "decode_head"}


def head_tasks(settings: dict) -> list[str]:
    return [task for task, head in _MAIN_HEAD.items() if settings["model"].get(head)]


def class_sources(settings: dict, origin: str) -> dict[str, list[Source]]:
    """For each task with a head, the sources whose classes it has: those that train, if any do."""
    by_task = {}
    for task in head_tasks(settings):
        if labelled := [s for s in read_sources(settings, origin) if task in s.tasks]:
            by_task[task] = [s for s in labelled if "train" in s.splits] or labelled
    return by_task


def model_classes(settings: dict, origin: str) -> dict[str, tuple[str, ...]]:
    by_task = class_sources(settings, origin)
    return {task: union_of_classes(sources, task) for task, sources in by_task.items()}


def with_heads_for_the_labels(
    settings: dict, given: Collection[str], origin: str, *, has_teachers: bool = False
) -> dict:
    """A copy. With one kind of label there is one network, and nothing to join.

    If that has to be a teacher first, the last step trains it on, with the labels that it made.
    A task whose weights are `given` stays, even if its sources are only scored.
    """
    steps = [each for each in (settings.get("single_task") or {}).values() if each is not None]
    if steps and not settings.get("load_from") and not has_streams(settings["model"]):
        raise InputError(
            f"{origin}: the backbone is one trunk, so no task has a network of its own; set "
            "single_task = None. To start from a checkpoint, use load_from."
        )
    sources = read_sources(settings, origin)
    trained = [source for source in sources if "train" in source.splits] or sources
    labelled = {t for s in sources for t in s.tasks if s in trained or t in given}
    if len(head_tasks(settings)) < 2 or len(labelled) != 1:
        return copy.deepcopy(settings)
    (task,) = labelled
    has_step = (settings.get("single_task") or {}).get(task) is not None
    if has_teachers and has_step and not settings.get("load_from"):
        last = single_task_settings({**settings, "single_task": None}, task, origin)
        return {**last, "single_task": {task: copy.deepcopy(settings["single_task"][task])}}
    single = single_task_settings(settings, task, origin)
    if checkpoint := given_checkpoint(settings, task):
        single["single_task"] = {task: dict(checkpoint=checkpoint)}
    return single


def with_heads_for(settings: dict, tasks: Collection[str], origin: str) -> dict:
    """A copy, for a trained model that has these tasks."""
    if len(head_tasks(settings)) < 2 or len(tasks) != 1:
        return copy.deepcopy(settings)
    return single_task_settings(settings, next(iter(tasks)), origin)


def with_roi_head_if_needed(settings: dict, classes: dict[str, tuple[str, ...]]) -> dict:
    """`RPNHead` knows one class. The config's `multi_class` says what is added for several."""
    if len(classes.get("det", ())) > 1 and is_classless(settings["model"]):
        return merged(settings, settings.get("multi_class") or {})
    return settings


def is_partly_labelled(settings: dict, measured: Measured, origin: str) -> bool:
    """Such a detector's RPN has more outputs, which it keeps when it trains on."""
    if not (sources := class_sources(settings, origin).get("det")):
        return False
    if "partly_labelled" not in measured:
        model = start_meta(settings, "det").get("model", {})
        measured["partly_labelled"] = bool(model.get("partly_labelled_classes"))
    classes = union_of_classes(sources, "det")
    return measured["partly_labelled"] or not all(
        all(known_box_classes(source, classes)) for source in sources
    )

"""Resolves a config, after inheritance and overrides, into a plan."""

import copy
import logging
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.logging import print_log

from mmxconn.compat.config_trees import merged
from mmxconn.config import measuring
from mmxconn.config.classes import (
    check_class_names,
    known_box_classes,
    palette_of,
    union_of_classes,
)
from mmxconn.config.completion import Completion, Gaps, leaves_classes_open, plan_completion
from mmxconn.config.decisive import decisive_settings
from mmxconn.config.expanding import expanded
from mmxconn.config.keys import (
    RUNNER_KEYS,
    check_nested_keys,
    check_single_task_keys,
    naming_mistakes,
    read_settings,
)
from mmxconn.config.one_task import single_task_settings
from mmxconn.config.plan import JOINED, Launch, Measured, Network, Plan
from mmxconn.config.sources import AUTO, Source, read_sources
from mmxconn.datasets.formats.images import FULL_RANGE
from mmxconn.datasets.pixel_range import measure_pixel_range
from mmxconn.datasets.scales import only_scale
from mmxconn.engine.checkpoints import local_checkpoint, read_meta
from mmxconn.errors import InputError
from mmxconn.models.branches.detection import is_classless

_MAIN_HEAD = {"det": "rpn_head", "seg": "decode_head"}


def read_launch(cfg: Config) -> Launch:
    """All that can be said without opening the data."""
    settings = read_settings(expanded(cfg))
    origin = cfg.filename or "config.py"
    settings["work_dir"] = str(settings.get("work_dir") or Path("work_dirs", Path(origin).stem))
    resume_from = settings.pop("resume_from", None)
    return Launch(
        origin=origin,
        work_dir=Path(settings["work_dir"]),
        launcher=settings.pop("launcher", None) or "none",
        device=settings.pop("device", None),
        resume=bool(settings.pop("resume", False) or resume_from),
        resume_from=resume_from and str(resume_from),
        config=settings,
    )


def plan_training(launch: Launch, measured: Measured | None = None) -> Plan:
    """What `measured` has is not read off the data again."""
    origin, measured = launch.origin, copy.deepcopy(measured or Measured())
    with naming_mistakes(origin, "the config"):
        settings, classes = launch.config, _classes(launch.config, origin)
        sources = read_sources(settings, origin)
        given = [t for t in classes if settings.get("load_from") or _given_checkpoint(settings, t)]
        taught = {task for source in sources if "train" in source.splits for task in source.tasks}
        classes = {task: names for task, names in classes.items() if task in (*taught, *given)}
        completion = plan_completion(settings, sources, classes, origin)
        gaps = completion.gaps if completion else {}
        if completion and not gaps:  # then the steps are the very ones of a config without it
            settings = {**settings, "completion": None}
        has_teachers = any(each.from_teachers for each in gaps.values())
        settings = _with_heads_for_the_labels(settings, given, origin, has_teachers=has_teachers)
        _measure(settings, measured, gaps, origin)
        settings = _with_roi_head_if_needed(settings, classes)
        if _is_partly_labelled(settings, measured, origin) or leaves_classes_open(gaps, classes):
            settings["model"]["partly_labelled_classes"] = True
        network = _training_network(JOINED, settings, measured, completion, origin)
        check_class_names(network.sources_of("train"), network.classes)
        single_task: dict[str, Network | Path] = {}
        teachers = dict.fromkeys(network.tasks, network.model)
        for task, entry in (settings.get("single_task") or {}).items():
            if entry is not None and task in network.tasks and not network.load_from:
                own = single_task_settings(settings, task, origin)
                teachers[task] = {**own["model"], "classes": {task: network.classes[task]}}
                single_task[task] = (
                    Path(entry["checkpoint"])
                    if entry.get("checkpoint")
                    else _training_network(task, own, measured, completion, origin)
                )
    inherited = {each.name: getattr(launch, each.name) for each in fields(Launch)}
    inherited["config"] = settings
    return Plan(
        **inherited,
        sources=read_sources(settings, origin),
        network=network,
        single_task=single_task,
        measured=measured,
        completion=completion,
        teacher_models={t: measuring.without_class_weights(m) for t, m in teachers.items()},
    )


def plan_testing(launch: Launch, meta: dict, checkpoint: str | Path) -> Network:
    """Classes, anchors and scales are the checkpoint's, whose `meta` this is: no data is read."""
    origin = launch.origin
    with naming_mistakes(origin, "the config"):
        stored = meta.get("classes", {})
        settings = _with_heads_for_the_labels({**launch.config, "load_from": None}, stored, origin)
        if _anchors(settings).get("scales") == AUTO:
            _set_anchors(settings, measuring.stored_anchors(meta, checkpoint))
        classes = {
            task: tuple(stored.get(task) or union_of_classes(sources, task))
            for task, sources in _teachers(settings, origin).items()
        }
        settings = _with_roi_head_if_needed(settings, classes)
        if meta.get("model", {}).get("partly_labelled_classes") and "det" in classes:
            settings["model"]["partly_labelled_classes"] = True
        stored_divisor = meta["model"].get("size_divisor", 1) if "model" in meta else None
        if stored_divisor and stored_divisor != settings["model"].get("size_divisor", 1):
            print_log(f"size_divisor is the checkpoint's, {stored_divisor}, as in use.", "current")
            settings["model"]["size_divisor"] = stored_divisor
        settings["pixel_range"] = settings.get("pixel_range") or meta.get("pixel_range")
        network = _network(JOINED, settings, classes, origin)
    network = replace(network, model=measuring.without_class_weights(network.model))
    image_scales = meta.get("image_scales", {})
    if (forced := settings.get("inference_scale")) and any(
        choices != only_scale(forced) for choices in image_scales.values()
    ):
        message = f"inference_scale is for training; {checkpoint} is tested at its own scales."
        print_log(message, "current", logging.WARNING)
    return replace(network, image_scales=image_scales, source_scales=meta.get("source_scales", {}))


def _training_network(
    name: str, settings: dict, measured: Measured, completion: Completion | None, origin: str
) -> Network:
    network = _network(name, settings, _classes(settings, origin), origin)
    settings = {key: value for key, value in settings.items() if key != "completion"}
    if completion and completion.gaps:
        network = _completed(network, completion, read_sources(settings, origin))
        if network.made:
            settings["completion"] = completion.options.decisive_for(network.made.values())
    if not set(network.tuned_tasks) <= set(network.tasks):
        raise InputError(
            f"{origin}: train_cfg.tasks is {network.loop['tasks']!r}; expected a list of the "
            f"model's tasks, {network.tasks}"
        )
    if not network.tuned_sources:
        raise InputError(f"{origin}: no source has labels for {network.tuned_tasks} to train on")
    trained = network.sources_of("train")
    by_task = {task: [s for s in trained if task in s.tasks] for task in network.tasks}
    if (loss := measuring.pixel_loss(network.model)).get("class_weight") == "balanced":
        if "class_weights" not in measured and by_task["seg"]:
            weights = measuring.measure_class_weights(by_task["seg"], network.classes["seg"])
            measured["class_weights"] = weights
        loss["class_weight"] = measured.get("class_weights")
    for task, sources in by_task.items():  # after the true ones, which win a tie of sizes
        sources += [s for s in trained if task in network.tasks_of(s) and task not in s.tasks]
    forced = settings.get("inference_scale")
    image_scales = {
        task: measuring.scale_choices(sources)
        if sources and not forced
        else only_scale(forced or _stated_scale(network, task))
        for task, sources in by_task.items()
    }
    return replace(
        network,
        source_scales={source.name: source.scale for source in trained},
        image_scales=image_scales,
        settings=decisive_settings(settings, trained),
    )


def _stated_scale(network: Network, task: str) -> float:
    """For a task that no source trains."""
    return next((s.scale for s in network.sources if task in s.tasks and s.scale != AUTO), 1)


def _completed(network: Network, completion: Completion, sources: Sequence[Source]) -> Network:
    made, kept = {}, {}
    for name, gaps in completion.gaps.items():
        if own := gaps.made(network.tasks, with_teachers=network.name == JOINED):
            made[name] = own
        if gaps.kept:
            kept[name] = gaps.kept
    network = replace(network, made=made, kept_frames=kept)
    return replace(network, sources=[source for source in sources if network.tasks_of(source)])


def _network(name: str, settings: dict, classes: dict, origin: str) -> Network:
    check_nested_keys(settings, origin)
    settings = copy.deepcopy(settings)
    runner = {key: value for key, value in settings.items() if key in RUNNER_KEYS}
    # The training loop derives each rank's numbers from the one seed.
    runner["randomness"] = dict(runner.get("randomness") or dict(seed=None))
    runner["randomness"].pop("diff_rank_seed", None)
    teachers = _teachers(settings, origin)
    low, high = settings.get("pixel_range") or FULL_RANGE
    if not low < high:
        raise InputError(f"{origin}: pixel_range is {(low, high)}; expected the lower value first")
    return Network(
        name=name,
        model={**settings["model"], "classes": classes},
        classes=classes,
        palettes={task: palette_of(teachers[task], task, classes[task]) for task in classes},
        sources=[s for s in read_sources(settings, origin) if set(s.tasks) & set(classes)],
        source_names=list(settings["sources"]),
        source_scales={},
        image_scales={},
        pixel_range=(low, high),
        loop=settings.get("train_cfg", {}),
        num_workers=settings.get("num_workers", 0),
        load_from=local_checkpoint(settings["load_from"]) if settings.get("load_from") else None,
        runner=runner,
        settings={},
    )


def _head_tasks(settings: dict) -> list[str]:
    return [task for task, head in _MAIN_HEAD.items() if settings["model"].get(head)]


def _teachers(settings: dict, origin: str) -> dict[str, list[Source]]:
    """For each task with a head, the sources whose classes it has: those that train, if any do."""
    teachers = {}
    for task in _head_tasks(settings):
        if labelled := [s for s in read_sources(settings, origin) if task in s.tasks]:
            teachers[task] = [s for s in labelled if "train" in s.splits] or labelled
    return teachers


def _classes(settings: dict, origin: str) -> dict[str, tuple[str, ...]]:
    teachers = _teachers(settings, origin)
    return {task: union_of_classes(sources, task) for task, sources in teachers.items()}


def _with_heads_for_the_labels(
    settings: dict, given: Collection[str], origin: str, *, has_teachers: bool = False
) -> dict:
    """A copy. With one kind of label there is one network, and nothing to join.

    If that has to be a teacher first, the last step trains it on, with the labels that it made.
    A task whose weights are `given` stays, even if its sources are only scored.
    """
    check_single_task_keys(settings.get("single_task") or {}, origin)
    sources = read_sources(settings, origin)
    trained = [source for source in sources if "train" in source.splits] or sources
    labelled = {t for s in sources for t in s.tasks if s in trained or t in given}
    if len(_head_tasks(settings)) < 2 or len(labelled) != 1:
        return copy.deepcopy(settings)
    (task,) = labelled
    if has_teachers and not settings.get("load_from"):
        last = single_task_settings({**settings, "single_task": None}, task, origin)
        return {**last, "single_task": {task: copy.deepcopy(settings["single_task"][task])}}
    single = single_task_settings(settings, task, origin)
    if checkpoint := _given_checkpoint(settings, task):
        single["single_task"] = {task: dict(checkpoint=checkpoint)}
    return single


def _given_checkpoint(settings: dict, task: str) -> str | None:
    return ((settings.get("single_task") or {}).get(task) or {}).get("checkpoint")


def _measure(settings: dict, measured: Measured, gaps: dict[str, Gaps], origin: str) -> None:
    """Fills what `measured` lacks, and puts it in place of each AUTO."""

    def trained(tasks: Sequence[str]) -> list[Source]:
        sources = [s for s in read_sources(settings, origin) if "train" in s.splits]
        return [s for s in sources if not s.tasks or set(s.tasks) & set(tasks)]

    def made_sizes(sources: Sequence[Source]) -> dict[str, np.ndarray]:
        names = _classes(settings, origin).get("det", ())
        return {
            s.name: measuring.made_box_sizes(s, [names[n] for n in gaps[s.name].to_boxes], sources)
            for s in sources
            if s.name in gaps and gaps[s.name].to_boxes
        }

    sources = trained(_head_tasks(settings))
    unscaled = [source.name for source in sources if source.scale == AUTO]
    if not set(unscaled) <= set(measured.setdefault("scales", {})):
        scales = measuring.measure_scales(sources, {})
        # Boxes from masks have to fit into a patch too, or all would be ignore regions.
        if made := made_sizes([replace(s, scale=scales.get(s.name, s.scale)) for s in sources]):
            scales = measuring.measure_scales(sources, made)
        measured["scales"] = scales | measured["scales"]
    for name in unscaled:
        settings["sources"][name]["scale"] = measured["scales"][name]
    sources = trained(_head_tasks(settings))  # now with their scales
    if not settings.get("pixel_range"):
        if "pixel_range" not in measured:
            measured["pixel_range"] = list(
                measure_pixel_range([s.frames("train") for s in sources])
            )
        if tuple(measured["pixel_range"]) != FULL_RANGE:
            settings["pixel_range"] = tuple(measured["pixel_range"])
    if _anchors(settings).get("scales") == AUTO:
        start = settings.get("load_from") or _given_checkpoint(settings, "det")
        if "anchors" not in measured and start:
            measured.update(measuring.stored_anchors(read_meta(local_checkpoint(start)), start))
        elif "anchors" not in measured:
            boxes = [source for source in trained(["det"]) if source.tasks]
            made = made_sizes(sources)
            sizes = [made[s.name] * s.scale for s in sources if s.name in made]
            measured.update(measuring.measure_anchors(settings["model"], boxes, sizes, origin))
        _set_anchors(settings, measured)


def _is_partly_labelled(settings: dict, measured: Measured, origin: str) -> bool:
    """Such a detector's RPN has more outputs, which it keeps when it trains on."""
    if not (sources := _teachers(settings, origin).get("det")):
        return False
    if "partly_labelled" not in measured:
        start = settings.get("load_from") or _given_checkpoint(settings, "det")
        model = read_meta(start).get("model", {}) if start and Path(start).is_file() else {}
        measured["partly_labelled"] = bool(model.get("partly_labelled_classes"))
    classes = union_of_classes(sources, "det")
    return measured["partly_labelled"] or not all(
        all(known_box_classes(source, classes)) for source in sources
    )


def _anchors(settings: dict) -> dict[str, Any]:
    return (settings["model"].get("rpn_head") or {}).get("anchor_generator", {})


def _set_anchors(settings: dict, measured: Measured) -> None:
    model, anchors = settings["model"], _anchors(settings)
    for key in ("base_sizes", "scales", "ratios", "center_offset"):
        anchors.pop(key, None)
    anchors.update(measured["anchors"])
    if measured["dilated"]:
        model["backbone"].setdefault("det", {})["dilated"] = True
        if head := model.get("roi_head"):
            head.get("bbox_roi_extractor", head).pop("featmap_strides", None)


def _with_roi_head_if_needed(settings: dict, classes: dict[str, tuple[str, ...]]) -> dict:
    """`RPNHead` knows one class. The config's `multi_class` says what is added for several."""
    if len(classes.get("det", ())) > 1 and is_classless(settings["model"]):
        return merged(settings, settings.get("multi_class") or {})
    return settings

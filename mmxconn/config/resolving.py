"""Resolves a config, after inheritance and overrides, into a plan."""

import copy
import logging
from dataclasses import fields, replace
from pathlib import Path

from mmengine.config import Config
from mmengine.logging import print_log

from mmxconn.config import measuring
from mmxconn.config.automatic import anchor_settings, fill_in_measured, set_anchors
from mmxconn.config.classes import check_class_names
from mmxconn.config.completion import leaves_classes_open, plan_completion
from mmxconn.config.expanding import expanded
from mmxconn.config.heads import (
    head_tasks,
    is_partly_labelled,
    model_classes,
    with_heads_for,
    with_heads_for_the_labels,
    with_roi_head_if_needed,
)
from mmxconn.config.kept_frames import kept_frames
from mmxconn.config.keys import naming_mistakes, read_settings
from mmxconn.config.networks import bare_network, training_network
from mmxconn.config.one_task import single_task_settings
from mmxconn.config.plan import JOINED, TEACHER, Launch, Measured, Network, Plan
from mmxconn.config.sources import AUTO, read_sources
from mmxconn.config.starts import start_checkpoint
from mmxconn.console.log import tell, use_console
from mmxconn.datasets.scales import only_scale
from mmxconn.engine.checkpoints import local_checkpoint


def read_launch(cfg: Config) -> Launch:
    """All that can be said without opening the data."""
    use_console()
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
        settings, classes = launch.config, model_classes(launch.config, origin)
        sources = read_sources(settings, origin)
        given = [task for task in classes if start_checkpoint(settings, task)]
        taught = {task for source in sources if "train" in source.splits for task in source.tasks}
        classes = {task: names for task, names in classes.items() if task in (*taught, *given)}
        completion = plan_completion(settings, sources, classes, origin)
        gaps = completion.gaps if completion else {}
        if completion and not gaps:  # then the steps are the very ones of a config without it
            settings = {**settings, "completion": None}
        has_teachers = any(each.from_teachers for each in gaps.values())
        settings = with_heads_for_the_labels(settings, given, origin, has_teachers=has_teachers)
        fill_in_measured(settings, measured, gaps, origin)
        settings = with_roi_head_if_needed(settings, classes)
        if is_partly_labelled(settings, measured, origin) or leaves_classes_open(gaps, classes):
            settings["model"]["partly_labelled_classes"] = True
        kept = kept_frames([s for s in sources if not s.tasks or set(s.tasks) & set(classes)])
        network = training_network(JOINED, settings, measured, completion, kept, origin)
        check_class_names(network.sources_of("train"), network.classes)
        single_task: dict[str, Network | Path] = {}
        teachers = dict.fromkeys(network.tasks, network.model)
        for task, entry in (settings.get("single_task") or {}).items():
            if entry is not None and task in network.tasks and not network.load_from:
                own = single_task_settings(settings, task, origin)
                teachers[task] = {**own["model"], "classes": {task: network.classes[task]}}
                single_task[task] = (
                    local_checkpoint(entry["checkpoint"])
                    if entry.get("checkpoint")
                    else training_network(task, own, measured, completion, kept, origin)
                )
        teacher = None
        if has_teachers and not single_task and not network.load_from:
            teacher = training_network(TEACHER, settings, measured, completion, kept, origin)
    inherited = {each.name: getattr(launch, each.name) for each in fields(Launch)}
    inherited["config"] = settings
    return Plan(
        **inherited,
        sources=read_sources(settings, origin),
        network=network,
        single_task=single_task,
        teacher=teacher,
        measured=measured,
        completion=completion,
        teacher_models={t: measuring.without_class_weights(m) for t, m in teachers.items()},
    )


def plan_testing(launch: Launch, meta: dict, checkpoint: str | Path) -> Network:
    """Classes, anchors and scales are the checkpoint's, whose `meta` this is: no data is read."""
    origin = launch.origin
    with naming_mistakes(origin, "the config"):
        if classes := {task: tuple(names) for task, names in meta.get("classes", {}).items()}:
            settings = with_heads_for(_without_untested_sources(launch), classes, origin)
        else:  # one of upstream's, whose classes are those of the sources that train
            settings = with_heads_for_the_labels({**launch.config, "load_from": None}, (), origin)
            classes = model_classes(settings, origin)
        if anchor_settings(settings).get("scales") == AUTO:
            set_anchors(settings, measuring.stored_anchors(meta, checkpoint))
        classes = {task: names for task, names in classes.items() if task in head_tasks(settings)}
        settings = with_roi_head_if_needed(settings, classes)
        if meta.get("model", {}).get("partly_labelled_classes") and "det" in classes:
            settings["model"]["partly_labelled_classes"] = True
        stored_divisor = meta["model"].get("size_divisor", 1) if "model" in meta else None
        if stored_divisor and stored_divisor != settings["model"].get("size_divisor", 1):
            tell(f"size_divisor is the checkpoint's, {stored_divisor}, as in use.")
            settings["model"]["size_divisor"] = stored_divisor
        settings["pixel_range"] = settings.get("pixel_range") or meta.get("pixel_range")
        network = bare_network(JOINED, settings, classes, origin)
    network = replace(network, model=measuring.without_class_weights(network.model))
    image_scales = meta.get("image_scales", {})
    if (forced := settings.get("inference_scale")) and any(
        choices != only_scale(forced) for choices in image_scales.values()
    ):
        message = f"inference_scale is for training; {checkpoint} is tested at its own scales."
        print_log(message, "current", logging.WARNING)
    return replace(network, image_scales=image_scales, source_scales=meta.get("source_scales", {}))


def plan_export_testing(launch: Launch, meta: dict) -> Network:
    """The config's model plays no part."""
    with naming_mistakes(launch.origin, "the config"):
        settings = _without_untested_sources(launch)
        settings["pixel_range"] = settings.get("pixel_range") or meta["pixel_range"]
        classes = {task: tuple(names) for task, names in meta["classes"].items()}
        return bare_network(JOINED, settings, classes, launch.origin)


def _without_untested_sources(launch: Launch) -> dict:
    """Their files need not be on this machine."""
    config, sources = launch.config, read_sources(launch.config, launch.origin)
    tested = [source for source in sources if "test" in source.splits] or sources
    kept = dict.fromkeys(config["sources"]) | {s.name: config["sources"][s.name] for s in tested}
    return {**config, "sources": kept, "load_from": None}

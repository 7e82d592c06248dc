"""The settings that decide a network's weights."""

import copy
from collections.abc import Sequence
from typing import Any

from mmxconn.config.heads import head_tasks
from mmxconn.config.keys import JOINT_KEYS
from mmxconn.config.plan import PACK
from mmxconn.config.sources import Source
from mmxconn.console.log import tell

# Every setting counts unless it is listed here, so that a new one can't be overlooked.
_WITHOUT_EFFECT = {
    *("work_dir", "resume", "resume_from", "launcher", "device", "num_workers", "data_root"),
    "frame_cache_gb",
    *("log_level", "log_processor", "visualizer", "experiment_name", "inference_scale"),
    *("source_defaults", "multi_class"),  # by now these are part of the sources and the model
}
# Where things lie, what may change when a run goes on elsewhere, and what the weights' shapes say.
_FREE_ON_RESUME = {
    *("pretrained", "checkpoint", "load_from", "env_cfg", "precision", "val_interval"),
    *("data", "images", "boxes", "masks", "only", "in_channels", "featmap_strides"),
}
LENGTH = "train_cfg.max_iters"


def decisive_settings(all_settings: dict, sources: Sequence[Source]) -> dict:
    """`sources` are those that the network trains on."""
    settings = copy.deepcopy({k: v for k, v in all_settings.items() if k not in _WITHOUT_EFFECT})
    settings.get("train_cfg", {}).pop("val_interval", None)
    if not (loop := settings.get("train_cfg", {})).get("mixed"):  # the same as leaving it out
        loop.pop("mixed", None)
    (settings.get("randomness") or {}).pop("diff_rank_seed", None)  # ranks always differ
    for hook in ("logger", "checkpoint", "curves"):
        settings.get("default_hooks", {}).pop(hook, None)
    if not settings["model"].get("roi_head"):  # a cascade calibrates with the test's settings
        settings["model"].pop("test_cfg", None)
    settings["model"].pop("tiling", None)
    settings["model"].pop("size_divisor", None)
    settings["sources"] = {source.name: _of_source(source) for source in sources}
    settings["source_order"] = list(settings["sources"])
    return settings


def _of_source(source: Source) -> dict:
    dataset = {key: value for key, value in source.dataset.items() if key != "data_root"}
    transforms = source.training_transforms("mmdet.Resize")  # as format 1's checkpoints name it
    return dict(
        dataset={**dataset, "split": "train", "pipeline": [*transforms, PACK]},
        batch_size=source.batch_size,
        weight=source.weight,
        positive_share=source.positive_share,
        # Lists, because the order of a dict's keys can decide these and is not compared.
        classes=[source.classes(task) for task in source.tasks],
        stands_for=list(source.stands_for.items()) or None,
        absent=list(source.absent) or None,
    )


def flattened(settings: Any, name: str = "") -> dict[str, str]:
    """By dotted name, as text. A checkpoint keeps them, so that another run can't resume it."""
    if isinstance(settings, dict):
        children = list(settings.items())
    elif isinstance(settings, list | tuple) and any(isinstance(item, dict) for item in settings):
        children = list(enumerate(settings))
    else:
        text = repr(settings).replace("(", "[").replace(")", "]")
        return {} if settings is None else {name[1:]: text}
    return {k: v for key, item in children for k, v in flattened(item, f"{name}.{key}").items()}


def changed_settings(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """Between two `flattened` ones: a sentence for each setting that a resumed run minds."""
    return {
        key: f"{key} was {old.get(key)} and is {new.get(key)}"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
        and key != "model.rpn_head.anchor_generator.strides"  # which have to be the backbone's
        and key.partition(".")[0] in {*JOINT_KEYS, "source_order"}  # format 1 has variables too
        and _FREE_ON_RESUME.isdisjoint(key.split(".")[2 * key.startswith("sources.") :])
    }


def note_replaced_settings(written: dict, resolved: dict) -> None:
    """A base config's `multi_class`, or its only task's `single_task`, wins over a user's value."""
    old, new = flattened(written), flattened(resolved)
    for place in ("multi_class", *(f"single_task.{task}" for task in head_tasks(resolved))):
        for key, value in new.items():
            if old.get(key, value) != value == old.get(f"{place}.{key}"):
                message = f"{key} is {value}, not {old[key]}: with this data, {place}.{key} counts."
                tell(message)

"""Derives the settings of one task's network from those of the joined one."""

import copy

from mmxconn.compat.config_trees import merged
from mmxconn.config.completion import read_options
from mmxconn.config.sources import read_sources
from mmxconn.models.constructors import class_of, parameters_of
from mmxconn.models.detectors.multi_task import TASK_PARTS

_WIRING = (
    *("connect", "connected_stages", "connection", "connect_into", "dense"),
    *("shared_blocks", "shared_stages", "shared_from"),
)


def has_streams(model: dict) -> bool:
    """Otherwise its backbone is one trunk."""
    return set(TASK_PARTS) <= set(parameters_of(class_of(model["backbone"], "model.backbone")))


def single_task_settings(settings: dict, task: str, origin: str) -> dict:
    """The joint settings without the other task, under the changes in `single_task[task]`."""
    changes = dict((settings.get("single_task") or {}).get(task) or {})
    changes.pop("checkpoint", None)
    single: dict = {**copy.deepcopy(settings), "single_task": None}
    model, optimiser = single["model"], single.get("optim_wrapper") or {}
    (other,) = set(TASK_PARTS) - {task}
    for key in [*TASK_PARTS[other], "seg_weight", *["train_cfg", "test_cfg"] * (other == "det")]:
        model.pop(key, None)
    if has_streams(model):
        model["backbone"] = {k: v for k, v in model["backbone"].items() if k not in _WIRING}
        model["backbone"][other] = None
    rates = (optimiser.get("paramwise_cfg") or {}).get("custom_keys", {})
    for key in list(rates):
        if key.partition(".")[0] in (*TASK_PARTS[other], "connections"):
            del rates[key]
    if optimiser.get("paramwise_cfg") == dict(custom_keys={}):
        del optimiser["paramwise_cfg"]  # so that it is the same step as one without
    loop = single.get("train_cfg") or {}
    loop.pop("tasks", None)
    sources = read_sources(single, origin)
    if (
        sum("train" in source.splits and task in source.tasks for source in sources) == 1
        and read_options(single, origin) is None
    ):
        loop.pop("interval", None)
    return merged(single, changes)

"""The settings of a validation or test loop."""

import logging
from collections.abc import Mapping

from mmengine.logging import print_log

from mmxconn.config.plan import Network
from mmxconn.config.sources import AUTO, Source
from mmxconn.datasets.scales import SourceScale, only_scale, scale_for, typical_sizes
from mmxconn.errors import InputError

_HEADLINE_SCORE = {"det": "miss_rate", "seg": "mIoU"}


def scored_sources(network: Network, split: str) -> list[Source]:
    return [source for source in network.sources_of(split) if _metrics(network, source)]


def _metrics(network: Network, source: Source) -> dict[str, list[dict]]:
    return {task: each for task, each in source.metrics_by_task.items() if task in network.tasks}


def loop_settings(network: Network, split: str) -> dict[str, dict]:
    """The runner's `SPLIT_dataloader`, `SPLIT_evaluator` and `SPLIT_cfg`; or nothing to score."""
    loaders, metrics, meanings = {}, {}, {}
    for source in scored_sources(network, split):
        metrics[source.name] = _metrics(network, source)
        if split == "val" and "det" in source.tasks and "det" in network.tasks:
            metrics[source.name].setdefault("det", [])  # the thresholds need its boxes
        meanings[source.name] = network.meanings(source)
        loaders[source.name] = dict(
            dataset=network.dataset(
                source, split, [rescale(network, source, metrics[source.name])]
            ),
            batch_size=source.test_batch_size,
            num_workers=network.num_workers,
        )
    loop = "mmxconn.MultiTaskValLoop" if split == "val" else "mmxconn.MultiTaskTestLoop"
    parts: dict = dict(
        dataloader=loaders, evaluator=metrics, cfg=dict(type=loop, meanings=meanings)
    )
    return {f"{split}_{name}": part for name, part in parts.items()} if loaders else {}


def rescale(network: Network, source: Source, tasks: Mapping | list[str]) -> dict:
    return dict(type="mmxconn.Rescale", scales={t: _scales(network, source, t) for t in tasks})


def _scales(network: Network, source: Source, task: str) -> list[SourceScale]:
    """Those of a prediction, unless the config has a scale that the source didn't train at."""
    choices = network.image_scales.get(task, [])
    is_as_trained = source.scale in (AUTO, network.source_scales.get(source.name))
    own = 1 if source.scale == AUTO else source.scale
    return choices if choices and is_as_trained else only_scale(own)


def note_other_scales(network: Network) -> None:
    """Says where a test's scores need `--scale` in use, or might be better with it."""
    for source in scored_sources(network, "test"):
        own = network.source_scales.get(source.name) if source.scale == AUTO else source.scale
        for task in _metrics(network, source).keys() & network.image_scales.keys():
            used = _scales_of_test_images(source, _scales(network, source, task))
            if used != _scales_of_test_images(source, network.image_scales[task]):
                message = f"is tested at the config's scale. To predict alike, pass --scale {own}."
            elif own is not None and own not in used:
                message = f"trained at scale {own}, but is tested as it is predicted, at {used}."
            else:
                continue
            print_log(f"{source.name} ({task}) {message}", "current", logging.WARNING)


def _scales_of_test_images(source: Source, choices: list[SourceScale]) -> list[float]:
    if len(choices) == 1:  # no image needs opening
        return [choices[0]["scale"]]
    sizes = typical_sizes(source.frames("test").image_sizes())
    return sorted({scale_for(choices, *size) for size in sizes})


def best_scores(network: Network) -> dict[str, list[str]]:
    """For each task, the validation scores whose mean chooses its best checkpoint."""
    given = network.runner["default_hooks"]["checkpoint"].get("best") or {}
    best = {}
    for task in network.tasks:
        sources = [s for s in scored_sources(network, "val") if task in _metrics(network, s)]
        score = "mAP" if task == "det" and not _has_miss_rate(sources) else _HEADLINE_SCORE[task]
        names = given.get(task) or [f"{source.name}/{score}" for source in sources]
        if names:
            best[task] = [names] if isinstance(names, str) else list(names)
    return best


def _has_miss_rate(sources: list[Source]) -> bool:
    """Unless all that they are scored by is mmdet's, which has none."""
    types = [each["type"] for source in sources for each in source.metrics_by_task["det"]]
    return not all(str(each).startswith("mmdet.") for each in types)


def check_best_scores(network: Network, origin: str) -> None:
    given = network.runner["default_hooks"]["checkpoint"].get("best") or {}
    if not isinstance(given, dict) or not set(given) <= set(_HEADLINE_SCORE):
        raise InputError(
            f"{origin}: default_hooks.checkpoint.best is {given!r}; expected a score for det, "
            "seg or both, as in dict(seg='SOURCE/mIoU')"
        )

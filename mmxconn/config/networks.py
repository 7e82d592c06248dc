"""Makes a `Network` of the settings of one step."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from mmxconn.config import measuring
from mmxconn.config.classes import palettes_of
from mmxconn.config.completion import Completion
from mmxconn.config.decisive import decisive_settings
from mmxconn.config.heads import class_sources, model_classes
from mmxconn.config.keys import RUNNER_KEYS, check_nested_keys
from mmxconn.config.one_task import has_streams
from mmxconn.config.plan import JOINED, Measured, Network
from mmxconn.config.sources import AUTO, Source, read_sources
from mmxconn.datasets.formats.images import FULL_RANGE
from mmxconn.datasets.frame_cache import DEFAULT_GB
from mmxconn.datasets.sampling.turns import DEFAULT_INTERVAL
from mmxconn.datasets.scales import only_scale
from mmxconn.engine.checkpoints import local_checkpoint
from mmxconn.errors import InputError


def training_network(
    name: str,
    settings: dict,
    measured: Measured,
    completion: Completion | None,
    kept_frames: dict[str, list[int]],
    origin: str,
) -> Network:
    network = bare_network(name, settings, model_classes(settings, origin), origin)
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
    _check_mixing(network, origin)
    trained = network.sources_of("train")
    by_task = {task: [s for s in trained if task in s.tasks] for task in network.tasks}
    if (loss := measuring.pixel_loss(network.model)).get("class_weight") == "balanced":
        if "class_weights" not in measured and by_task["seg"]:
            weights = measuring.measure_class_weights(by_task["seg"], network.classes["seg"])
            measured["class_weights"] = weights
        loss["class_weight"] = measured.get("class_weights")
    for task, sources in by_task.items():  # after the true ones, which win a tie of sizes
        sources += [s for s in trained if task in network.tasks_of(s) and task not in s.tasks]
    if not has_streams(network.model):  # one pass serves both tasks, at one scale
        by_task = dict.fromkeys(by_task, sorted(trained, key=lambda source: not source.tasks))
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
        kept_frames={s.name: kept_frames[s.name] for s in trained if s.name in kept_frames},
        settings=decisive_settings(settings, trained),
    )


def _check_mixing(network: Network, origin: str) -> None:
    interval = network.loop.get("interval", DEFAULT_INTERVAL)
    if network.loop.get("mixed") and interval is not None and len(network.tuned_sources) > 1:
        raise InputError(
            f"{origin}: train_cfg has mixed=True, which puts all sources into each batch, and "
            f"interval={interval}, which has them take turns. Set interval=None, and a source's "
            "`weight` or `batch_size` for its share; or set mixed=False."
        )


def _stated_scale(network: Network, task: str) -> float:
    """For a task that no source trains."""
    return next((s.scale for s in network.sources if task in s.tasks and s.scale != AUTO), 1)


def _completed(network: Network, completion: Completion, sources: Sequence[Source]) -> Network:
    made = {}
    for name, gaps in completion.gaps.items():
        if own := gaps.made(network.tasks, with_teachers=network.name == JOINED):
            made[name] = own
    network = replace(network, made=made)
    return replace(network, sources=[source for source in sources if network.tasks_of(source)])


def bare_network(name: str, settings: dict, classes: dict, origin: str) -> Network:
    """Without what only training or only a checkpoint can say: its scales and `settings`."""
    check_nested_keys(settings, origin)
    settings = copy.deepcopy(settings)
    runner = {key: value for key, value in settings.items() if key in RUNNER_KEYS}
    # The training loop derives each rank's numbers from the one seed.
    runner["randomness"] = dict(runner.get("randomness") or dict(seed=None))
    runner["randomness"].pop("diff_rank_seed", None)
    by_task = class_sources(settings, origin)
    low, high = settings.get("pixel_range") or FULL_RANGE
    if not low < high:
        raise InputError(f"{origin}: pixel_range is {(low, high)}; expected the lower value first")
    workers, cache_gb = settings.get("num_workers", 0), settings.get("frame_cache_gb", DEFAULT_GB)
    if workers != AUTO and not (isinstance(workers, int) and workers >= 0):
        raise InputError(f"{origin}: num_workers is {workers!r}; expected 0 or more, or 'auto'")
    if not (isinstance(cache_gb, int | float) and cache_gb >= 0):
        raise InputError(f"{origin}: frame_cache_gb is {cache_gb!r}; expected 0 or more")
    return Network(
        name=name,
        model={**settings["model"], "classes": classes},
        classes=classes,
        palettes=palettes_of(by_task, classes),
        sources=[s for s in read_sources(settings, origin) if set(s.tasks) & set(classes)],
        source_names=list(settings["sources"]),
        source_scales={},
        image_scales={},
        pixel_range=(low, high),
        loop=settings.get("train_cfg", {}),
        num_workers=workers,
        frame_cache_gb=cache_gb,
        load_from=local_checkpoint(settings["load_from"]) if settings.get("load_from") else None,
        runner=runner,
        settings={},
    )

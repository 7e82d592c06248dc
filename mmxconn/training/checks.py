"""Checks of one network and its data, made before anything trains."""

import inspect

from mmengine.optim import build_optim_wrapper

from mmxconn.config.keys import naming_mistakes
from mmxconn.config.plan import JOINED, Network
from mmxconn.config.sources import Source
from mmxconn.datasets.folder.label_faults import label_faults
from mmxconn.datasets.sampling.turns import DEFAULT_INTERVAL, Turns, counts_by_source
from mmxconn.errors import InputError
from mmxconn.models import MultiTaskDetector
from mmxconn.models.detectors.multi_task import TASK_PARTS
from mmxconn.models.detectors.trial import check_heads
from mmxconn.registry import HOOKS, LOOPS, MODELS, build_in_own_scope
from mmxconn.training.evaluating import check_best_scores

_TRIAL_SIZE = (160, 160)  # more than one cell at any usual stride, and quick
# A config may give these a rate whether or not the data brings them in.
_OPTIONAL_PARTS = {"connections", "learned_chain_scale", *TASK_PARTS["det"], *TASK_PARTS["seg"]}


def check_data(network: Network, origin: str) -> None:
    datasets = {}
    for source in network.sources:
        network.meanings(source)
        if "train" in source.splits:
            _check_focus(source, origin)
            with naming_mistakes(origin, f"sources.{source.name}"):
                datasets[source.name] = source.frames(**network.training_dataset(source))
                source.metrics_by_task  # noqa: B018 (builds each of them)
    trained = list(datasets.values())
    if faults := [fault for dataset in trained for fault in label_faults(dataset, trained)]:
        raise InputError("\n".join(faults))
    interval = network.loop.get("interval", DEFAULT_INTERVAL)
    known = {"default", "det", "seg", *network.source_names}
    if isinstance(interval, dict) and not known.issuperset(interval):
        raise InputError(f"train_cfg.interval has {list(interval)}; it takes {sorted(known)}")
    Turns(datasets, interval)
    counts_by_source("batch_size", {s.name: s.batch_size for s in network.sources}, datasets)
    check_best_scores(network, origin)


def _check_focus(source: Source, origin: str) -> None:
    patches = source.patches or {}
    names = list(source.classes("seg")) if "seg" in source.tasks else []
    if patches.get("focus") and not set(patches.get("focus_classes") or ()) <= set(names):
        raise InputError(
            f"{origin}: sources.{source.name}.patches.focus_classes is "
            f"{patches['focus_classes']!r}; expected a list of its mask classes, {names}"
        )


def checked_model(network: Network, origin: str) -> MultiTaskDetector:
    """The network's model, untrained, once all that would train it has been built."""
    name = "the config" if network.name not in TASK_PARTS else f"single_task.{network.name}"
    with naming_mistakes(origin, f"the model of {name}"):
        model = build_in_own_scope(MODELS, network.model)
    optimiser = network.runner.get("optim_wrapper") or {}
    with naming_mistakes(origin, f"the optim_wrapper of {name}"):
        build_optim_wrapper(model, {**optimiser, "paramwise_cfg": None})
    weights = [weight for weight, _ in model.named_parameters()]
    for key in (optimiser.get("paramwise_cfg") or {}).get("custom_keys") or ():
        is_used = key in _OPTIONAL_PARTS or any(key in weight for weight in weights)
        if network.name == JOINED and not is_used:
            raise InputError(f"{origin}: custom_keys has {key!r}, which is in no weight's name")
    with naming_mistakes(origin, f"the train_cfg of {name}"):
        loop = dict(network.loop)
        inspect.signature(LOOPS.get(loop.pop("type"))).bind(None, None, **loop)
    with naming_mistakes(origin, f"the checkpoint hook of {name}"):
        HOOKS.build(network.runner["default_hooks"]["checkpoint"])
    try:
        check_heads(model, _patches_in_a_batch(network), _TRIAL_SIZE)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error
    return model


def _patches_in_a_batch(network: Network) -> dict[str, int]:
    """The fewest, by task."""
    fewest: dict[str, int] = {}
    for source in network.tuned_sources:
        count = source.batch_size * (source.patches or {}).get("count", 1)
        for task in set(network.tasks_of(source)) & set(network.tuned_tasks):
            fewest[task] = min(count, fewest.get(task, count))
    return fewest

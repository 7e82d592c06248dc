"""Builds the runner that tests a checkpoint or an exported file, and saves its scores."""

import copy
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.logging import print_log

from mmxconn.atomic import atomic_write
from mmxconn.config.plan import Launch, Network
from mmxconn.config.resolving import plan_export_testing, plan_testing
from mmxconn.config.sources import Source, read_sources
from mmxconn.datasets.folder.label_faults import label_faults
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.cascade import setup as cascade
from mmxconn.engine.checkpoints import local_checkpoint, read_meta
from mmxconn.errors import InputError
from mmxconn.evaluation.thresholds import DEFAULT_THRESHOLD
from mmxconn.models.pretrained import without_pretrained
from mmxconn.report.hook import ReportHook
from mmxconn.training.evaluating import loop_settings, note_other_scales, scored_sources
from mmxconn.training.exported import ExportedModel, ExportedRunner, is_exported, with_whole_images
from mmxconn.training.runners import runner_config

_ON_PURPOSE = "To score training images on purpose, pass --include-trained."


def testing_runner(
    launch: Launch, checkpoint: str | Path, *, include_trained: bool = False
) -> MultiTaskRunner:
    if is_exported(checkpoint):
        return _exported_runner(launch, Path(checkpoint), include_trained)
    meta = read_meta(local_checkpoint(checkpoint))
    network = _with_splits_as_trained(plan_testing(launch, meta, checkpoint), meta)
    note_other_scales(network)
    cfg = _config(launch, network, meta, checkpoint, include_trained)
    cfg.update(dict(model=copy.deepcopy(network.model), load_from=str(checkpoint)))
    without_pretrained(cfg.model)
    if cascade.has_cascade(cfg):
        cascade.prepare_testing(cfg)
    runner = MultiTaskRunner.from_cfg(cfg)
    runner.checkpoint_meta = meta
    return runner


def _exported_runner(launch: Launch, path: Path, include_trained: bool) -> MultiTaskRunner:
    model = ExportedModel(path, launch.device)
    meta = model.runtime.info.to_meta()
    network = _with_splits_as_trained(plan_export_testing(launch, meta), meta)
    network = with_whole_images(network, model.runtime.info, path)
    cfg = _config(launch, network, meta, path, include_trained)
    cfg.update(dict(model={}, load_from=None))
    runner = ExportedRunner.from_cfg(cfg)
    runner.model, runner.checkpoint_meta = model, meta
    return runner


def _with_splits_as_trained(network: Network, meta: dict) -> Network:
    """Also on a machine that has a source's test folder, but not its training folder."""

    def as_trained(source: Source) -> Source:
        if "train" in source.splits and "trained_on" in meta:
            frames = source.frames("test", lazy_init=True)
            if frames.was_trained_elsewhere(np.asarray(meta["trained_on"])):
                return replace(source, dataset={**source.dataset, "trained_elsewhere": True})
        return source

    return replace(network, sources=list(map(as_trained, scored_sources(network, "test"))))


def _config(
    launch: Launch, network: Network, meta: dict, checkpoint: str | Path, include_trained: bool
) -> Config:
    """The runner's, but for the model."""
    if not (loop := loop_settings(network, "test")):
        raise InputError(f"{launch.origin}: no source has both a test split and `metrics`")
    for lack in _lacks(launch, network, meta):
        print_log(f"{checkpoint} {lack}", "current", logging.WARNING)
    for source in scored_sources(network, "test"):
        if faults := label_faults(source.frames("test")):
            raise InputError("\n".join(faults))
        if rows := not include_trained and _unseen_rows(source, meta, checkpoint):
            loop["test_dataloader"][source.name]["dataset"]["indices"] = rows
    cfg = runner_config(launch, {**network.runner, **loop}, launch.work_dir)
    cfg.update(dict(optim_wrapper=None, param_scheduler=None))
    cfg.default_hooks.pop("curves", None)
    return cfg


def _lacks(launch: Launch, network: Network, meta: dict) -> Iterator[str]:
    """What the test would have used, and the model doesn't have."""
    tested = [s for s in read_sources(launch.config, launch.origin) if "test" in s.splits]
    for task, labels in dict(det="boxes", seg="masks").items():
        names = [source.name for source in tested if task in source.metrics_by_task]
        if names and task not in network.tasks:
            yield f"gives no {labels}, so those of {', '.join(names)} are not scored."
        elif names and task == "det" and not meta.get("thresholds"):
            yield (
                f"has no thresholds, so precision and recall are at {DEFAULT_THRESHOLD}. "
                "Training chooses them once it finds boxes in held-out images."
            )


def _unseen_rows(source: Source, meta: dict, checkpoint: str | Path) -> list[int] | None:
    """The test images that the checkpoint has not trained on, or None if that is all of them."""
    frames = source.frames("test")
    # Under another name, a source of format 1 may still be the one that it trained on.
    is_unrecorded = source.name in meta.get("unrecorded", ()) or (
        "unrecorded" in meta and "trained_on" not in meta
    )
    if is_unrecorded and not frames.has_named_test_set:
        raise InputError(
            f"{checkpoint}: comes from a release that split folders by another rule and kept no "
            f"record of its training images, so the test set of {source.name} may hold them. "
            f"Name one, as in sources.{source.name}.dataset.test=dict(only='test.txt'). "
            f"{_ON_PURPOSE}"
        )
    is_seen = np.isin(frames.image_digests(), np.asarray(meta.get("trained_on", [])))
    if not is_seen.any():
        return None
    first = frames.get_data_info(int(is_seen.argmax()))["img_path"]
    message = (
        f"{checkpoint} has trained on {is_seen.sum()} of the {len(frames)} test images of "
        f"{source.name}, such as {first}"
    )
    if is_seen.all():
        raise InputError(f"{message}, which leaves none to score. {_ON_PURPOSE}")
    print_log(f"{message}. They are left out. {_ON_PURPOSE}", "current", logging.WARNING)
    return np.flatnonzero(~is_seen).tolist()


def run_test(runner: MultiTaskRunner, hooks: Sequence[Hook] = ()) -> dict[str, float]:
    """Return the scores, and save `scores.json` and `report.html` in the work dir."""
    report = ReportHook()
    for hook in (report, *hooks):
        runner.register_hook(hook)
    scores = runner.test()
    if is_main_process():
        # JSON has no NaN, which upstream's metrics give a class without examples.
        text = json.dumps(scores, default=lambda array: array.tolist())
        plain = json.loads(text, parse_constant=lambda name: None)
        with atomic_write(Path(runner.work_dir, "scores.json")) as file:
            file.write(f"{json.dumps(plain, indent=2)}\n".encode())
        report.write(runner, scores)
    return scores

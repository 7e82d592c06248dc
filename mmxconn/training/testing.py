"""Builds the runner that tests a checkpoint, and saves its scores."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.logging import print_log

from mmxconn.config.plan import Launch
from mmxconn.config.resolving import plan_testing
from mmxconn.config.sources import Source
from mmxconn.datasets.folder.label_faults import label_faults
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.cascade import setup as cascade
from mmxconn.engine.checkpoints import local_checkpoint, read_meta
from mmxconn.errors import InputError
from mmxconn.models.pretrained import without_pretrained
from mmxconn.training.evaluating import loop_settings, note_other_scales, scored_sources
from mmxconn.training.runners import runner_config

_ON_PURPOSE = "To score training images on purpose, pass --include-trained."


def testing_runner(
    launch: Launch, checkpoint: str | Path, *, include_trained: bool = False
) -> MultiTaskRunner:
    meta = read_meta(local_checkpoint(checkpoint))
    network = plan_testing(launch, meta, checkpoint)
    if not (loop := loop_settings(network, "test")):
        raise InputError(f"{launch.origin}: no source has both a test split and `metrics`")
    note_other_scales(network)
    for source in scored_sources(network, "test"):
        if faults := label_faults(source.frames("test")):
            raise InputError("\n".join(faults))
        if rows := not include_trained and _unseen_rows(source, meta, checkpoint):
            loop["test_dataloader"][source.name]["dataset"]["indices"] = rows
    settings = {**network.runner, **loop, "model": network.model, "load_from": str(checkpoint)}
    cfg = runner_config(launch, settings, launch.work_dir)
    cfg.update(dict(optim_wrapper=None, param_scheduler=None))
    cfg.default_hooks.pop("curves", None)
    without_pretrained(cfg.model)
    if cascade.has_cascade(cfg):
        cascade.prepare_testing(cfg)
    return MultiTaskRunner.from_cfg(cfg)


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
    """Return the scores, and save them as `scores.json` in the work dir."""
    for hook in hooks:
        runner.register_hook(hook)
    scores = runner.test()
    if is_main_process():
        text = json.dumps(scores, indent=2, default=lambda array: array.tolist())
        Path(runner.work_dir, "scores.json").write_text(text + "\n", encoding="utf-8")
    return scores

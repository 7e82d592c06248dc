"""Gathers what a test's page needs while the test runs."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import torch
from mmdet.models import RPN
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook

from mmxconn.engine import MultiTaskTestLoop
from mmxconn.engine.checkpoints import local_checkpoint
from mmxconn.engine.distributed import unwrap
from mmxconn.evaluation.metrics import MissRate
from mmxconn.models.precision import described_device
from mmxconn.report.parts import PAGE
from mmxconn.report.scores_page import write_scores_page
from mmxconn.report.source_watch import SourceWatch
from mmxconn.report.tested import TestedModel, TestedSource

_STOCK_SOURCE = "Test set"


class ReportHook(Hook):
    """After the test, `write` on the main rank."""

    def before_run(self, runner: Any) -> None:
        # Now, since the test folds some layers into others.
        self._parameters = sum(weight.numel() for weight in runner.model.parameters())

    def before_test_epoch(self, runner: Any) -> None:
        loop, meta = runner.test_loop, runner.checkpoint_meta
        has_sources = isinstance(loop, MultiTaskTestLoop)
        loaders = loop.dataloader if has_sources else {_STOCK_SOURCE: loop.dataloader}
        is_classless = isinstance(unwrap(runner.model), RPN)
        self._sources = {
            name: SourceWatch(
                loader.dataset.dataset if has_sources else loader.dataset,
                loader.sampler,
                meta.get("thresholds", {}),
                is_classless=is_classless,
            )
            for name, loader in loaders.items()
        }
        self._seconds = 0.0
        runner.model.test_step = partial(self._timed, runner.model.test_step)

    def _timed(self, test_step: Callable[[Any], list], batch: Any) -> list:
        start = time.perf_counter()
        outputs = test_step(batch)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self._seconds += time.perf_counter() - start
        return outputs

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: list) -> None:
        source = self._sources[getattr(runner.test_loop, "source", _STOCK_SOURCE)]
        source.add(outputs, self._seconds)
        self._seconds = 0.0

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        del runner.model.test_step
        for source in self._sources.values():
            source.gather()

    def write(self, runner: Any, scores: dict[str, float]) -> None:
        loop, meta = runner.test_loop, runner.checkpoint_meta
        sources = []
        for name, source in self._sources.items():
            evaluator = loop.evaluators[name] if hasattr(loop, "evaluators") else loop.evaluator
            by_class = getattr(loop, "by_class", {}).get(name, {}).get("det", {})
            rates = (m.subset_results for m in evaluator.metrics if isinstance(m, MissRate))
            sources.append(
                TestedSource(
                    name=name,
                    classes={task: source.classes(task) for task in source.tallies},
                    palette=source.palette() if "seg" in source.tallies else (),
                    image=source.image,
                    boxes=source.tallies.get("det"),
                    pixels=source.tallies.get("seg"),
                    images=len(source.dataset),
                    milliseconds=1000 * float(np.median(source.seconds or [0])),
                    scores=_scores_of(evaluator.metrics, scores),
                    box_scores=by_class,
                    miss_rates=next((each[0] for each in rates if each), None),
                    examples=meta.get("history", {}).get("examples", {}),
                    rare_classes=meta.get("rare_classes", ()),
                )
            )
        file, network = runner.cfg.get("load_from"), unwrap(runner.model)
        device = next(network.parameters()).device if file else network.device
        model = TestedModel(
            path=local_checkpoint(file) if file else network.path,
            parameters=self._parameters or meta.get("parameters"),
            device=described_device(device, getattr(network, "precision", None)),
            has_thresholds=bool(meta.get("thresholds")),
            history=meta.get("history", {}),
        )
        name = Path(runner.cfg.filename).stem if runner.cfg.filename else model.path.name
        write_scores_page(Path(runner.work_dir, PAGE), name, model, sources)


def _scores_of(metrics: Sequence[BaseMetric], scores: dict[str, float]) -> dict[str, float]:
    """Those of these metrics. The most common prefix, which is mostly the source, is left out."""
    prefixes = [f"{metric.prefix}/" if metric.prefix else "" for metric in metrics]
    own = (key for key in scores if key.startswith(tuple(prefixes)))
    return {key.removeprefix(mode(prefixes)): scores[key] for key in own}

"""Save each MissRate's figure and record after a test."""

import json
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from mmxconn.atomic import atomic_write
from mmxconn.evaluation.metrics import MissRate
from mmxconn.names import unused_stem
from mmxconn.registry import HOOKS
from mmxconn.visualization.miss_rate_plot import save_miss_rate_plot


@HOOKS.register_module()
class MissRateReportHook(Hook):
    """Write `miss_rate.png` and `miss_rate.json`, led by the metric's prefix, to the work dir."""

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if not is_main_process():
            return
        detector = Path(runner.cfg.filename).stem if runner.cfg.filename else "model"
        used_stems: set[str] = set()
        for metric in runner.test_loop.evaluator.metrics:
            if not isinstance(metric, MissRate) or not metric.subset_results:
                continue
            name = f"{metric.prefix}_miss_rate" if metric.prefix else "miss_rate"
            stem = unused_stem(name, used_stems)
            figure_path = Path(runner.work_dir) / f"{stem}.png"
            save_miss_rate_plot({detector: metric.subset_results}, figure_path)
            with atomic_write(figure_path.with_suffix(".json")) as file:
                file.write(json.dumps({detector: metric.records}, indent=2).encode())
            runner.logger.info(f"Saved the miss rate figure and record: {figure_path}, .json")

"""Keeps `training.png` in the work dir up to date."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmxconn.registry import HOOKS
from mmxconn.visualization.training_curves import save_training_curves

_SECONDS_BETWEEN_PLOTS = 60


@HOOKS.register_module()
class TrainingCurvesHook(Hook):
    """Plots the run's scalar logs at its end, and after validations a minute or more apart.

    Args:
        steps: The work dirs of the run's steps, up to this one. By default the runner's alone.
        folder: Where the picture goes. By default the runner's work dir.
    """

    priority = "LOWEST"

    def __init__(self, steps: Mapping[str, str] | None = None, folder: str | None = None) -> None:
        self.steps, self.folder = steps, folder

    def before_train(self, runner: Runner) -> None:
        self._plotted_at = time.monotonic()

    def after_val(self, runner: Runner) -> None:
        if time.monotonic() - self._plotted_at > _SECONDS_BETWEEN_PLOTS:
            self.after_train(runner)

    @master_only
    def after_train(self, runner: Runner) -> None:
        steps = self.steps or {"": runner.work_dir}
        try:
            histories = {name: _history(Path(folder)) for name, folder in steps.items()}
            save_training_curves(histories, Path(self.folder or runner.work_dir, "training.png"))
        except OSError as error:
            runner.logger.warning(f"Could not save training.png: {error}")
        self._plotted_at = time.monotonic()


def _history(work_dir: Path) -> list[dict]:
    """Each start has a log of its own, which replaces the earlier ones from its first step on."""
    history: list[dict] = []
    for log in sorted(
        work_dir.glob("[0-9]*/vis_data/scalars.json"), key=lambda p: p.stat().st_mtime
    ):
        lines = []
        for text in log.read_text(encoding="utf-8").splitlines():
            with suppress(ValueError):  # a kill can cut the last line short
                lines.append(json.loads(text))
        if any("lr" in line for line in lines):  # a test's log has scores alone
            history = [line for line in history if line["step"] < lines[0]["step"]] + lines
    return history

"""Shows a runner's progress: a live bar on a terminal, and short lines in a pipe."""

import time
from typing import Any

from mmengine.hooks import Hook, LoggerHook
from mmengine.runner import Runner

from mmxconn.console.layout import listed
from mmxconn.console.lines import on_terminal
from mmxconn.console.log import tell
from mmxconn.console.progress import Bar, clock
from mmxconn.console.scores import headlines

_SECONDS_BETWEEN_LOSSES = 0.5


class ConsoleHook(Hook):
    """It runs before `LoggerHook`, so the losses that it prints are those of the log's line.

    Attributes:
        scores: Those of the latest validation.
        tells_test_scores: False where whole tables follow.
    """

    priority = "NORMAL"

    def __init__(self) -> None:
        self.scores: dict[str, Any] = {}
        self.tells_test_scores = True
        self._losses: dict[str, float] = {}
        self._losses_due = 0.0

    def before_train(self, runner: Runner) -> None:
        self._logger = next((each for each in runner.hooks if isinstance(each, LoggerHook)), None)
        self._interval = self._logger.interval if self._logger else runner.max_iters
        self._began = time.monotonic()
        self._training = Bar("", runner.max_iters, "", done=runner.iter, lines=False).open()

    def after_train_iter(self, runner: Runner, batch_idx: int, **unused: Any) -> None:
        is_last = self.is_last_train_iter(runner)
        # Counted through the epochs, which may each be shorter than the interval.
        is_logged = is_last or self.every_n_train_iters(runner, self._interval)
        if is_logged or time.monotonic() > self._losses_due:
            self._training.note = self._recent_losses(runner)
        self._training.advance()
        if is_last:
            self._log_every(1)  # LoggerHook skips the end of a run that its interval doesn't divide
            took = clock(time.monotonic() - self._began)
            done = f"{runner.max_iters}/{runner.max_iters}"
            tell(f"  {self._training.named(done)}  in {took}  {self._training.note}")
        elif is_logged and not on_terminal():
            tell(f"  {self._training.named(self._training.status())}")

    def after_train_epoch(self, runner: Runner) -> None:
        self._log_every(self._interval)

    def after_train(self, runner: Runner) -> None:
        self._training.close()

    def before_val_epoch(self, runner: Runner) -> None:
        if hasattr(self, "_training"):
            self._log_every(self._interval)
        self._scoring = Bar("validating", len(runner.val_dataloader), "batches").open()

    def before_test_epoch(self, runner: Runner) -> None:
        self._scoring = Bar("testing", len(runner.test_dataloader), "batches").open()

    def after_val_iter(self, runner: Runner, batch_idx: int, **unused: Any) -> None:
        self._scoring.advance()

    def after_test_iter(self, runner: Runner, batch_idx: int, **unused: Any) -> None:
        self._scoring.advance()

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any]) -> None:
        self._scoring.close()
        self.scores = metrics
        when = f" at {runner.iter}" if hasattr(self, "_training") else ""
        self._tell_scores(f"validation{when}", metrics, runner.val_loop)

    def after_test_epoch(self, runner: Runner, metrics: dict[str, Any]) -> None:
        self._scoring.close()
        if self.tells_test_scores:
            self._tell_scores("test", metrics, runner.test_loop)

    def _log_every(self, interval: int) -> None:
        if self._logger:
            self._logger.interval = interval

    def _recent_losses(self, runner: Runner) -> str:
        """Each task's total. An idle task keeps its last."""
        self._losses_due = time.monotonic() + _SECONDS_BETWEEN_LOSSES
        for key, history in runner.message_hub.log_scalars.items():
            if key.startswith("train/") and key.endswith("/loss"):
                self._losses[key.removeprefix("train/")] = history.mean(self._interval)
        return "  ".join(f"{name} {value:.3f}" for name, value in sorted(self._losses.items()))

    def _tell_scores(self, what: str, scores: dict[str, Any], loop: Any) -> None:
        lines = headlines(scores, getattr(loop, "evaluators", ()))
        if lines:
            tell(listed({f"{what}, {source}": line for source, line in lines.items()}, "  "))

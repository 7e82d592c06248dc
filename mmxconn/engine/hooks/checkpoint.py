"""When `MultiTaskLoop` saves, and what it keeps."""

import math
from pathlib import Path
from statistics import fmean
from typing import Any

from mmengine.dist import barrier, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmxconn.console.log import tell
from mmxconn.engine.work_dir import FINAL, periodic_checkpoints
from mmxconn.errors import InputError
from mmxconn.registry import HOOKS

_LOWER_IS_BETTER = ("miss_rate", "/loss", "_loss")  # how such scores' names end


@HOOKS.register_module()
class MultiTaskCheckpointHook(Hook):
    """Writes `iter_N.pth` to resume from, `best_TASK.pth`, and `final.pth` at the end.

    On SIGTERM or Ctrl-C it writes an `iter_N.pth` and ends the process. It also writes one when an
    unreadable image stops the run.

    Args:
        interval: Iterations between the checkpoints to resume from.
        max_keep_ckpts: How many of those to keep; all, if not positive.
        best: For each task, the validation scores whose mean chooses its best checkpoint.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        *,
        interval: int = 1000,
        max_keep_ckpts: int = 2,
        best: dict[str, list[str]] | None = None,
    ) -> None:
        self.interval, self.max_keep_ckpts, self.best = interval, max_keep_ckpts, best or {}
        self._best_scores: dict[str, float] = {}
        self._due = False

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner._resume:
            self._best_scores = {
                task: score
                for task, score in checkpoint["meta"].get("best_scores", {}).items()
                if Path(runner.work_dir, f"best_{task}.pth").exists()
            }
            runner.train_loop.owes_validation = checkpoint["meta"].get("owes_validation", False)

    def after_train_iter(self, runner: Runner, batch_idx: int, **unused: Any) -> None:
        done = runner.iter + 1
        self._due |= self.every_n_train_iters(runner, self.interval) or done == runner.max_iters
        self._stop_if_asked(runner, done)
        # Saving after the validation spares a resumed run from repeating it.
        if not runner.train_loop.owes_validation:
            self._save_if_due(runner, done)

    def after_val_iter(self, runner: Runner, batch_idx: int, **unused: Any) -> None:
        self._stop_if_asked(runner, runner.iter)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        runner.train_loop.owes_validation = False
        for task, wanted in self.best.items():
            keys = [key for key in wanted if key in metrics]
            if not keys:
                runner.logger.warning(f"No best_{task}.pth: {wanted} are not among {list(metrics)}")
                continue
            score = fmean(float(metrics[key]) for key in keys)
            sign = -1 if keys[0].endswith(_LOWER_IS_BETTER) else 1
            # A tie goes to the later weights, which have trained longer.
            if sign * score >= sign * self._best_scores.get(task, -sign * math.inf):
                self._best_scores[task] = score
                self._save(runner, f"best_{task}.pth", runner.iter, resumable=False)
                runner.logger.info(f"Saved best_{task}.pth: {score:.2f} in {', '.join(keys)}")
        self._save_if_due(runner, runner.iter)

    def after_train(self, runner: Runner) -> None:
        self._save(runner, FINAL, runner.iter, resumable=False)

    def before_stopping(self, runner: Runner) -> None:
        if runner.iter:
            self._save(runner, f"iter_{runner.iter}.pth", runner.iter, resumable=True)
            tell(f"Saved iter_{runner.iter}.pth before stopping.")

    def _stop_if_asked(self, runner: Runner, done: int) -> None:
        number = runner.train_loop.stop_request.signal_number()
        self._due |= number > 0
        if number and self._save_if_due(runner, done):
            tell(f"Stopped on request. --resume goes on from iter_{done}.pth.")
            raise SystemExit(128 + number)

    def _save_if_due(self, runner: Runner, done: int) -> bool:
        # Accumulated gradients are not in a checkpoint, so it waits for their update.
        if not self._due or not runner.optim_wrapper.should_update():
            return False
        self._due = False
        self._save(runner, f"iter_{done}.pth", done, resumable=True)
        if self.max_keep_ckpts > 0 and is_main_process():
            saved = periodic_checkpoints(Path(runner.work_dir))
            # Files of later iterations are ones that resume passed over as damaged.
            newest = saved.index(Path(runner.work_dir, f"iter_{done}.pth"))
            for path in saved[: newest + 1][: -self.max_keep_ckpts]:
                path.unlink()
        return True

    def _save(self, runner: Runner, name: str, done: int, *, resumable: bool) -> None:
        # A finite loss can still have a gradient that is not.
        for weight_name, weight in runner.model.named_parameters():
            if not weight.isfinite().all():
                raise InputError(f"iteration {done}: {weight_name} is not finite; {name} not saved")
        runner.save_checkpoint(
            runner.work_dir,
            name,
            save_optimizer=resumable,
            save_param_scheduler=resumable,
            meta=dict(
                iter=done,
                best_scores=self._best_scores,
                owes_validation=runner.train_loop.owes_validation,
            ),
            by_epoch=False,
        )
        barrier()  # other ranks may read the file next, or exit and take the job down

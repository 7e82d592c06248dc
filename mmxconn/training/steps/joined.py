"""The last step: the whole network, started from the single-task ones."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

from mmxconn.config.one_task import has_streams
from mmxconn.config.plan import JOINED, TEACHER
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.checkpoints import open_checkpoint, read_meta
from mmxconn.engine.work_dir import FINAL
from mmxconn.models import MultiTaskDetector
from mmxconn.models.pretrained import check_pretrained, without_pretrained
from mmxconn.models.weights import copy_weights
from mmxconn.training.runners import training_runner
from mmxconn.training.steps.step import Run, Step, iterations


@dataclass(frozen=True, kw_only=True)
class JoinedStep(Step):
    @classmethod
    def of(cls, run: Run) -> "JoinedStep":
        earlier = (TEACHER,) if run.plan.teacher else tuple(run.plan.single_task)
        starts = () if run.resumed else earlier
        return cls(name=JOINED, needs=(*starts, *run.plan.network.label_steps))

    def describe(self, run: Run) -> str:
        network = run.plan.network
        what = "both tasks together" if len(network.tasks) > 1 else "the whole network"
        return f"{what}, {iterations(network)}"

    def check(self, run: Run, model: MultiTaskDetector) -> None:
        if run.resumed:
            weights = open_checkpoint(run.resumed)["state_dict"]
            copy_weights(model.state_dict(), weights, run.resumed)
        elif not self._is_filled(run):
            check_pretrained(model)

    def _is_filled(self, run: Run) -> bool:
        network = run.plan.network
        if network.load_from and not run.resumed:
            # The stream of a task that the checkpoint lacks starts from its pretrained weights.
            stored = read_meta(run.located(network.load_from)).get("classes") or network.tasks
            return set(stored) >= set(network.tasks) or not has_streams(network.model)
        return bool(run.resumed or run.plan.teacher) or set(self.needs) >= set(network.tasks)

    def runner(self, run: Run) -> MultiTaskRunner:
        network = replace(
            run.with_labels(run.plan.network), model=copy.deepcopy(run.plan.network.model)
        )
        if self._is_filled(run):
            without_pretrained(network.model if run.resumed else network.model["backbone"])
        if network.load_from:
            network = replace(network, load_from=run.located(network.load_from))
        if TEACHER in self.needs:
            network = replace(network, load_from=run.results[TEACHER])
        return training_runner(
            run.plan,
            network,
            run.plan.work_dir,
            resumed=run.resumed,
            single_task={task: run.results[task] for task in network.tasks if task in self.needs},
        )

    def carry_out(self, run: Run) -> Path:
        runner = self.runner(run)
        runner.train()
        run.scores, run.log = runner.console.scores, Path(runner.logger.log_file)
        return run.plan.work_dir / FINAL

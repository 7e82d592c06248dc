"""A network that the last one starts from: trained here, reused, or given by the user.

It is one task's alone, or, as the teacher, the whole network on the labels that there are so far.
"""

import gc
import logging
from dataclasses import dataclass
from pathlib import Path

from mmengine.logging import print_log

from mmxconn.config.plan import TEACHER, Network, Plan
from mmxconn.console.log import tell
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.checkpoints import open_checkpoint, read_meta
from mmxconn.engine.distributed import on_main_process
from mmxconn.engine.work_dir import (
    FINAL,
    first_readable,
    newest_good_checkpoint,
    set_aside_earlier_run,
)
from mmxconn.errors import InputError
from mmxconn.models import MultiTaskDetector
from mmxconn.models.branches.detection import is_classless
from mmxconn.models.detectors.joining import copy_single_task
from mmxconn.models.pretrained import check_pretrained
from mmxconn.names import printable
from mmxconn.training.checks import checked_model
from mmxconn.training.fingerprint import fingerprint
from mmxconn.training.runners import training_runner
from mmxconn.training.steps.step import Run, Step, iterations

_MIXED = "-resumed"
_NETWORKS = {"det": "detector", "seg": "segmenter"}


def single_task_steps(plan: Plan) -> list[Step]:
    if teacher := plan.teacher:
        return [SingleTaskStep(name=TEACHER, needs=teacher.label_steps, network=teacher)]
    return [
        GivenStep(name=task, checkpoint=each)
        if isinstance(each, Path)
        else SingleTaskStep(name=task, needs=each.label_steps, network=each)
        for task, each in plan.single_task.items()
    ]


@dataclass(frozen=True, kw_only=True)
class SingleTaskStep(Step):
    network: Network

    def describe(self, run: Run) -> str:
        what = f"the {_NETWORKS[self.name]} alone" if self.name in _NETWORKS else "a first network"
        return f"{what}, {iterations(self.network)}"

    def check(self, run: Run, model: MultiTaskDetector) -> None:
        own = checked_model(self.network, run.plan.origin)
        if self.name != TEACHER:
            copy_single_task(model, self.name, own.state_dict(), f"single_task.{self.name}")
        if self.network.load_from:
            read_meta(self.network.load_from)
        elif self.network.seed is None or not self._finished_ones(run, self._folder()):
            check_pretrained(own)

    def carry_out(self, run: Run) -> Path:
        folder = self._folder()  # on every rank, so that none waits while files are hashed
        weights, is_finished = on_main_process(lambda: self._place(run, folder))
        if not is_finished:
            self._runner(run, weights.parent).train()
            gc.collect()  # a runner is a reference cycle, which holds the model and the optimiser
        return weights

    def _folder(self) -> Path:
        return Path("single_task", f"{self.name}-{fingerprint(self.network)}")

    def _runner(self, run: Run, folder: Path) -> MultiTaskRunner:
        resumed = on_main_process(lambda: newest_good_checkpoint(folder))
        return training_runner(run.plan, run.with_labels(self.network), folder, resumed=resumed)

    def _finished_ones(self, run: Run, folder: Path) -> list[Path]:
        own = [run.record.begun(self.network), run.plan.work_dir / folder / FINAL]
        return [path for path in own if path and path.exists()] + run.in_other_runs(folder / FINAL)

    def _place(self, run: Run, folder: Path) -> tuple[Path, bool]:
        """Where its final weights are or will be, and whether they are there."""
        if finished := first_readable(self._finished_ones(run, folder)):
            tell(printable(f"  Reusing the {self.name} step: {finished}"))
        else:
            folder = self._folder_to_train_in(run, run.plan.work_dir / folder)
        run.record.begin(self.network, finished or folder / FINAL)
        return finished or folder / FINAL, bool(finished)

    def _folder_to_train_in(self, run: Run, folder: Path) -> Path:
        begun = run.record.begun(self.network)
        if begun and begun.parent != folder and begun.parent in list(folder.parent.glob("*")):
            # It goes on with other files or another device, so no hash describes it any more.
            if (name := begun.parent.name).endswith(_MIXED):
                return begun.parent
            while not name.endswith(_MIXED) or (folder.parent / name).exists():
                name += _MIXED
            return begun.parent.rename(folder.parent / name)
        others = [path.name for path in folder.parent.glob(f"{self.name}-*")]
        if others and not folder.exists():
            message = (
                f"Not using {', '.join(others)}: the settings, the data, the precision or the "
                "number of processes differ."
            )
            print_log(message, "current", logging.WARNING)
        if not run.plan.resume:
            set_aside_earlier_run(folder)
        return folder


@dataclass(frozen=True, kw_only=True)
class GivenStep(Step):
    checkpoint: Path

    def describe(self, run: Run) -> str:
        return f"the {_NETWORKS[self.name]}, from {self.checkpoint}"

    def check(self, run: Run, model: MultiTaskDetector) -> None:
        content = open_checkpoint(self.checkpoint)
        self._check_meaning(content["meta"], run.plan.network)
        copy_single_task(model, self.name, content["state_dict"], self.checkpoint)

    def _check_meaning(self, meta: dict, network: Network) -> None:
        """Weights of the right shape can still stand for other classes or anchors."""
        path, task, own = self.checkpoint, self.name, list(network.classes[self.name])
        stored = meta.get("classes", {}).get(task) or meta.get("dataset_meta", {}).get(
            "classes", ()
        )
        has_classes = task == "seg" or not is_classless(network.model)
        if has_classes and any(n in own and own.index(n) != i for i, n in enumerate(stored)):
            raise InputError(f"{path}: its classes are {list(stored)}, but the data's are {own}")
        if task == "det":
            anchors = (meta.get("model", {}).get("rpn_head") or {}).get("anchor_generator", {})
            expected = network.model["rpn_head"].get("anchor_generator", {})
            for key in {"strides", "ratios", "scales"} & set(anchors) & set(expected):
                if list(anchors[key]) != list(expected[key]):
                    raise InputError(
                        f"{path}: its anchors' {key} are {anchors[key]}, not {expected[key]}"
                    )

    def carry_out(self, run: Run) -> Path:
        return run.located(self.checkpoint)

"""The two steps that make the labels which the sources lack."""

import copy
import shutil
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

from mmxconn.atomic import atomic_write
from mmxconn.compat.devices import choose_device
from mmxconn.completion.makers import FromLabels, FromTeachers, Maker
from mmxconn.completion.sam import Sam
from mmxconn.completion.writing import summary, write_labels
from mmxconn.config.completion import FROM_LABELS, FROM_TEACHERS, Completion, Gaps
from mmxconn.config.plan import TEACHER, Network
from mmxconn.console.log import tell
from mmxconn.datasets.made_labels import INDEX, MadeLabels
from mmxconn.engine.allocator import reuse_freed_memory
from mmxconn.engine.checkpoints import open_checkpoint, read_meta
from mmxconn.engine.distributed import on_main_process
from mmxconn.errors import InputError
from mmxconn.models import MultiTaskDetector
from mmxconn.models.changed_classes import weights_for_classes
from mmxconn.models.detectors.joining import copy_single_task
from mmxconn.models.precision import compute_dtype
from mmxconn.models.pretrained import without_pretrained
from mmxconn.models.weights import copy_weights
from mmxconn.names import printable
from mmxconn.registry import MODELS, build_in_own_scope
from mmxconn.training.fingerprint import short_digest
from mmxconn.training.steps.step import Run, Step
from mmxconn.version import __version__


def label_steps(run: Run) -> list[Step]:
    if (completion := run.plan.completion) is None:
        return []
    own = [each for each in completion.gaps.values() if each.from_labels]
    taught = [each for each in completion.gaps.values() if each.from_teachers]
    needs = [FROM_LABELS] * any(each.from_labels for each in taught)
    needs += [task for task in run.plan.single_task if task in _tasks_of(taught)]
    needs += [TEACHER] * bool(run.plan.teacher)
    kept = _still_fitting(run, taught) if run.resumed else None
    return [
        FromLabelsStep(name=FROM_LABELS, completion=completion, gaps=own),
        FromTeachersStep(
            name=FROM_TEACHERS,
            needs=() if kept else tuple(needs),
            completion=completion,
            gaps=taught,
            kept=kept,
        ),
    ]


def _tasks_of(gaps: list[Gaps]) -> list[str]:
    return sorted({task for each in gaps for task in each.from_teachers})


def _as_recorded(run: Run) -> Network:
    return replace(run.plan.network, name=FROM_TEACHERS)


def _still_fitting(run: Run, gaps: list[Gaps]) -> Path | None:
    """The teachers' labels that a resumed run had, if they cover its frames as they are now."""
    if (folder := run.record.begun(_as_recorded(run))) is None:
        return None
    for source in (run.plan.network.source(each.name) for each in gaps):
        own = run.plan.network.labels_in(folder, source.name)
        if not (own / INDEX).exists():
            return None
        made, frames = MadeLabels(own).digests, run.plan.network.training_frames(source)
        if any(made.get(str(name)) != digest for name, digest in frames.frame_digests().items()):
            return None
    return folder


@dataclass(frozen=True, kw_only=True)
class LabelStep(Step):
    completion: Completion
    gaps: list[Gaps]  # of the sources that it adds to

    def _inputs(self, run: Run) -> list:
        """What its labels depend on, besides the sources."""
        raise NotImplementedError

    def _makers(self, run: Run) -> list[Maker]:
        """One for each of `gaps`."""
        raise NotImplementedError

    def _tasks(self, gaps: Gaps) -> tuple[str, ...]:
        made = gaps.made(("det", "seg"), with_teachers=self.name == FROM_TEACHERS)
        return made.tasks if made else ()

    def carry_out(self, run: Run) -> Path:
        network, name = run.plan.network, Path("completion", f"{self.name}-{self._hash(run)}")
        reuse_freed_memory()
        makers = cache(lambda: self._makers(run))  # no network is loaded unless there is work
        for index, gaps in enumerate(self.gaps):
            part = network.labels_in(name, gaps.name)
            if not on_main_process(partial(_is_made, run, part)):
                write_labels(makers()[index], run.plan.work_dir / part)
            made = summary(run.plan.work_dir / part, self._tasks(gaps))
            tell(printable(f"  {gaps.name}: {made}"))
        return run.plan.work_dir / name

    def _hash(self, run: Run) -> str:
        network = run.plan.network
        sources = network.sources_of("train")
        settings = [
            (
                s.name,
                s.scale,
                network.to_model_classes(s),
                {**network.settings["sources"][s.name]["dataset"], "pipeline": None},
            )
            for s in sources
        ]
        data = [list(network.training_frames(s).frame_digests().items()) for s in sources]
        common = [network.classes, network.pixel_range, __version__]
        return short_digest([settings, common, self.gaps, self._inputs(run)], data)


def _is_made(run: Run, part: Path) -> bool:
    """Another run's labels are copied, so that this run's don't vanish with that work dir."""
    own = run.plan.work_dir / part
    if not (own / INDEX).exists() and (found := run.in_other_runs(part / INDEX)):
        skipped = shutil.ignore_patterns(INDEX)
        shutil.copytree(found[0].parent, own, ignore=skipped, dirs_exist_ok=True)
        with atomic_write(own / INDEX) as file:
            file.write(found[0].read_bytes())
    return (own / INDEX).exists()


@dataclass(frozen=True, kw_only=True)
class FromLabelsStep(LabelStep):
    def describe(self, run: Run) -> str:
        return f"labels for {', '.join(each.name for each in self.gaps)}, from the true ones"

    def _inputs(self, run: Run) -> list:
        return [sam.version if (sam := self._sam()) else None]

    def _sam(self) -> Sam | None:
        return Sam(name) if (name := self.completion.options.sam) else None

    def _makers(self, run: Run) -> list[Maker]:
        sam = self._sam()
        return [FromLabels(run.plan.network, each, sam) for each in self.gaps]


@dataclass(frozen=True, kw_only=True)
class FromTeachersStep(LabelStep):
    kept: Path | None

    def describe(self, run: Run) -> str:
        return f"labels for {', '.join(each.name for each in self.gaps)}, from the networks"

    def check(self, run: Run, model: MultiTaskDetector) -> None:
        if (start := run.plan.network.load_from) and not self.kept:
            stored = {
                task: set(names) for task, names in read_meta(start).get("classes", {}).items()
            }
            for task in _tasks_of(self.gaps):
                if not stored.get(task, set()) >= set(model.classes[task]):
                    raise InputError(
                        f"{start}: doesn't know all of {list(model.classes[task])}, so it can't "
                        f"label {self.gaps[0].name}. Train without that source first."
                    )

    def carry_out(self, run: Run) -> Path:
        folder = self.kept or super().carry_out(run)
        on_main_process(lambda: run.record.begin(_as_recorded(run), folder))
        return folder

    def _weights(self, run: Run, task: str) -> Path:
        start = run.plan.network.load_from
        return run.located(start) if start else run.results[TEACHER if run.plan.teacher else task]

    def _inputs(self, run: Run) -> list:
        models = run.plan.teacher_models
        teachers = [
            dict(checkpoint=self._weights(run, task), model=models[task])
            for task in _tasks_of(self.gaps)
        ]
        dtype = compute_dtype(run.plan.network.model.get("precision", "auto"), choose_device(None))
        earlier = run.results[FROM_LABELS].name if FROM_LABELS in self.needs else None
        return [teachers, asdict(self.completion.options), earlier, dtype]

    def _makers(self, run: Run) -> list[Maker]:
        network, options = run.plan.network, self.completion.options
        teachers = {task: self._teacher(run, task) for task in _tasks_of(self.gaps)}
        return [
            FromTeachers(
                network,
                each,
                teachers,
                options,
                network.labels_in(run.results[FROM_LABELS], each.name)
                if each.from_labels
                else None,
            )
            for each in self.gaps
        ]

    def _teacher(self, run: Run, task: str) -> MultiTaskDetector:
        settings, path = copy.deepcopy(run.plan.teacher_models[task]), self._weights(run, task)
        without_pretrained(settings)
        model, checkpoint = build_in_own_scope(MODELS, settings), open_checkpoint(path)
        weights = checkpoint["state_dict"]
        if task not in run.plan.single_task:
            weights = weights_for_classes(
                model, weights, checkpoint["meta"]["classes"], model.classes
            )
            copy_weights(model.state_dict(), weights, path, allow_extra=True)
        else:
            copy_single_task(model, task, weights, path)
        return model.to(choose_device(None)).eval()

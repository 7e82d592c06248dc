"""What a config says once it is resolved. Later code reads this, and never the config."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

from mmxconn.compat.config_trees import merged
from mmxconn.config.classes import known_box_classes, meanings
from mmxconn.config.completion import Completion, Made
from mmxconn.config.sources import Source
from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.scales import SourceScale
from mmxconn.names import unused_stem

JOINED, TEACHER = "joined", "teacher"
PACK = dict(type="mmxconn.PackMultiTaskInputs")


class Measured(TypedDict, total=False):
    """The settings that were read off the training data. A resumed run keeps them."""

    scales: dict[str, float]  # by source
    patch_sides: dict[str, int]  # by source
    lengths: dict[str, int]  # in iterations, by step
    anchors: dict[str, Any]  # arguments of the anchor generator
    dilated: bool  # whether the detector runs at stride 8
    partly_labelled: bool  # `partly_labelled_classes` of the weights that it started from
    class_weights: list[float]
    pixel_range: list[int]


@dataclass(frozen=True, kw_only=True)
class Network:
    """One network with its data and schedule: a task's alone, or the joined one."""

    name: str  # det, seg, TEACHER or JOINED
    model: dict  # complete, and ready to build
    classes: dict[str, tuple[str, ...]]  # for each task that it has heads and labels for
    palettes: dict[str, list[tuple]]
    sources: list[Source]  # those with true or made labels for one of its tasks
    source_names: list[str]  # all that the config has, dropped ones too
    source_scales: dict[str, float]  # those that it trains or trained at
    image_scales: dict[str, list[SourceScale]]  # by task: those that it predicts at
    pixel_range: tuple[int, int]
    loop: dict  # the config's `train_cfg`
    num_workers: int | str  # or "auto"
    frame_cache_gb: float
    load_from: Path | None
    runner: dict  # the optimiser, hooks and whatever else mmengine takes as it is
    settings: dict  # all that its weights depend on, apart from the data's content
    made: dict[str, Made] = field(default_factory=dict)  # by source
    kept_frames: dict[str, list[int]] = field(default_factory=dict)  # where not all of them train
    label_folders: dict[str, Path] = field(default_factory=dict)  # by step, once it has run

    @property
    def tasks(self) -> list[str]:
        return list(self.classes)

    @property
    def tuned_tasks(self) -> list[str]:
        """Those whose losses it trains on."""
        return list(self.loop.get("tasks") or self.tasks)

    @property
    def tuned_sources(self) -> list[Source]:
        return [
            s for s in self.sources_of("train") if set(self.tasks_of(s)) & set(self.tuned_tasks)
        ]

    @property
    def label_steps(self) -> tuple[str, ...]:
        """Those that make labels for it."""
        return tuple(sorted({each.step for each in self.made.values()}))

    @property
    def seed(self) -> int | None:
        return self.runner["randomness"].get("seed")

    def source(self, name: str) -> Source:
        return next(each for each in self.sources if each.name == name)

    def sources_of(self, split: str) -> list[Source]:
        return [source for source in self.sources if split in source.splits]

    def tasks_of(self, source: Source) -> list[str]:
        """Those of its tasks that the source has true or made labels for."""
        made = self.made[source.name].tasks if source.name in self.made else ()
        return [task for task in self.tasks if task in (*source.tasks, *made)]

    def source_weights(self) -> dict[str, float]:
        """By default the root of a source's size against the largest one of its smaller task.

        So boxes and masks stay even, and a source with an `interval` of its own keeps that.
        """
        interval = self.loop.get("interval")
        sizes = {source.name: len(source.frames("train")) for source in self.tuned_sources}
        weights = {}
        for source in self.tuned_sources:
            # A source without labels is set against all, so that it never has the most turns.
            rivals = [
                [sizes[s.name] for s in self.tuned_sources if task in s.tasks]
                for task in source.tasks
            ] or [list(sizes.values())]
            share = sizes[source.name] / max(1, min(map(max, rivals)))
            is_named = isinstance(interval, dict) and source.name in interval
            weights[source.name] = source.weight or (1 if is_named else share**0.5)
        return weights

    def meanings(self, source: Source) -> dict[str, list[list[int]]]:
        """By task, for each of the source's labels: the model's classes that it stands for."""
        tasks = [task for task in source.tasks if task in self.tasks]
        return {task: meanings(source, task, self.classes[task]) for task in tasks}

    def to_model_classes(self, source: Source) -> dict:
        """The transform that renumbers the source's labels."""
        transform: dict = dict(type="mmxconn.ToModelClasses", meanings=self.meanings(source))
        if "det" in source.tasks and "det" in self.tasks:
            transform["known_classes"] = known_box_classes(source, self.classes["det"])
        return {**transform, "mask_classes": self.classes.get("seg", ())}

    def training_dataset(self, source: Source) -> dict:
        transforms = [self.to_model_classes(source)]
        if (made := self.made.get(source.name)) and made.step in self.label_folders:
            folder = str(self.labels_in(self.label_folders[made.step], source.name))
            transforms.append(dict(type="mmxconn.AddMadeLabels", folder=folder, tasks=made.tasks))
        dataset = self.dataset(source, "train", transforms + source.training_transforms())
        return {**dataset, **self._subset(source)}

    def training_frames(self, source: Source) -> FrameDataset:
        """As the source's files have them."""
        return source.frames("train", pixel_range=self.pixel_range, **self._subset(source))

    def _subset(self, source: Source) -> dict:
        return dict(indices=kept) if (kept := self.kept_frames.get(source.name)) else {}

    def labels_in(self, folder: Path, source: str) -> Path:
        """Where a step whose result is `folder` keeps the source's made labels."""
        used: set[str] = set()
        return folder / {name: unused_stem(name, used) for name in self.source_names}[source]

    def dataset(self, source: Source, split: str, transforms: list[dict]) -> dict:
        own = dict(split=split, pipeline=[*transforms, PACK], pixel_range=self.pixel_range)
        return {**source.dataset, **own}

    def seeded(self, seed: int) -> "Network":
        if self.seed is not None:
            return self
        change = dict(randomness=dict(seed=seed))
        return replace(
            self, runner=merged(self.runner, change), settings=merged(self.settings, change)
        )


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Where and how a command runs. A stock config has this much of a plan too."""

    origin: str  # the config's file
    config: dict  # with everything inherited and measured; it resolves to the same plan again
    work_dir: Path
    launcher: str
    device: str | None
    resume: bool
    resume_from: str | None  # a checkpoint that the user named, in place of the newest

    @property
    def has_sources(self) -> bool:
        """Otherwise it is one of mmdet's or mmseg's own kind."""
        return "sources" in self.config


@dataclass(frozen=True, kw_only=True)
class Plan(Launch):
    """A config with `sources`."""

    sources: list[Source]
    network: Network  # the one that the run ends with
    # For each task that has one: the network to train first, or a checkpoint in its place.
    single_task: dict[str, Network | Path]
    # Without those, a source that has no labels gets them from the network's own first round.
    teacher: Network | None
    measured: Measured
    completion: Completion | None  # None where it is off
    teacher_models: dict[str, dict]  # by task: the model that its teacher's weights fit

    @property
    def networks(self) -> list[Network]:
        earlier = [each for each in self.single_task.values() if isinstance(each, Network)]
        return [*earlier, *filter(None, [self.teacher]), self.network]

    def seeded(self, seed: int) -> "Plan":
        """With `seed` wherever the config left it to chance."""
        single_task = {
            task: each.seeded(seed) if isinstance(each, Network) else each
            for task, each in self.single_task.items()
        }
        network = self.network.seeded(seed)
        config = merged(self.config, dict(randomness=dict(seed=network.seed)))
        teacher = self.teacher and self.teacher.seeded(seed)
        return replace(
            self, config=config, network=network, single_task=single_task, teacher=teacher
        )

"""What every step has, and what it can see of its run."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmxconn.config.plan import Network, Plan
from mmxconn.console.layout import counted
from mmxconn.models import MultiTaskDetector
from mmxconn.training.record import Record


@dataclass(kw_only=True)
class Run:
    plan: Plan
    record: Record
    resumed: Path | None  # the checkpoint from which the last step goes on
    reuse_from: Sequence[Path] = ()  # folders of work dirs, besides the one that holds this run's
    moved: dict[Path, Path] = field(default_factory=dict)  # an earlier run's checkpoints
    results: dict[str, Path] = field(default_factory=dict)  # of the finished steps, by name
    is_announced: bool = False  # whether the user has been told of its data and steps
    scores: dict[str, float] = field(default_factory=dict)  # of the last step's last validation
    log: Path | None = None  # the last step's

    def located(self, checkpoint: str | Path) -> Path:
        """A run may start from a checkpoint of the earlier run that it has set aside."""
        return self.moved.get(Path(checkpoint).resolve(), Path(checkpoint))

    def in_other_runs(self, path: Path) -> list[Path]:
        """Neighbouring work dirs are only read, so runs side by side can't disturb each other."""
        parents = (self.plan.work_dir.absolute().parent, *self.reuse_from)
        patterns = (Path(glob.escape(str(each)), "*", glob.escape(str(path))) for each in parents)
        return [Path(found) for each in patterns for found in sorted(glob.glob(str(each)))]

    def with_labels(self, network: Network) -> Network:
        """The network, told where the labels lie that were made for it."""
        return replace(network, label_folders={s: self.results[s] for s in network.label_steps})


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    needs: tuple[str, ...] = ()  # the steps whose results it reads

    def describe(self, run: Run) -> str:
        """A few words for the list of steps."""
        return self.name

    def check(self, run: Run, model: MultiTaskDetector) -> None:
        """Raise now what `carry_out` would raise hours later. `model` is the last, untrained."""

    def carry_out(self, run: Run) -> Path:
        """Return the file or folder of its result. Every rank calls this."""
        raise NotImplementedError


def iterations(network: Network) -> str:
    return counted(network.loop["max_iters"], "iteration")

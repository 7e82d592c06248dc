"""What every step has, and what it can see of its run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmxconn.config.plan import Plan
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

    def located(self, checkpoint: str | Path) -> Path:
        """A run may start from a checkpoint of the earlier run that it has set aside."""
        return self.moved.get(Path(checkpoint).resolve(), Path(checkpoint))


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    needs: tuple[str, ...] = ()  # the steps whose results it reads

    def check(self, run: Run, model: MultiTaskDetector) -> None:
        """Raise now what `carry_out` would raise hours later. `model` is the last, untrained."""

    def carry_out(self, run: Run) -> Path:
        """Return the file or folder of its result. Every rank calls this."""
        raise NotImplementedError

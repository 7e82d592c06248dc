"""`run.json`: what a run has decided and begun, so that `--resume` goes on with the same."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mmxconn.atomic import atomic_write
from mmxconn.config.decisive import changed_settings, flattened
from mmxconn.config.plan import Measured, Network, Plan

_NAME = "run.json"
_NAMES_SHOWN = 3


@dataclass(kw_only=True)
class Record:
    work_dir: Path
    seed: int | None = None
    measured: Measured = field(default_factory=Measured)
    steps: dict[str, dict] = field(default_factory=dict)  # each one's `settings` and `result`
    frames: dict[str, dict[str, str]] = field(default_factory=dict)  # by source and name: a digest

    @classmethod
    def read(cls, work_dir: Path) -> "Record":
        with suppress(OSError, ValueError, TypeError):
            return cls(work_dir=work_dir, **json.loads((work_dir / _NAME).read_bytes()))
        return cls(work_dir=work_dir)

    def write(self) -> None:
        content = {key: value for key, value in vars(self).items() if key != "work_dir"}
        with atomic_write(self.work_dir / _NAME) as file:
            file.write(json.dumps(content).encode())

    def begin(self, network: Network, result: Path) -> None:
        # Relative, so that the work dir may be moved.
        is_inside = result.is_relative_to(self.work_dir)
        place = result.relative_to(self.work_dir) if is_inside else result.absolute()
        self.steps[network.name] = dict(settings=flattened(network.settings), result=str(place))
        self.write()

    def begun(self, network: Network) -> Path | None:
        """Where this run put the network's weights, if it has begun one of these settings."""
        step = self.steps.get(network.name)
        if step is None or changed_settings(step["settings"], flattened(network.settings)):
            return None
        return self.work_dir / step["result"]

    def weights(self) -> dict[str, Path]:
        """Of the steps that have trained a network, in their order."""
        results = {name: self.work_dir / step["result"] for name, step in self.steps.items()}
        return {name: path for name, path in results.items() if path.is_file()}


def frames_of(plan: Plan) -> dict[str, dict[str, str]]:
    """The training and validation frames, as a record keeps them."""
    return {
        source.name: {
            str(name): digest
            for split in ("train", "val")
            if split in source.splits
            for name, digest in source.frames(split).frame_digests().items()
        }
        for source in plan.network.sources_of("train")
    }


def changed_frames(old: dict[str, str], new: dict[str, str]) -> tuple[int, str]:
    """How many differ, and which, in words."""
    kinds = {
        "removed": [name for name in old if name not in new],
        "added": [name for name in new if name not in old],
        "changed": [name for name in new if old.get(name, new[name]) != new[name]],
    }
    words = [
        f"{len(names)} {kind} ({', '.join(names[:_NAMES_SHOWN])}"
        + (", ...)" if len(names) > _NAMES_SHOWN else ")")
        for kind, names in kinds.items()
        if names
    ]
    return sum(map(len, kinds.values())), ", ".join(words)

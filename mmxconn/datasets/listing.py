"""A dataset's frames and labels, listed once and held in flat arrays.

Forked loader workers share arrays. Python objects they would copy, by counting references to them.
"""

import json
import logging
import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log

from mmxconn.cache import Arrays, cached
from mmxconn.collector import no_garbage_collection
from mmxconn.console.log import tell
from mmxconn.datasets.contents import digest, file_digests, version_of
from mmxconn.names import printable

_KEPT_IN_MEMORY = 16
# Fields that say where a frame lies or belongs, not what it holds.
_NOT_CONTENT = re.compile(r".*_path|img_id|group|split")

_in_memory: dict[str, "Listing"] = {}


@dataclass
class Findings:
    """What listing learns beside the frames. It is kept with them, so it has to be plain JSON."""

    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # shown once in every command
    facts: dict[str, Any] = field(default_factory=dict)


class Listing:
    """Row i is one frame. Its boxes are rows `box_starts[i]` to `box_starts[i + 1]` of `boxes`
    (x1, y1, x2, y2), `labels` and `ignored`. Each of its other fields is a piece of JSON text.
    """

    def __init__(self, name: str, version: str, folder: Path, arrays: Arrays) -> None:
        self.name, self.version, self.folder = name, version, folder
        self._arrays = arrays
        self._derived: dict[str, np.ndarray] = {}
        self._warned: set[str] = set()
        header = json.loads(arrays["header"].tobytes())
        self.fields: list[str] = header["fields"]
        self._has_boxes = header["has_boxes"]
        self.findings = Findings(**header["findings"])
        self.boxes, self.box_starts = arrays["boxes"], arrays["box_starts"]
        self.labels, self.ignored = arrays["labels"], arrays["ignored"]

    @classmethod
    def of(
        cls,
        name: str,
        inputs: Sequence[Path],
        list_frames: Callable[[Findings], Iterable[dict]],
        code_version: str,
    ) -> "Listing":
        """Calls `list_frames` only if a file in `inputs` has changed since it ran for `name`."""
        version = f"{version_of(inputs)} {code_version}"

        def build() -> Arrays:
            tell(printable(f"Listing {inputs[0]}"), "dim")
            findings = Findings()
            with no_garbage_collection():
                return _flattened(list_frames(findings), findings)

        def is_sound(arrays: Arrays) -> bool:
            # A fault may pass without a change to the file, as when a decoder is installed.
            return not cls(name, version, inputs[0], arrays).findings.faults

        listing = _in_memory.pop(name, None)
        if listing is None or listing.version != version:
            listing = cls(name, version, inputs[0], cached(name, version, build, is_sound))
            for message in listing.findings.warnings:
                listing.warn_once(message)
        _in_memory[name] = listing
        if len(_in_memory) > _KEPT_IN_MEMORY:
            del _in_memory[next(iter(_in_memory))]
        return listing

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            print_log(message, "current", logging.WARNING)

    def __len__(self) -> int:
        return len(self.box_starts) - 1

    def frame(self, row: int) -> dict:
        values = {key: json.loads(self._text(key, row)) for key in self.fields}
        frame = {key: value for key, value in values.items() if value is not None}
        if self._has_boxes:
            own = slice(*self.box_starts[row : row + 2])
            columns = (each[own].tolist() for each in (self.boxes, self.labels, self.ignored))
            frame["instances"] = [
                dict(bbox=box, bbox_label=label, ignore_flag=ignored)
                for box, label, ignored in zip(*columns, strict=True)
            ]
        return frame

    def _text(self, key: str, row: int) -> bytes:
        start, end = self._arrays[f"starts {key}"][row : row + 2]
        return self._arrays[f"text {key}"][start : end - 1].tobytes()

    def column(self, key: str) -> list:
        """One field of every frame, with None where a frame lacks it."""
        if key not in self.fields:
            return [None] * len(self)
        return json.loads(b"[" + self._arrays[f"text {key}"][:-1].tobytes() + b"]")

    def box_frames(self) -> np.ndarray:
        """The row of each box's frame."""
        return np.repeat(np.arange(len(self)), np.diff(self.box_starts))

    def derived(self, what: str, build: Callable[[], np.ndarray], version: str = "") -> np.ndarray:
        """`build()`, kept as long as the listing is, and `version` of whatever else it reads."""
        if what + version not in self._derived:
            arrays = cached(
                f"{what} of {self.name}",
                self.version + version,
                lambda: dict(value=build()),
                lambda _: not self.findings.faults,
            )
            self._derived[what + version] = arrays["value"]
        return self._derived[what + version]

    def image_digests(self) -> np.ndarray:
        def build() -> np.ndarray:
            digests = file_digests(self.column("img_path"), self.folder)
            for row, number in enumerate(self.column("frame_number")):
                if number is not None:
                    digests[row] = digest(f"{digests[row]} {number}")
            return digests

        return self.derived("image digests", build)

    def frame_digests(self) -> np.ndarray:
        """An int64 for each frame, of its image and all of its labels."""
        return self.derived("frame digests", self._frame_digests)

    def _frame_digests(self) -> np.ndarray:
        files = [self.image_digests()]
        for key in sorted(self.fields):
            if key.endswith("_path") and key != "img_path":
                paths = self.column(key)
                files.append(np.zeros(len(self), np.int64))
                present = [row for row, path in enumerate(paths) if path]
                files[-1][present] = file_digests([paths[row] for row in present], self.folder)
        parts: list[tuple[np.ndarray, Any]] = [(np.column_stack(files), range(len(self) + 1))]
        parts += [(np.column_stack([self.boxes, self.labels, self.ignored]), self.box_starts)]
        parts += [
            (self._arrays[f"text {key}"], self._arrays[f"starts {key}"])
            for key in sorted(self.fields)
            if not _NOT_CONTENT.fullmatch(key)
        ]
        pieces = zip(*(_pieces(*part) for part in parts), strict=True)
        return np.array([digest(b"".join(each)) for each in pieces], np.int64)


def _pieces(values: np.ndarray, starts: Any) -> Iterable[bytes]:
    starts = np.asarray(starts).tolist()
    return (values[start:end].tobytes() for start, end in pairwise(starts))


def _flattened(frames: Iterable[dict], findings: Findings) -> Arrays:
    """Takes one frame at a time, so that a generator's frames are never all in memory."""
    boxes, labels, ignored, box_starts = array("d"), array("q"), array("b"), array("q", [0])
    texts: dict[str, bytearray] = {}
    starts: dict[str, array] = {}
    has_boxes = False
    for row, frame in enumerate(frames):
        for key in frame:
            if key != "instances" and key not in texts:
                texts[key] = bytearray(b"null," * row)
                starts[key] = array("q", range(0, len(texts[key]) + 1, len(b"null,")))
        for key, text in texts.items():
            text += f"{json.dumps(frame.get(key))},".encode()
            starts[key].append(len(text))
        has_boxes |= "instances" in frame
        for instance in frame.get("instances", ()):
            boxes.extend(instance["bbox"])
            labels.append(instance["bbox_label"])
            ignored.append(bool(instance["ignore_flag"]))
        box_starts.append(len(labels))
    header = dict(fields=list(texts), has_boxes=has_boxes, findings=asdict(findings))
    return {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "boxes": np.array(boxes, np.float64).reshape(-1, 4),
        "labels": np.array(labels, np.int64),
        "ignored": np.array(ignored, bool),
        "box_starts": np.array(box_starts, np.int64),
        **{f"text {key}": np.frombuffer(text, np.uint8) for key, text in texts.items()},
        **{f"starts {key}": np.array(each, np.int64) for key, each in starts.items()},
    }

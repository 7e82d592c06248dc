"""Names of Caltech's videos and frames."""

import re
from pathlib import Path
from typing import NamedTuple

TEST_SETS = ("set06", "set07", "set08", "set09", "set10")
TEST_STRIDE = 30

_FRAME_NAME = re.compile(r"set(\d\d)[/\\_]V(\d{3})[/\\_]I(\d{5})(\.\w+)*$", re.IGNORECASE)
_VIDEO_NAME = re.compile(r"set(\d\d)/V(\d{3})", re.IGNORECASE)


class Frame(NamedTuple):
    video: str  # As 'set06/V000'.
    number: int  # Counted from 0.

    def __str__(self) -> str:
        return f"{self.video}/I{self.number:05d}"


def parse_frame(name: str) -> Frame | None:
    """Read 'set06/V000/I00029', or a path that ends like 'set06_V000_I00029.jpg'."""
    match = _FRAME_NAME.search(name)
    return Frame(f"set{match[1]}/V{match[2]}", int(match[3])) if match else None


def parse_video(path: Path) -> str | None:
    """Name the video that a file such as 'res/set06/V000.txt' belongs to."""
    match = _VIDEO_NAME.fullmatch(f"{path.absolute().parent.name}/{path.stem}")
    return f"set{match[1]}/V{match[2]}" if match else None


def set_of(video: str) -> str:
    return video.partition("/")[0]

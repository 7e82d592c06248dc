"""Penn-Fudan's annotation files (PASCAL Annotation Version 1.00)."""

import re
from pathlib import Path

from mmxconn.errors import InputError

_COUNT = re.compile(r"^Objects with ground truth\s*:\s*(\d+)", re.MULTILINE)
_POINT = r"\(\s*(\d+)\s*,\s*(\d+)\s*\)"
_BOX = re.compile(rf"^Bounding box for object .*:\s*{_POINT}\s*-\s*{_POINT}", re.MULTILINE)


def read_pennfudan(path: Path) -> list[list[float]]:
    """Boxes as x1, y1, x2, y2 on pixel edges. The file counts pixels from 1, both ends included."""
    if not path.is_file():
        raise InputError(f"{path}: this annotation file is missing")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    boxes = [
        [float(x1) - 1, float(y1) - 1, float(x2), float(y2)]
        for x1, y1, x2, y2 in _BOX.findall(text)
    ]
    count = _COUNT.search(text)
    if count is None:
        raise InputError(f"{path}: no 'Objects with ground truth' line")
    if int(count[1]) != len(boxes):
        raise InputError(f"{path}: announces {count[1]} objects but holds {len(boxes)} boxes")
    return boxes

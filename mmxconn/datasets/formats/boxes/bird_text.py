"""The wind-farm bird format: an image's name on a line, then an `x,y,w,h,c` line for each box."""

import re
from pathlib import Path

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.file_names import IMAGE_SUFFIXES
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.text_rows import parse_numbers
from mmxconn.errors import InputError

_BIRD, _NOT_A_BIRD, _UNDECIDED = "b", "n", "u"
_SEPARATORS = ',;"\t '
# Wide enough to catch a damaged box line. Taken for a name, it would steal the boxes after it.
_BOX_LINE = re.compile(rf"[-+\d.]+[{_SEPARATORS}].*[{_SEPARATORS}].*|.*[,;\t].*|.* [bnu]", re.I)


def read_bird_text(path: Path) -> list[ImageBoxes]:
    images: list[ImageBoxes] = []
    for number, line in enumerate(InputFile.on_disk(path).read_text().splitlines(), start=1):
        place, line = f"{path}, line {number}", line.strip(_SEPARATORS)
        if not line:
            continue
        if Path(line).suffix.lower() in IMAGE_SUFFIXES or not _BOX_LINE.fullmatch(line):
            images.append(ImageBoxes(line, place))
            continue
        *numbers, kind = re.split(f"[{_SEPARATORS}]+", line.lower())
        if len(numbers) != 4 or kind not in (_BIRD, _NOT_A_BIRD, _UNDECIDED):
            raise InputError(f"{place}: expected x,y,w,h and then b, n or u, got {line[:80]!r}")
        if not images:
            raise InputError(f"{place}: a box comes before the first image's name")
        x, y, width, height = parse_numbers(numbers, place)
        box = LabelledBox((x, y, x + width, y + height), "bird", kind == _UNDECIDED, place)
        if kind != _NOT_A_BIRD:
            images[-1].boxes.append(box)
    return images

"""The size of a plain JPEG, several times as fast as Pillow, which parses its whole header."""

import struct
from pathlib import Path

_HEAD = 4096
_FRAME_HEADERS = (0xFFC0, 0xFFC1, 0xFFC2)  # baseline, extended and progressive (ITU T.81, B.2.2)
# JFIF, a colour profile, Adobe's colours, tables and a comment. EXIF and XMP may turn the image.
_HARMLESS = (0xFFE0, 0xFFE2, 0xFFEE, 0xFFDB, 0xFFC4, 0xFFDD, 0xFFFE)
_SCAN = 0xFFDA
_LARGE = 10**8  # pixels; near Pillow's limit


def plain_jpeg_size(path: str | Path) -> tuple[int, int] | None:
    """Width and height; or None for any other file, which is then Pillow's to read or refuse."""
    try:
        with open(path, "rb", buffering=0) as file:
            head = file.read(_HEAD)
    except OSError:
        return None
    position, size = 2, None
    while head.startswith(b"\xff\xd8") and position + 9 <= len(head):
        marker, length, bits, height, width = struct.unpack_from(">HHBHH", head, position)
        if marker == _SCAN:
            return size
        if marker in _FRAME_HEADERS and bits == 8 and 0 < width * height < _LARGE:
            size = width, height
        elif marker not in _HARMLESS:
            break
        position += 2 + length
    return None

"""Decodes photographs into upright 8-bit BGR arrays."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmxconn.datasets.formats.file_names import IMAGE_SUFFIXES
from mmxconn.errors import InputError

_ORIENTATION = ExifTags.Base.Orientation


def list_images(folder: Path) -> list[Path]:
    """The images in `folder`, without hidden files such as macOS's `._*`."""
    return sorted(
        path
        for path in folder.glob("[!.]*")
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()
    )


@contextmanager
def open_image(name: str | Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open the file `name`, or `content` under that name. Decoding errors name it too.

    Pillow refuses an image of over 178 megapixels from its header.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(name if content is None else io.BytesIO(content)) as image:
                yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name}: not a readable image: {error}") from error


def read_image_size(path: Path) -> tuple[int, int]:
    """The width and height when upright, from the header."""
    with open_image(path) as image:
        if image.format == "TIFF":  # Pillow turns these upright as it decodes them
            image.load()
        # PNG's own method would decode the whole file, to look for a tag behind the pixels.
        turned = Image.Image.getexif(image).get(_ORIENTATION) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def read_image(name: str | Path, content: bytes | None = None) -> np.ndarray:
    with open_image(name, content) as image:
        if image.format == "PNG" and image.mode == "RGB":
            # Most of Cityscapes' loading time, and a fifth faster in OpenCV. Pillow names faults.
            data = content or Path(name).read_bytes()
            if b"eXIf" not in data and _ORIENTATION not in Image.Image.getexif(image):
                pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
                if pixels is not None:
                    return pixels
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise InputError(
                f"{name}: has floating-point pixels of unknown range; save 8 or 16 bits"
            )
        if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits at 255
            return cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)

"""Decodes photographs into upright 8-bit BGR arrays."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, PpmImagePlugin, TiffImagePlugin

from mmxconn.datasets.formats.file_names import IMAGE_SUFFIXES
from mmxconn.datasets.formats.jpeg_size import plain_jpeg_size
from mmxconn.errors import InputError

_ORIENTATION = ExifTags.Base.Orientation

PixelRange = tuple[int, int]
FULL_RANGE = (0, 65535)  # keeps the top 8 bits of 16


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
    if size := plain_jpeg_size(path):
        return size
    with open_image(path) as image:
        if image.format == "TIFF":  # Pillow turns these upright as it decodes them
            image.load()
        # PNG's own method would decode the whole file, to look for a tag behind the pixels.
        turned = Image.Image.getexif(image).get(_ORIENTATION) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def read_orientation(path: str | Path) -> int:
    """EXIF's number for how the file is turned or mirrored; 1 is upright."""
    with open_image(path) as image:
        return Image.Image.getexif(image).get(_ORIENTATION, 1)


def read_image(
    name: str | Path,
    content: bytes | None = None,
    *,
    pixel_range: PixelRange = FULL_RANGE,
    jpeg_factor: int = 1,
) -> np.ndarray:
    """`pixel_range` has the values that become 0 and 255, in an image of more than 8 bits.

    A JPEG, and no other file, is decoded `jpeg_factor` times smaller: 1, 2, 4 or 8.
    """
    return to_8_bits(read_pixels(name, content, jpeg_factor), pixel_range)


def to_8_bits(pixels: np.ndarray, pixel_range: PixelRange = FULL_RANGE) -> np.ndarray:
    """Spread the range evenly over 0 to 255. Pixels that have 8 bits already stay as they are."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixel_range

    def spread(values: np.ndarray) -> np.ndarray:
        return ((values.astype(np.int64) - low) * 256 // (high - low + 1)).clip(0, 255)

    if pixels.dtype.kind == "u" and pixels.itemsize == 2:  # a table needs no 64-bit copy
        return spread(np.arange(2**16)).astype(np.uint8)[pixels]
    return spread(pixels).astype(np.uint8)


def is_deep(image: Image.Image) -> bool:
    """Whether an image that is open, but not yet decoded, has more than 8 bits a channel."""
    if image.mode.startswith("I"):
        return True
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits = image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))
        # OpenCV would scramble colours that are stored a plane each.
        interleaved = image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION, 1) == 1
        return image.mode in ("RGB", "RGBA") and interleaved and 16 in bits
    if isinstance(image, PpmImagePlugin.PpmImageFile):
        return image.tile[0][3] == ("RGB", 65535)
    return isinstance(image, PngImagePlugin.PngImageFile) and ";16" in str(image.tile[0][3])


def read_pixels(name: str | Path, content: bytes | None = None, jpeg_factor: int = 1) -> np.ndarray:
    """Upright BGR, with as many bits as the file has."""
    with open_image(name, content) as image:
        if is_deep(image) and not image.mode.startswith("I"):  # Pillow keeps only 8 bits of these
            pixels = _decode_with_opencv(content or Path(name).read_bytes())
            if pixels is not None:
                return pixels
            image.load()  # Pillow names faults
            raise InputError(f"{name}: its 16-bit colours can't be read; save it as a PNG")
        if image.format == "PNG" and image.mode == "RGB":
            # Most of Cityscapes' loading time, and a fifth faster in OpenCV.
            data = content or Path(name).read_bytes()
            if b"eXIf" not in data and _ORIENTATION not in Image.Image.getexif(image):
                pixels = _decode_with_opencv(data)
                if pixels is not None:
                    return pixels
        if jpeg_factor > 1:
            image.draft(None, (image.width // jpeg_factor, image.height // jpeg_factor))
        ImageOps.exif_transpose(image, in_place=True)
        return pixels_of(image, name)


def pixels_of(image: Image.Image, name: str | Path) -> np.ndarray:
    """BGR, with as many bits as the image has."""
    if image.mode == "F":
        raise InputError(f"{name}: has floating-point pixels of unknown range; save 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits at 255
        return np.dstack([np.asarray(image)] * 3)
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)


def _decode_with_opencv(data: bytes) -> np.ndarray | None:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)

"""From an image in memory to the array that a model takes."""

import numpy as np
from PIL import Image, ImageOps

from mmxconn.datasets.formats.images import PixelRange, pixels_of, to_8_bits
from mmxconn.errors import InputError


def as_bgr(image: np.ndarray | Image.Image, pixel_range: PixelRange) -> np.ndarray:
    """Of 8 bits. A PIL image is turned upright and converted as its file would be."""
    if isinstance(image, Image.Image) and min(image.size):
        name = getattr(image, "filename", "") or "the PIL image"
        try:
            return to_8_bits(pixels_of(ImageOps.exif_transpose(image), name), pixel_range)
        except OSError as error:  # Pillow decodes only now
            raise InputError(f"{name}: not a readable image: {error}") from error
    if not isinstance(image, np.ndarray):
        raise InputError(
            f"expected an array or a PIL image with pixels, got {type(image).__name__}. "
            "For a file, call the inferencer itself."
        )
    pixels = np.atleast_3d(image)
    is_image = image.ndim in (2, 3) and image.size and pixels.shape[2] in (1, 3, 4)
    if not is_image or image.dtype.kind != "u" or image.itemsize > 2:
        raise InputError(
            f"expected a uint8 or uint16 (H, W, 3) BGR array, got {image.dtype} {image.shape}"
        )
    pixels = to_8_bits(pixels[..., :3], pixel_range)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels

import struct
import zlib
from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets.formats.images import read_image, read_image_size, read_pixels, to_8_bits
from mmxconn.errors import InputError

DEEP = np.random.default_rng(0).integers(0, 2**16, (6, 8, 4)).astype(np.uint16)


@pytest.mark.parametrize(("suffix", "channels"), [*product(["png", "tif"], [1, 3, 4]), ("ppm", 3)])
def test_sixteen_bits_are_kept_until_the_range_is_applied(tmp_path, suffix, channels):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), DEEP[..., :channels])
    expected = DEEP[..., [0, 0, 0] if channels == 1 else [0, 1, 2]]
    assert np.array_equal(read_pixels(path), expected)
    assert np.array_equal(read_image(path), expected >> 8)
    assert np.array_equal(read_image(path, pixel_range=(0, 4095)), (expected >> 4).clip(0, 255))


def test_sixteen_bit_colour_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    body = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    png = cv2.imencode(".png", DEEP[..., :3])[1].tobytes()
    (path := tmp_path / "a.png").write_bytes(png[:33] + chunk + png[33:])
    assert read_image_size(path) == (6, 8)
    assert np.array_equal(read_pixels(path), np.rot90(DEEP[..., :3], -1))


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_sixteen_bit_colour_tiff_is_turned_upright(tmp_path, orientation, turns):
    pixels = DEEP[..., :3].astype("<u2")
    tags = {256: 8, 257: 6, 258: 16, 259: 1, 262: 2, 273: 8, 274: orientation, 277: 3, 278: 6}
    tags[279] = pixels.nbytes
    table = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + pixels.nbytes) + pixels.tobytes()
    (path := tmp_path / "a.tif").write_bytes(
        start + struct.pack("<H", len(tags)) + table + bytes(4)
    )
    assert np.array_equal(read_pixels(path), np.rot90(pixels[..., ::-1], turns))


def test_truncated_sixteen_bit_colour_is_named():
    png = cv2.imencode(".png", DEEP[..., :3])[1].tobytes()
    with pytest.raises(InputError, match=r"a\.png: not a readable image"):
        read_image("a.png", png[:-100])


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4"])
def test_the_ends_of_the_range_become_black_and_white(dtype):
    values = np.array([0, 7000, 7200, 7399, 65535], dtype)
    assert to_8_bits(values, (7000, 7399)).tolist() == [0, 0, 128, 255, 255]


def test_eight_bits_ignore_the_range():
    assert to_8_bits(np.uint8([3, 200]), (7000, 7399)).tolist() == [3, 200]

import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets.formats.jpeg_size import plain_jpeg_size


@pytest.mark.parametrize("seed", range(12))
def test_the_size_is_pillows_and_a_cut_header_has_none(tmp_path, seed):
    random, path = np.random.default_rng(seed), tmp_path / "a.jpg"
    size = tuple(random.integers(1, 700, 2).tolist())
    options = dict(progressive=seed % 2, comment=random.bytes(seed * 50))
    Image.new(("L", "RGB", "CMYK")[seed % 3], size).save(path, **options)
    assert plain_jpeg_size(path) == size
    path.write_bytes(path.read_bytes()[: random.integers(0, 100)])
    assert plain_jpeg_size(path) is None


def test_other_files_are_left_to_pillow(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (5, 9)).save(tmp_path / "turned.jpg", exif=exif)
    Image.new("L", (5, 9)).save(tmp_path / "png.jpg", "PNG")
    for name in ("turned.jpg", "png.jpg", "absent.jpg"):
        assert plain_jpeg_size(tmp_path / name) is None

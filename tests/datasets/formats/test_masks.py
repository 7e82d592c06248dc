import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets.formats.masks import read_mask
from mmxconn.errors import InputError

CLASSES = (np.arange(48)[:, None] // 16 + np.zeros(32, int)).astype(np.uint8)
LABELS = {0: 0, 1: 1, 2: 2, 255: 255}


def with_greys(path, indices, greys):
    image = Image.fromarray(indices)
    image.putpalette(np.repeat(greys, 3).tolist())
    image.save(path)
    return path


@pytest.mark.parametrize("ids", [(0, 1, 2), (0, 100, 200), (7, 26, 255)])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (2, 1, 0)])
def test_an_optimised_grey_mask_keeps_its_ids(tmp_path, ids, order):
    indices = np.argsort(order).astype(np.uint8)[CLASSES]
    path = with_greys(tmp_path / "a.png", indices, np.take(ids, order))
    assert np.array_equal(read_mask(path, {id: n for n, id in enumerate(ids)}), CLASSES)


@pytest.mark.parametrize("greys", [(0, 128, 255), (255, 60, 0), (0, 0, 0)])
def test_greys_that_only_show_the_indices_are_not_ids(tmp_path, greys):
    assert np.array_equal(
        read_mask(with_greys(tmp_path / "a.png", CLASSES, greys), LABELS), CLASSES
    )


def test_an_optimised_mask_with_an_unknown_id_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"unknown label values \[7\]"):
        read_mask(with_greys(tmp_path / "a.png", CLASSES, (7, 1, 0)), LABELS)


def test_an_optimised_mask_of_0_and_255_stays_unlabelled(tmp_path):
    Image.fromarray(CLASSES == 1).save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png", LABELS), (CLASSES == 1) * 255)


@pytest.mark.parametrize("kind", ["u1.tif", "u2.tif", "f4.tif", "u1.bmp", "u1.gif", "u1.pgm"])
def test_masks_in_other_file_formats(tmp_path, kind):
    Image.fromarray((CLASSES * 9).astype(kind[:2])).save(tmp_path / kind)
    assert np.array_equal(read_mask(tmp_path / kind, {0: 0, 9: 1, 18: 2}), CLASSES)


def test_a_jpeg_mask_can_only_be_black_and_white(tmp_path):
    disc = np.hypot(*np.mgrid[-20:20, -20:20]) < 13
    Image.fromarray(disc * np.uint8(255)).save(tmp_path / "a.jpg")
    assert np.array_equal(read_mask(tmp_path / "a.jpg", {0: 0, 255: 1}), disc)
    for values in (CLASSES, CLASSES * 127):
        Image.fromarray(values).save(tmp_path / "a.jpg")
        with pytest.raises(InputError, match="JPEG changes"):
            read_mask(tmp_path / "a.jpg", {0: 0, 255: 1})

import cv2
import numpy as np
import pytest

from mmxconn.datasets import FolderDataset
from mmxconn.datasets.pixel_range import measure_pixel_range
from mmxconn.errors import InputError


@pytest.fixture
def source(tmp_path):
    def source(low, high, factor=1, channels=1, dtype=np.uint16, hot=None):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        root.mkdir()
        for seed in range(3):
            pixels = np.random.default_rng(seed).integers(low, high, (30, 40, channels)) * factor
            if hot:
                pixels[0, 0], pixels[-5:] = hot, 0
            cv2.imwrite(str(root / f"{seed}.png"), pixels.astype(dtype))
            (root / f"{seed}.txt").write_text("0 .5 .5 .5 .5")
        options = dict(images=".", boxes=".", box_classes=["a"], test_share=0, val_share=0)
        return FolderDataset(data_root=str(root), **options)

    return source


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (dict(low=0, high=30, dtype=np.uint8), (0, 65535)),
        (dict(low=3000, high=50000), (0, 65535)),
        (dict(low=10, high=50, factor=257), (0, 65535)),
        (dict(low=60, high=900), (0, 1023)),
        (dict(low=60, high=900, hot=60000), (0, 1023)),
        (dict(low=60, high=3000, channels=3), (0, 4095)),
    ],
    ids=range(6),
)
def test_the_range_is_the_cameras(source, options, expected):
    assert measure_pixel_range([source(**options)]) == expected


def test_a_narrow_range_is_spread_out(source):
    low, high = measure_pixel_range([source(29000, 29400, hot=40000), source(0, 9, dtype=np.uint8)])
    assert 28900 < low < 29000 and 29400 < high < 29500


def test_sources_share_a_range_unless_it_leaves_one_flat(source):
    assert measure_pixel_range([source(0, 1000), source(0, 4000)]) == (0, 4095)
    with pytest.raises(InputError, match=r"would be left flat.*pixel_range"):
        measure_pixel_range([source(0, 1000), source(0, 60000)])


def test_a_learnt_range_is_kept_while_it_suits_the_images(source):
    learnt = [(7000, 9000)]
    assert measure_pixel_range([source(7500, 8200)], learnt) == (7000, 9000)
    assert measure_pixel_range([source(0, 30, dtype=np.uint8)], learnt) == (7000, 9000)
    for clipped_or_flat in (source(6000, 8000), source(8000, 9500), source(8000, 8100)):
        chosen = measure_pixel_range([clipped_or_flat], learnt)
        assert chosen == measure_pixel_range([clipped_or_flat]) != (7000, 9000)

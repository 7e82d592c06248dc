import numpy as np

from mmxconn.datasets.transforms import RandomColours

IMAGE = np.random.default_rng(0).integers(60, 190, (8, 9, 3), np.uint8)


def changed(image, **limits):
    np.random.seed(0)
    still = dict(brightness=0, contrast=1, saturation=1, tint=1)
    return RandomColours(**still | limits)(dict(img=image))["img"]


def test_each_setting_changes_only_what_it_names():
    assert np.array_equal(changed(IMAGE[:, ::-1]), IMAGE[:, ::-1])
    (shift,) = np.unique(changed(IMAGE, brightness=40).astype(int) - IMAGE)
    assert 0 < abs(shift) <= 40
    grey = IMAGE[..., :1].repeat(3, axis=2)
    assert np.array_equal(changed(grey, saturation=2), grey)
    assert not np.array_equal(changed(IMAGE, saturation=2), IMAGE)
    assert np.ptp(changed(grey, contrast=2), axis=2).max() == 0
    assert np.ptp(changed(grey, tint=1.5), axis=2).min() > 0

import warnings

import torch
from mmdet.models.task_modules import MlvlPointGenerator

from mmxconn.compat.point_grid import PointGrid


def test_it_gives_mmdets_points_without_a_warning():
    sizes, strides = [(3, 5), (2, 3)], [8, 16]
    expected = MlvlPointGenerator(strides).grid_priors(sizes, device="cpu", with_stride=True)
    torch.set_warn_always(True)  # or torch warns only the first time in a process
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            found = PointGrid(strides).grid_priors(sizes, device="cpu", with_stride=True)
    finally:
        torch.set_warn_always(False)
    torch.testing.assert_close(found, expected)

"""Balls on a field: one source boxes them, one has their masks, and one has no labels."""

import cv2
import numpy as np
import pytest

CONFIG = """
_base_ = "mmxconn::xconn/own_data.py"
data_root = {root!r}
sources = dict(
    boxed=dict(dataset=dict(images="boxed/images", boxes="boxed/labels", box_classes=["ball"])),
    masked=dict(
        dataset=dict(
            images="masked/images", masks="masked/masks", mask_classes=["sky", "grass", "ball"]
        )
    ),
    plain=dict(dataset=dict(images="plain/images")),
)
source_defaults = dict(scale=1.0, patches=dict(size=(64, 64), count=1))
# So low that teachers of a few iterations have something to say.
completion = dict(sam=None, box_score=0.01, doubt_score=0.01, pixel_probability=0.3)
model = dict(
    precision="fp32",
    backbone=dict(widths=(4, 4, 8, 8, 8), pretrained=None),
    rpn_head=dict(in_channels=8, feat_channels=8),
    decode_head=dict(in_channels=8, channels=16),
    test_cfg=dict(rpn=dict(max_per_img=5)),
)
num_workers = 0
train_cfg = dict(max_iters=6, interval=dict(default=1))
single_task = dict(det=dict(train_cfg=dict(max_iters=2)), seg=dict(train_cfg=dict(max_iters=2)))
default_hooks = dict(checkpoint=dict(interval=3), curves=None)
"""


def write_fields(root):
    """Each 96x64 image has a ball of radius 10 at (20 + its number, 30), and two that touch."""
    random = np.random.default_rng(0)
    for source in ("boxed", "masked", "plain"):
        for kind in ("images", "labels", "masks"):
            (root / source / kind).mkdir(parents=True)
        for number in range(8):
            mask = np.zeros((64, 96), np.uint8)
            mask[32:] = 1
            centres = [(20 + number, 30), (60, 40), (79, 40)]
            for centre in centres:
                cv2.circle(mask, centre, 10, 2, -1)
            colours = random.integers(0, 256, (3, 3), np.uint8)
            name = f"{source}{'abcdefgh'[number]}"
            cv2.imwrite(str(root / source / f"images/{name}.png"), colours[mask])
            cv2.imwrite(str(root / source / f"masks/{name}.png"), mask)
            lines = (f"0 {x / 96} {y / 64} {21 / 96} {21 / 64}\n" for x, y in centres)
            (root / source / f"labels/{name}.txt").write_text("".join(lines))
    (root / "fields.py").write_text(CONFIG.format(root=str(root)))
    return root / "fields.py"


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    return write_fields(tmp_path_factory.mktemp("fields"))


@pytest.fixture
def own_fields(tmp_path):
    """For a test that changes the files."""
    return write_fields(tmp_path / "data")

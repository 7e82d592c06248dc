"""Small folders of drawn squares, as a user's own data, and a narrow model for them."""

import numpy as np
from PIL import Image

from mmxconn.apis.config_files import load_config

_CONFIG = """
_base_ = "mmxconn::xconn/own_data.py"
model = dict(
    precision="fp32",
    backbone=dict(widths=(4, 4, 8, 8, 8), pretrained=None),
    rpn_head=dict(feat_channels=8),
    decode_head=dict(channels=16),
)
multi_class = dict(model=dict(test_cfg=dict(rpn=dict(max_per_img=30))))
source_defaults = dict(patches=dict(size=(64, 64), count=1))
num_workers = 0
train_cfg = dict(max_iters=4, interval=1)
single_task = dict(det=dict(train_cfg=dict(max_iters=2)), seg=dict(train_cfg=dict(max_iters=2)))
default_hooks = dict(curves=False)
"""


def write_squares(folder, classes, count=12, size=(96, 64)):
    """Noise with a square of each class. Mask id 0 is what lies around them."""
    random = np.random.default_rng([*folder.name.encode()])
    for name in ("images", "boxes", "masks"):
        (folder / name).mkdir(parents=True)
    width, height = size
    for _ in range(count):
        name = "".join(random.choice(list("abcdefgh"), 8))
        image = random.integers(0, 80, (height, width, 3), np.uint8)
        mask, rows = np.zeros((height, width), np.uint8), []
        for label in range(len(classes)):
            side = int(random.integers(width // 5, width // 3))
            x, y = label * width // 3, int(random.integers(height - side))
            image[y : y + side, x : x + side, label] = 255
            mask[y : y + side, x : x + side] = label + 1
            shares = np.array([x + side / 2, y + side / 2, side, side]) / [*size, *size]
            rows.append(" ".join(map(str, [label, *shares])))
        Image.fromarray(image).save(folder / f"images/{name}.png")
        Image.fromarray(mask).save(folder / f"masks/{name}.png")
        (folder / f"boxes/{name}.txt").write_text("\n".join(rows))
    return dict(data_root=str(folder), images="images")


def box_source(folder, classes, *, count=12, size=(96, 64), **source):
    files = write_squares(folder, classes, count, size)
    return dict(dataset=dict(files, boxes="boxes", box_classes=classes), **source)


def mask_source(folder, classes, **source):
    files = write_squares(folder, classes[1:])
    return dict(dataset=dict(files, masks="masks", mask_classes=classes), **source)


def own_config(folder, sources, options=None):
    (folder / "mine.py").write_text(f"{_CONFIG}\nsources = {sources!r}\n", encoding="utf-8")
    return load_config(folder / "mine.py", options, folder / "runs" / "mine")

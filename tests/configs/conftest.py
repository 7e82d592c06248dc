import shutil

import numpy as np
import pytest
from PIL import Image

from tests.landscapes import write_birds


@pytest.fixture(scope="session")
def data_root(streets, tmp_path_factory):
    """Drawn data in the layout of each dataset that a config names."""
    root = shutil.copytree(streets, tmp_path_factory.mktemp("layouts") / "data")
    write_birds(root / "birds")
    images = map(Image.open, sorted(root.glob("cityscapes/leftImg8bit/*/*/*.png")))
    mask = Image.fromarray(
        np.tile(np.arange(384, dtype=np.uint16) // 32, (192, 1)).astype(np.uint8)
    )
    annotation = "Objects with ground truth : 1\nBounding box for object 1 : (20, 9) - (80, 180)\n"
    for folder in ("train", "trainannot", "val", "valannot"):
        (root / "CamVid" / folder).mkdir(parents=True)
        for video in "ab":
            (mask if "annot" in folder else next(images)).save(
                root / "CamVid" / folder / f"{video}_0.png"
            )
    for folder in ("PNGImages", "Annotation", "PedMasks"):
        (root / "PennFudanPed" / folder).mkdir(parents=True)
    for name in "abc":
        next(images).save(root / f"PennFudanPed/PNGImages/{name}.png")
        (root / f"PennFudanPed/Annotation/{name}.txt").write_text(annotation)
        mask.point(lambda value: value == 1).save(root / f"PennFudanPed/PedMasks/{name}_mask.png")
    (root / "PennFudanPed/train.txt").write_text("a\nb\n")
    (root / "PennFudanPed/test.txt").write_text("c\n")
    for folder in ("JPEGImages", "Annotations"):
        (root / "VOC2012" / folder).mkdir(parents=True)
    next(images).convert("RGB").save(root / "VOC2012/JPEGImages/a.jpg")
    corners = "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>60</xmax><ymax>150</ymax></bndbox>"
    objects = "".join(
        f"<object><name>{name}</name>{corners}</object>" for name in ("person", "dog")
    )
    (root / "VOC2012/Annotations/a.xml").write_text(f"<annotation>{objects}</annotation>")
    return str(root)

"""A small cascade head, its inputs, and a small dataset in VOC's format."""

import pickle

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from mmxconn.models import ChainedCascadeRoIHead

STAGES = [
    dict(roi_size=2),
    dict(roi_size=(3, 2), context=0.5),
    dict(roi_size=2, context=1.7),
]
CLASSES = ("bird", "cat", "dog")  # drawn blue, green and red


def small_head(**changes):
    torch.manual_seed(0)
    settings = dict(
        num_classes=2,
        in_channels=4,
        featmap_strides=[8],
        tower=dict(type="LightTower", channels=6, out_channels=8),
        stages=STAGES,
        precision="fp32",
    )
    head = ChainedCascadeRoIHead(**{**settings, **changes})
    head.init_weights()
    for stage in head.stages:
        if stage.classifier is not None:
            torch.nn.init.normal_(stage.classifier.weight, std=3)  # so that scores differ
    return head


def boxes(rows):
    return torch.tensor(rows, dtype=torch.float).view(-1, 4)


def sample(objects=(), labels=None, ignored=(), shape=(64, 80)):
    labels = torch.tensor(labels or [0] * len(objects), dtype=torch.long)
    return DetDataSample(
        metainfo=dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0)),
        gt_instances=InstanceData(bboxes=boxes(objects), labels=labels),
        ignored_instances=InstanceData(bboxes=boxes(ignored)),
    )


def random_proposals(count):
    corners = torch.rand(count, 2) * 40
    return InstanceData(bboxes=torch.cat([corners, corners + 8 + torch.rand(count, 2) * 16], dim=1))


def write_voc(root, photos=12):
    """Two coloured boxes a photo, and proposals that include them, as VOCdevkit/ holds them."""
    generator = np.random.default_rng(0)
    (root / "proposals").mkdir(parents=True)
    for year, split in (("2007", "trainval"), ("2012", "trainval"), ("2007", "test")):
        folder = root / f"VOC{year}"
        for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        names = [f"{year}_{split}_{n}" for n in range(photos if split == "trainval" else 3)]
        (folder / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(names))
        proposals = {}
        for name in names:
            corners = generator.integers(2, 14, (2, 2)) + np.array([[0, 0], [36, 16]])
            objects = np.hstack([corners, corners + generator.integers(18, 24, (2, 2))])
            _write_photo(folder, name, objects, generator.integers(len(CLASSES), size=2))
            corners = generator.integers(0, 40, (6, 2))
            others = np.hstack([corners, corners + 10])
            proposals[f"JPEGImages/{name}.jpg"] = dict(bboxes=np.vstack([objects, others]))
        (root / "proposals" / f"voc{year}_{split}.pkl").write_bytes(pickle.dumps(proposals))


def _write_photo(folder, name, objects, labels):
    image, xml = np.zeros((64, 80, 3), np.uint8), ""
    for (left, top, right, bottom), label in zip(objects, labels, strict=True):
        image[top:bottom, left:right, label] = 255
        corners = dict(xmin=left, ymin=top, xmax=right, ymax=bottom)
        box = "".join(f"<{key}>{value + 1}</{key}>" for key, value in corners.items())
        xml += f"<object><name>{CLASSES[label]}</name><bndbox>{box}</bndbox></object>"
    cv2.imwrite(str(folder / "JPEGImages" / f"{name}.jpg"), image)
    size = "<size><width>80</width><height>64</height></size>"
    (folder / "Annotations" / f"{name}.xml").write_text(f"<annotation>{size}{xml}</annotation>")


def rescale_pipelines(settings, scale):
    """Give every `Resize` in a config this scale, and load data in the process itself."""
    if isinstance(settings, dict):
        if settings.get("type") == "Resize":
            settings["scale"] = scale
        if "num_workers" in settings:
            settings["num_workers"] = 0
    if isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            rescale_pipelines(value, scale)

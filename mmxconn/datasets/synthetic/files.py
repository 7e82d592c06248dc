"""Writes drawn scenes in the folder trees and file formats of the two downloads."""

import struct
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import scipy.io
from PIL import Image

from mmxconn.datasets.formats.caltech.seq import HEADER_SIZE, MAGIC
from mmxconn.datasets.synthetic.streets import Person, StreetScene

_JPEG = 102
_OBJECT = np.dtype([(field, object) for field in ("id", "pos", "occl", "lock", "posv")])


def write_seq(path: Path, jpegs: Sequence[bytes], width: int, height: int) -> None:
    header = bytearray(HEADER_SIZE)
    struct.pack_into("<I24sii", header, 0, MAGIC, "Norpix seq".encode("utf-16-le"), 3, HEADER_SIZE)
    size = width * height * 3
    struct.pack_into(
        "<9Id", header, 548, width, height, 24, 8, size, _JPEG, len(jpegs), 0, size, 30
    )
    frames = (struct.pack("<I", len(jpeg) + 4) + jpeg + bytes(8) for jpeg in jpegs)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + b"".join(frames))


def write_vbb(path: Path, frames: Sequence[Sequence[Person]], labels: Sequence[str] = ()) -> None:
    """The n-th person of each frame has id n, and the n-th of `labels` or else `person`."""
    lists = np.empty((1, len(frames)), object)
    for number, people in enumerate(frames):
        rows = [
            (n, p.box.astype(float), float(p.occluded), 0.0, p.visible_box * float(p.occluded))
            for n, p in enumerate(people, start=1)
        ]
        lists[0, number] = np.array([rows], _OBJECT) if rows else np.empty((0, 0))
    count = max(map(len, frames))
    names = np.array([[*labels, *["person"] * count][: count or 1]], object)
    path.parent.mkdir(parents=True, exist_ok=True)
    video = dict(nFrame=len(frames), objLists=lists, maxObj=count, objLbl=names)
    scipy.io.savemat(path, {"A": video, "vers": 1.4}, appendmat=False)


def write_caltech(root: Path, *, train_scenes: int, test_scenes: int, seed: int = 0) -> None:
    """One video for each of the 11 sets, of so many scenes.

    A scene stands still for as many frames as the dataset's sampling skips.
    """
    random = np.random.default_rng([seed, 0])
    for number in range(11):
        scene_count, repeats = (train_scenes, 3) if number < 6 else (test_scenes, 30)
        jpegs, people = [], []
        for _ in range(scene_count):
            scene = StreetScene(640, 480, random)
            jpeg = cv2.imencode(".jpg", scene.image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
            jpegs += [jpeg] * repeats
            people += [scene.people] * repeats
        write_seq(root / f"set{number:02}" / "V000.seq", jpegs, 640, 480)
        write_vbb(root / "annotations" / f"set{number:02}" / "V000.vbb", people)


def write_cityscapes(root: Path, *, frames_per_city: int, seed: int = 0) -> None:
    """Five cities to train on and one to test on, in frames of 384x192."""
    random = np.random.default_rng([seed, 1])
    for number, split in enumerate(["train"] * 5 + ["val"]):
        city = f"city{number}"
        for frame in range(frames_per_city):
            scene = StreetScene(384, 192, random)
            for folder, ending, pixels in (
                ("leftImg8bit", "leftImg8bit", scene.image[..., ::-1]),
                ("gtFine", "gtFine_labelIds", scene.label_ids),
                ("gtFine", "gtFine_instanceIds", scene.instance_ids),
            ):
                path = root / folder / split / city / f"{city}_{frame:06}_000019_{ending}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(path, compress_level=1)

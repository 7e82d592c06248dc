"""What report.html adds to a test's time, and how large it and its tallies get. Synthetic data.

The model is the fast preset after two updates, so nearly all of its boxes and pixels are wrong.
The memory is that of the tallies alone, on very small masks.
"""

import argparse
import pickle
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test
from mmxconn.apis.train import train
from mmxconn.report.box_tally import BoxTally
from mmxconn.report.hook import ReportHook
from mmxconn.report.pixel_tally import PixelTally

_CONFIG = """
_base_ = "mmxconn::xconn/own_data_fast.py"
completion = None
sources = dict(shapes=dict(dataset={dataset!r}, scale=1.0, batch_size=1))
train_cfg = dict(max_iters=2)
default_hooks = dict(curves=False)
num_workers = 0
"""
_SIZE = np.array([320, 240])


def write_images(folder: Path, count: int, classes: int, seed: int) -> dict[str, str]:
    """Eight coloured boxes in each."""
    random, kinds = np.random.default_rng(seed), ("images", "boxes", "masks")
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
    for number in range(count):
        image, rows = np.full((*_SIZE[::-1], 3), 90, np.uint8), []
        mask = np.zeros(image.shape[:2], np.uint8)
        for label in random.integers(classes, size=8).tolist():
            start, sides = random.integers(_SIZE - 60), random.integers(15, 60, 2)
            cv2.rectangle(image, start, start + sides, random.integers(256, size=3).tolist(), -1)
            cv2.rectangle(mask, start, start + sides, [label], -1)
            rows.append(" ".join(map(str, [label, *(start + sides / 2) / _SIZE, *sides / _SIZE])))
        cv2.imwrite(str(folder / f"images/{number}.jpg"), image)
        cv2.imwrite(str(folder / f"masks/{number}.png"), mask)
        (folder / f"boxes/{number}.txt").write_text("\n".join(rows))
    return {kind: f"{folder.name}/{kind}" for kind in kinds}


def time_in_a_test(folder: Path, images: int, classes: int) -> None:
    names = [f"class {number}" for number in range(classes)]
    dataset = dict(
        write_images(folder / "train", 20, classes, seed=0),
        test=write_images(folder / "test", images, classes, seed=1),
        data_root=str(folder),
        box_classes=names,
        mask_classes=names,
    )
    (folder / "shapes.py").write_text(_CONFIG.format(dataset=dataset))
    cfg = load_config(folder / "shapes.py", None, folder / "run")
    checkpoint = train(cfg) / "final.pth"
    spent = dict.fromkeys(
        ("before_test_epoch", "after_test_iter", "after_test_epoch", "write"), 0.0
    )

    def timed(name: str, method: Callable) -> Callable:
        def call(*arguments: Any, **named: Any) -> None:
            start = time.process_time()
            method(*arguments, **named)
            spent[name] += time.process_time() - start

        return call

    for name in spent:
        setattr(ReportHook, name, timed(name, getattr(ReportHook, name)))
    start = time.process_time()
    test(cfg, checkpoint)
    report, whole = sum(spent.values()), time.process_time() - start
    print(
        f"\n{images:,} images, {classes} classes: the test takes {whole - report:.1f} s of CPU. "
        f"The report adds {report:.2f} s ({report / (whole - report):.1%}), {spent['write']:.2f} s "
        f"of it to write {(folder / 'run/report.html').stat().st_size / 1e6:.1f} MB."
    )


def memory_of_tallies(images: int, classes: int) -> None:
    random = np.random.default_rng(0)
    boxes, pixels = BoxTally([0.5] * classes), PixelTally(classes)
    for index in range(images):
        starts = random.random((20, 2)) * 500
        labels, scores = random.integers(classes, size=20), random.random(20)
        rows = np.column_stack([starts, starts + 60, labels, scores])
        boxes.add(index, rows[:8], rows[4:])
        pixels.add(index, *random.integers(classes, size=(2, 6, 8)))
        if index + 1 in (images // 100, images):
            boxes.finish()
            size = len(pickle.dumps((boxes, pixels))) / 1e6
            print(f"{index + 1:,} images, {classes} classes: the tallies hold {size:.1f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("time", "memory"))
    parser.add_argument("--images", type=int, help="default: 1,000 for time, 100,000 for memory")
    parser.add_argument("--classes", type=int, default=150)
    args = parser.parse_args()
    if args.what == "memory":
        memory_of_tallies(args.images or 100_000, args.classes)
        return
    with tempfile.TemporaryDirectory() as folder:
        time_in_a_test(Path(folder), args.images or 1000, args.classes)


if __name__ == "__main__":
    main()

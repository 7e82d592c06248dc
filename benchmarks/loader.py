"""Times a loader worker on 12-megapixel JPEGs, in milliseconds of CPU time for each photo.

`Whole` decodes all pixels at each draw, and `Reduced` only what the scale needs, as a run does
once its frame cache is full. `Storing` also fills the cache, and `Cached` is every later draw.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import cv2
from tabulate import tabulate
from workloads.photos import BOX_CLASSES, MASK_CLASSES, labels, write_photos

from mmxconn.datasets import FolderDataset
from mmxconn.datasets.frame_cache import FrameCache
from mmxconn.datasets.made_labels import write_index
from mmxconn.datasets.sampling.seeding import seed_generators
from mmxconn.engine.allocator import reuse_freed_memory

SIZE, PHOTOS = (4000, 3000), 3


def frames(root: Path, kind: str, scale: float, first: list[dict]) -> FolderDataset:
    """With the pipeline of own_data.py."""
    if kind == "made":
        first = [*first, dict(type="mmxconn.AddMadeLabels", folder=str(root), tasks=["det", "seg"])]
    patches = dict(size=(256, 256), count=2, zoom=(0.75, 1.3), focus=0.5, scale=scale)
    pipeline = [
        *first,
        dict(type="mmxconn.RandomPatches", **patches),
        dict(type="mmdet.RandomFlip", prob=0.5),
        dict(type="mmxconn.PackMultiTaskInputs"),
    ]
    own = labels("masks" if kind == "masks" else "boxes")
    return FolderDataset(
        data_root=str(root), images="images", test_share=0, val_share=0, pipeline=pipeline, **own
    )


def write_made_labels(root: Path) -> None:
    images = [
        (
            dict(name=frame["img_id"], digest="", mask=f"masks/{Path(frame['img_path']).stem}.png"),
            [((100, 100, 500, 500), 0, False)],
        )
        for frame in frames(root, "boxes", 1, []).frames()
    ]
    classes: dict = dict(box_classes=BOX_CLASSES, mask_classes=MASK_CLASSES)
    write_index(root, images, known_classes=[True] * 3, label_groups=[], **classes)


def milliseconds(dataset: FolderDataset, passes: int = 1) -> float:
    seed_generators(0)
    times = []
    for index in list(range(len(dataset))) * passes:
        start = time.process_time()
        dataset[index]
        times.append(time.process_time() - start)
    return 1000 * statistics.mean(times)


def measure(root: Path, kind: str, scale: float) -> list[float]:
    # Behind a transform that it doesn't know, a dataset loads whole frames.
    whole = milliseconds(frames(root, kind, scale, [dict(type="mmdet.RandomFlip", prob=0.0)]))
    dataset = frames(root, kind, scale, [])
    reduced = milliseconds(dataset)
    dataset.frame_cache = FrameCache(root / "cache", 1e9)
    first, later = milliseconds(dataset), milliseconds(dataset, passes=4)
    dataset.frame_cache.clear()
    return [whole, reduced, first, later]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path, help="a folder of small photos, such as VOC's")
    parser.add_argument("--scales", type=float, nargs="+", default=[0.16, 0.34, 1])
    parser.add_argument("--quality", type=int, default=92, help="of the JPEGs")
    args = parser.parse_args()
    cv2.setNumThreads(0)  # as in a worker
    reuse_freed_memory()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMXCONN_CACHE"] = scratch
        for kinds in (["boxes", "masks", "made"], ["turned"]):
            root = Path(scratch, kinds[0])
            turned = "turned" in kinds
            write_photos(root, args.tiles, SIZE, PHOTOS, quality=args.quality, turned=turned)
            write_made_labels(root)
            rows += [[k, s, *measure(root, k, s)] for k in kinds for s in args.scales]
        megabytes = statistics.mean(f.stat().st_size for f in root.glob("images/*")) / 1e6
    print(f"JPEGs of {SIZE[0]}x{SIZE[1]} and {megabytes:.1f} MB")
    header = ["Labels", "Scale", "Whole", "Reduced", "Storing", "Cached"]
    print(tabulate(rows, header, "github", ("", "g", ".0f", ".0f", ".0f", ".1f")))


if __name__ == "__main__":
    main()

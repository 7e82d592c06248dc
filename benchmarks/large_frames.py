"""Time and peak memory for frames of growing size, and the label errors at tile seams."""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

from mmxconn.apis import MultiTaskInferencer
from mmxconn.datasets.formats.images import read_image

_SIZES = ((2808, 1872), (5616, 3744))
_MOSAIC = (4, 5)  # rows and columns of CamVid frames
_NEAR_A_SEAM, _SHIFTS = 32, 6


def cost(checkpoint: Path, photo: Path, size: tuple[int, int], precision: str) -> list:
    inferencer = MultiTaskInferencer(checkpoint, scale=1, precision=precision)
    image = cv2.resize(read_image(photo), size)
    start = time.perf_counter()
    inferencer.predict(image)
    seconds, megapixels = time.perf_counter() - start, size[0] * size[1] / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return ["{}x{}".format(*size), seconds, seconds / megapixels, peak]


def seam_errors(checkpoint: Path, camvid: Path) -> list[float]:
    """On a mosaic of test frames, shifted so that the seams cross every part of a frame alike."""
    from mmxconn.datasets import CamVidDataset
    from mmxconn.datasets.tiling import Tiling

    dataset = CamVidDataset(data_root=str(camvid.absolute()), split="test")
    indices = np.linspace(0, len(dataset) - 1, np.prod(_MOSAIC)).astype(int).reshape(_MOSAIC)
    frames = [[dataset.load_frame(index) for index in row] for row in indices.tolist()]
    image, truth = (
        np.vstack([np.hstack([frame[key] for frame in row]) for row in frames])
        for key in ("img", "gt_seg_map")
    )
    near = np.zeros(truth.shape, bool)
    for view in (near, near.T):
        for span in Tiling().spans(len(view))[1:]:
            view[span.own_start - _NEAR_A_SEAM : span.own_start + _NEAR_A_SEAM] = True
    inferencer, wrong, counted = MultiTaskInferencer(checkpoint, scale=1), np.zeros(2), np.zeros(2)
    for step in range(_SHIFTS):
        shift = np.array(truth.shape) // _MOSAIC * step // _SHIFTS
        pixels, labels = (np.roll(each, shift, axis=(0, 1)) for each in (image, truth))
        differs = inferencer.predict(pixels, "seg").label_map != labels
        parts = [part & (labels != 255) for part in (near, ~near)]
        wrong += [differs[part].sum() for part in parts]
        counted += [part.sum() for part in parts]
    return (100 * wrong / counted).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--photo", type=Path, help="to time, resized to each size")
    parser.add_argument("--camvid", type=Path, help="for the seams, with a model of CamVid")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    if args.photo:
        rows = []
        for size in _SIZES:  # a process for each, since a peak can't be reset
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                job = pool.submit(cost, args.checkpoint, args.photo, size, args.precision)
                rows.append(job.result())
        print(
            tabulate(rows, ["Frame", "Seconds", "For each megapixel", "Peak GB"], "github", ".2f")
        )
    if args.camvid:
        header = ["Wrong labels, %", f"Within {_NEAR_A_SEAM} px of a seam", "Elsewhere"]
        print(
            tabulate(
                [["tiled", *seam_errors(args.checkpoint, args.camvid)]], header, "github", ".2f"
            )
        )


if __name__ == "__main__":
    main()

"""Time the miss rate evaluator on real files, and print a Markdown table."""

import argparse
import importlib
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

from mmxconn.datasets.formats.boxes.box_tables import Detections, GroundTruth
from mmxconn.datasets.formats.boxes.citypersons import PEDESTRIAN
from mmxconn.datasets.formats.boxes.coco_results import write_coco_results
from mmxconn.evaluation.loading import load_detections, load_ground_truth
from mmxconn.evaluation.protocols import CITYPERSONS
from mmxconn.evaluation.scoring import score

ROOT = Path(__file__).parents[1]
TOOL = ROOT / "tools/miss_rate.py"

Row = tuple[str, str]


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def miss_rates(ground_truth: GroundTruth, detections: Detections) -> list[float]:
    return [result.miss_rate for result in score(ground_truth, detections, CITYPERSONS)]


def read_and_score(ground_truth: GroundTruth, path: Path) -> list[float]:
    return miss_rates(ground_truth, load_detections(path, ground_truth))


def against_reference(ground_truth: GroundTruth, detections: Detections) -> Iterator[Row]:
    """Both start from boxes already in memory, in the form that suits them."""
    # By path, because an installed package named `tests` would hide the project's folder.
    sys.path.insert(0, str(ROOT / "tests/evaluation"))
    reference = importlib.import_module("reference")
    images = reference.to_images(ground_truth, detections, PEDESTRIAN)

    def per_box() -> list[float]:
        return [
            reference.miss_rate(images, CITYPERSONS.name, subset.height, subset.visibility)
            for subset in CITYPERSONS.subsets
        ]

    vectorised = partial(miss_rates, ground_truth, detections)
    if not all(map(math.isclose, per_box(), vectorised())):
        sys.exit(f"the scores differ: {per_box()} and {vectorised()}")
    slow, fast = median_seconds(per_box), median_seconds(vectorised, repeats=25)
    yield "CityPersons, four subsets: per-box Python reference", f"{1000 * slow:.0f} ms"
    yield "CityPersons, four subsets: mmxconn", f"{1000 * fast:.1f} ms ({slow / fast:.0f}x as fast)"


def scaling(ground_truth: GroundTruth, detections: Detections, folder: Path) -> Iterator[Row]:
    generator = np.random.default_rng(0)
    for copies in (1, 10):
        many = detections.select(np.tile(np.arange(len(detections.scores)), copies))
        many = replace(
            many,
            boxes=many.boxes * generator.uniform(0.99, 1.01, many.boxes.shape),
            scores=many.scores * generator.uniform(0.5, 1, many.scores.shape),
        )
        write_coco_results(folder / "results.json", many, ground_truth)
        work = partial(read_and_score, ground_truth, folder / "results.json")
        yield (
            f"Read and score {len(many.scores):,} detections",
            f"{1000 * median_seconds(work):.0f} ms, {peak_megabytes(work):.0f} MB",
        )


def whole_command(annotations: Path, results: Path, cache: Path) -> Iterator[Row]:
    def run(*options: str) -> None:
        command = [sys.executable, str(TOOL), str(annotations), str(results), *options]
        environment = {**os.environ, "MMXCONN_CACHE": str(cache)}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)

    title = f"Whole command on Caltech ({results.name}, nine subsets)"
    yield f"{title}, first run", f"{median_seconds(run, repeats=1):.2f} s"
    yield f"{title}, annotations cached", f"{median_seconds(run):.2f} s"
    with_plot = partial(run, "--plot", str(cache / "plot.png"))
    yield f"{title}, cached, with `--plot`", f"{median_seconds(with_plot, repeats=3):.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("citypersons", type=Path, help="holds anno_val.mat and val_detections.json")
    parser.add_argument("caltech_annotations", type=Path, help="the folder or its zip")
    parser.add_argument("caltech_results", type=Path, help="one detector's folder")
    args = parser.parse_args()
    ground_truth = load_ground_truth(args.citypersons / "anno_val.mat")
    detections = load_detections(args.citypersons / "val_detections.json", ground_truth)
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            *against_reference(ground_truth, detections),
            *scaling(ground_truth, detections, Path(scratch)),
            *whole_command(args.caltech_annotations, args.caltech_results, Path(scratch)),
        ]
    print(tabulate(rows, ["Work", "Median wall time"], tablefmt="github"))


if __name__ == "__main__":
    main()

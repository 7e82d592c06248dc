"""The time and memory that a test's default metrics take on a large, synthetic test set.

No model runs. Each image has 3 boxes, 100 detections of which one is right, and a mask of 12
classes. The metrics are fed and emptied as in a test.
"""

import argparse
import resource
import time

import torch

from mmxconn.engine.kept_results import KeptResults
from mmxconn.evaluation.metrics.box_scores import BoxScores
from mmxconn.evaluation.metrics.building import build_metric

CLASSES = [f"class{number}" for number in range(150)]


def drawn_sample(number: int) -> dict:
    corners = torch.rand(103, 2) * 500
    boxes = torch.hstack([corners, corners + 20 + torch.rand(103, 2) * 100])
    labels = torch.randint(len(CLASSES), (103,))
    boxes[3], labels[3] = boxes[0] + 2, labels[0]
    maps = torch.randint(12, (2, 1, 8, 8)) + number % (len(CLASSES) - 12)
    return dict(
        img_id=number,
        pred_instances=dict(bboxes=boxes[3:], labels=labels[3:], scores=torch.rand(100)),
        gt_instances=dict(bboxes=boxes[:3], labels=labels[:3]),
        pred_sem_seg=dict(data=maps[0]),
        gt_sem_seg=dict(data=maps[1]),
    )


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    images = parser.parse_args().images
    torch.manual_seed(0)
    types = ("mmxconn.MissRate", "mmseg.IoUMetric")
    metrics = [build_metric(dict(type=each), "drawn", dict(classes=CLASSES)) for each in types]
    kept = {each: KeptResults(each) for each in [*metrics, BoxScores("drawn", CLASSES)]}
    before, seconds = peak_megabytes(), dict.fromkeys(kept, 0.0)
    for number in range(images):
        sample = drawn_sample(number)
        for metric, results in kept.items():
            start = time.process_time()
            metric.process({}, [sample])
            results.put_away()
            seconds[metric] += time.process_time() - start
    for metric, results in kept.items():
        start = time.process_time()
        results.put_back()
        metric.compute_metrics(metric.results)
        metric.results = []
        seconds[metric] += time.process_time() - start
    for metric, total in seconds.items():
        print(f"{type(metric).__name__}: {1000 * total / images:.2f} ms of CPU for each image")
    print(f"{images:,} images: the peak memory grew by {peak_megabytes() - before:.0f} MB")


if __name__ == "__main__":
    main()

"""Times a training step with the default settings against the same layers run the stock way.

A step is forward, backward and the SGD update, on one 512x384 patch of noise. Each path has its own
process, since the allocator's settings are the process's, and they take turns.
"""

import argparse
import json
import multiprocessing
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path

from tabulate import tabulate

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "xconn" / "caltech_cityscapes.py"
TASKS = ("det", "seg")
STOCK, FP32, DEFAULT = "stock: fp32, NCHW", "mmxconn, precision='fp32'", "mmxconn, default"
PATHS = {
    STOCK: dict(precision="fp32", channels_last=False),
    FP32: dict(precision="fp32"),
    DEFAULT: {},
}
WARM_UP_STEPS = 2


def serve_steps(path: str, size: tuple[int, int], pipe: Connection) -> None:
    """Run a step for each task name that arrives, and send back its seconds."""
    import torch
    from mmengine.config import Config
    from mmengine.device import get_device
    from mmengine.optim import OptimWrapper
    from mmengine.structures import InstanceData, PixelData

    from mmxconn.engine.allocator import reuse_freed_memory
    from mmxconn.registry import MODELS

    if path != STOCK:
        reuse_freed_memory()
    cfg = Config.fromfile(CONFIG).model
    cfg.update(PATHS[path], backbone=dict(cfg.backbone, pretrained=None))
    model = MODELS.build(cfg).to(get_device())
    for stream in model.backbone.streams.values():
        stream.init_weights()
    optimizer = OptimWrapper(torch.optim.SGD(model.parameters(), lr=1e-5, momentum=0.9))

    from mmdet.structures import DetDataSample

    width, height = size
    for task in iter(pipe.recv, None):
        sample = DetDataSample(metainfo=dict(img_shape=(height, width)))
        if task == "det":
            box = torch.tensor([[20.0, 20, 70, 140]])
            sample.gt_instances = InstanceData(bboxes=box, labels=torch.tensor([0]))
        else:
            sample.gt_sem_seg = PixelData(data=torch.randint(18, (1, height, width)))
        image = torch.randint(256, (3, height, width), dtype=torch.uint8)
        start = time.perf_counter()
        model.train_step(dict(inputs=[image], data_samples=[sample]), optimizer)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        pipe.send(time.perf_counter() - start)


def measure(size: tuple[int, int], repeats: int) -> dict[str, dict[str, float]]:
    context = multiprocessing.get_context("spawn")
    pipes = {}
    for path in PATHS:
        pipes[path], far_end = context.Pipe()
        context.Process(target=serve_steps, args=(path, size, far_end), daemon=True).start()
        far_end.close()
    seconds: dict[str, dict[str, list[float]]] = {p: {t: [] for t in TASKS} for p in PATHS}
    for _ in range(WARM_UP_STEPS + repeats):
        for task in TASKS:
            for path, pipe in pipes.items():
                pipe.send(task)
                seconds[path][task].append(pipe.recv())
    return {
        path: {task: statistics.median(times[WARM_UP_STEPS:]) for task, times in by_task.items()}
        for path, by_task in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(512, 384), metavar=("W", "H"))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true", help="print the median seconds as JSON")
    args = parser.parse_args()
    medians = measure(args.size, args.repeats)
    if args.json:
        print(json.dumps(medians))
        return
    rows = [
        [path, *(f"{times[t]:.2f} s ({medians[STOCK][t] / times[t]:.2f}x)" for t in TASKS)]
        for path, times in medians.items()
    ]
    print(tabulate(rows, ["Path", "Detection step", "Segmentation step"], "github"))


if __name__ == "__main__":
    main()

"""Times a model against YOLO11n + PIDNet-S, and `predict` against the model alone.

The pair are bare networks with random weights, so accuracy is not compared. Ours is timed from a
decoded image to its boxes and label map. Each path has its own process, and the paths take turns.
It needs `pip install ultralytics`, which is AGPL and no dependency of mmxconn.
"""

import argparse
import io
import multiprocessing
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.predict import PredictJob
from mmxconn.datasets.formats.images import list_images, read_image
from mmxconn.datasets.scales import resize_image
from mmxconn.inference.video_file import VideoFile
from mmxconn.visualization.overlay import save_jpeg

SIZES = ((640, 480), (1920, 1080))
PAIR, PAIR_BF16 = "YOLO11n + PIDNet-S, fp32", "YOLO11n + PIDNet-S, bf16"
CHECKPOINT, INT8 = "Checkpoint", "int8 export, OpenVINO"
EXPORTS = {
    "fp32 export, ONNX Runtime": ("fp32.onnx", "onnxruntime"),
    "fp32 export, OpenVINO": ("fp32.onnx", "openvino"),
    "int8 export, ONNX Runtime": ("int8.onnx", "onnxruntime"),
    INT8: ("int8.onnx", "openvino"),
}
# How many frames a turn has. The first is a warm-up, since other processes have had the caches.
_FRAMES_A_TURN = dict(zip(SIZES, (6, 2), strict=True))


@dataclass(frozen=True)
class Setup:
    checkpoint: Path
    images: Path
    scratch: Path
    scale: float | None
    clock: Callable[[], float]
    job_frames: int


@cache
def _frames(setup: Setup, size: tuple[int, int], count: int) -> list[np.ndarray]:
    return [resize_image(read_image(path), *size) for path in list_images(setup.images)[:count]]


@cache
def _model(path: str, setup: Setup) -> Any:
    if path in (PAIR, PAIR_BF16):
        from workloads.pair import Pair

        return Pair(bf16=path == PAIR_BF16)
    if path == CHECKPOINT:
        return MultiTaskInferencer(setup.checkpoint, scale=setup.scale)
    name, engine = EXPORTS[path]
    return MultiTaskInferencer(setup.scratch / name, engine=engine)


def export_both(setup: Setup) -> None:
    from mmxconn.apis.export import export

    export(setup.checkpoint, setup.scratch / "fp32.onnx", scale=setup.scale)
    int8, photos = setup.scratch / "int8.onnx", [setup.images]
    print(export(setup.checkpoint, int8, scale=setup.scale, int8_images=photos), end="\n\n")


def turn(path: str, setup: Setup, size: tuple[int, int]) -> list[float]:
    model, seconds = _model(path, setup), []
    for frame in _frames(setup, size, _FRAMES_A_TURN[size]):
        given = model.as_input(frame) if path in (PAIR, PAIR_BF16) else frame
        began = setup.clock()
        model(given)
        seconds.append(setup.clock() - began)
    return seconds[1:]


def job_rates(path: str, setup: Setup) -> list[float]:
    """Frames a second: of the model alone, and of `predict` on a folder and on a video."""
    model, frames = _model(path, setup), _frames(setup, SIZES[0], setup.job_frames)
    folder, clip = setup.scratch / "frames", setup.scratch / "clip.mp4"
    with closing(VideoFile(clip, 30)) as video:
        for number, frame in enumerate(frames):
            save_jpeg(frame, folder / f"{number}.jpg")
            video.write(frame, number / 30)

    def rate(work: Callable, inputs: list) -> float:
        began = setup.clock()
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            work(inputs)
        return len(frames) / (setup.clock() - began)

    def alone(images: list[np.ndarray]) -> None:
        for first in range(0, len(images), model.batch_size):
            model.predict_batch(images[first : first + model.batch_size])

    alone(frames[: 2 * model.batch_size])  # a GPU chooses its kernels for each size of batch
    job = PredictJob(inferencer=model, out_dir=setup.scratch / path)
    return [rate(alone, frames), rate(job.run, [folder]), rate(job.run, [clip])]


def measure(setup: Setup, turns: int, exports: bool) -> str:
    import torch  # here, so that the exports' processes go without it

    from mmxconn.compat.devices import choose_device
    from mmxconn.models.precision import compute_dtype

    seconds: dict[tuple, list[float]] = defaultdict(list)
    # Where bf16 is emulated, that pair is several times slower, and no one would run it.
    has_bf16 = compute_dtype("auto", choose_device(None)) == torch.bfloat16
    pairs = (PAIR, PAIR_BF16) if has_bf16 else (PAIR,)
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {
            path: stack.enter_context(ProcessPoolExecutor(1, spawn))
            for path in (*pairs, CHECKPOINT, *(EXPORTS if exports else ()))
        }
        if exports:
            with ProcessPoolExecutor(1, spawn) as exporter:
                exporter.submit(export_both, setup).result()
        for size in SIZES * turns:
            for path, process in processes.items():
                seconds[path, size] += process.submit(turn, path, setup, size).result()
        rates = {
            path: process.submit(job_rates, path, setup).result()
            for path, process in processes.items()
            if path in (CHECKPOINT, INT8)
        }
    medians = {key: statistics.median(each) for key, each in seconds.items()}

    def cells(path: str, size: tuple[int, int]) -> list[str]:
        ratios = (medians[pair, size] / medians[path, size] for pair in pairs)
        return [f"{1000 * medians[path, size]:.1f}", *(f"{ratio:.1f}x" for ratio in ratios)]

    against = [f"To {pair.split()[-1]} pair" for pair in pairs]
    columns = [each for w, h in SIZES for each in (f"{w}x{h}, ms", *against)]
    rows = [[path, *(cell for size in SIZES for cell in cells(path, size))] for path in processes]
    jobs = [
        [path, f"{alone:.1f}", *(f"{each:.1f} ({each / alone:.0%})" for each in others)]
        for path, (alone, *others) in rates.items()
    ]
    heads = ["Frames a second at 640x480", "Model alone", "`predict`, folder", "`predict`, video"]
    return "\n\n".join([tabulate(rows, ["", *columns], "github"), tabulate(jobs, heads, "github")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a model with both tasks")
    parser.add_argument("images", type=Path, help="a folder of pictures like its training images")
    parser.add_argument("--own-scale", action="store_true", help="in place of the pair's, 1")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--job-frames", type=int, default=100)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    parser.add_argument("--no-exports", action="store_true", help="on a GPU, which they don't use")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        clock = time.process_time if args.cpu_time else time.perf_counter
        scale = None if args.own_scale else 1.0
        setup = Setup(args.checkpoint, args.images, Path(scratch), scale, clock, args.job_frames)
        print(measure(setup, args.turns, not args.no_exports))
    print("\nThe pair has random weights and no pre- or post-processing. Accuracy is not compared.")


if __name__ == "__main__":
    main()

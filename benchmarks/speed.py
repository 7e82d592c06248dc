"""Times mmxconn and the stock OpenMMLab path side by side, and prints medians and ratios.

Each path runs in a process of its own, as it would for a user, and the paths take turns.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

from tabulate import tabulate
from workloads import STOCK, STOCK_AMP, WORKLOADS, Setup

MEMORY = "memory"
WARM_UP = 1


def serve(work: str, path: str, setup: Setup, pipe: Connection) -> None:
    """Answer each request with one repeat's seconds, or for memory with the process's peak GB."""
    import torch

    repeat = WORKLOADS[work].prepare(path, setup)
    while pipe.recv():
        start = time.perf_counter()
        repeat()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        pipe.send(peak if work == MEMORY else seconds)


def measure(work: str, setup: Setup, repeats: int, amp: bool) -> dict[str, float]:
    context = multiprocessing.get_context("spawn")
    pipes, processes = {}, []
    values: dict[str, list[float]] = {}
    for path in [*WORKLOADS[work].paths, *[STOCK_AMP] * (amp and work != "patches")]:
        pipes[path], far_end = context.Pipe()
        processes.append(context.Process(target=serve, args=(work, path, setup, far_end)))
        processes[-1].start()
        far_end.close()
    for _ in range(1 if work == MEMORY else WARM_UP + repeats):
        for path, pipe in pipes.items():
            pipe.send(True)
            values[path] = [*values.get(path, ()), pipe.recv()]
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(False)
        process.join()
    return {path: statistics.median(each[-repeats:]) for path, each in values.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checkpoint", type=Path, help="a joined VGG16 model, for the inference rows"
    )
    parser.add_argument("cityscapes", type=Path, help="the Cityscapes folder; a few frames will do")
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--size", type=int, nargs=2, default=(512, 384), help="to infer at: W H")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--amp", action="store_true", help="on a GPU, also time stock mixed precision"
    )
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(args.checkpoint, args.cityscapes.absolute(), tuple(args.size), Path(scratch))
        medians = {work: measure(work, setup, args.repeats, args.amp) for work in args.only}
    results = {
        work: {path: dict(median=value, ratio=each[STOCK] / value) for path, value in each.items()}
        for work, each in medians.items()
    }
    rows = [
        [WORKLOADS[work].title if path == STOCK else "", path, each["median"], each["ratio"]]
        for work, by_path in results.items()
        for path, each in by_path.items()
    ]
    table = tabulate(rows, ["Work", "Path", "Median", "Ratio"], "github", ("", "", ".3g", ".2f"))
    print(json.dumps(results) if args.json else table)


if __name__ == "__main__":
    main()

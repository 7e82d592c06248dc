"""Sets the share of a run that validation is counted to take beside the share that it is timed at.

A few iterations and one validation are timed, in CPU seconds, and multiplied by the run's plan.
The weights are random, and every box is let through to NMS. The last column is the timed share of
a run with so many held-out images that they use up the counted tenth.
"""

import argparse
import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tabulate import tabulate
from workloads.photos import labels, write_photos

from mmxconn.apis.config_files import load_config
from mmxconn.apis.runners import build_training_runner
from mmxconn.config.resolving import plan_training, read_launch
from mmxconn.training.validation_budget import plan_validation

ONE_VIEW = {"multi_class.model.train_cfg.rcnn.calibration": dict(max_images=1)}
# The base config, the photos' size and labels, how many there are, iterations to time, options
CASES: dict[str, tuple] = {
    "fast-small": ("own_data_fast", (640, 480), ("boxes", "masks"), 40, 8, {}),
    "fast-boxes": ("own_data_fast", (4000, 3000), ("boxes",), 6, 8, {}),
    "fast-masks": ("own_data_fast", (4000, 3000), ("masks",), 6, 8, {}),
    "cascade": ("own_data", (2048, 1371), ("boxes",), 3, 2, ONE_VIEW),
}
WARM_UP = 1


class Timing(Hook):
    """Ends the run early, with a validation."""

    def __init__(self, iterations: int) -> None:
        self.iterations = iterations
        self.ends: list[float] = []

    def after_train_iter(self, runner: Runner, batch_idx: int, **unused: object) -> None:
        self.ends.append(time.process_time())
        if len(self.ends) == WARM_UP + self.iterations:
            runner.train_loop.owes_validation = runner.train_loop.stop_training = True

    def after_val(self, runner: Runner) -> None:
        self.validation = time.process_time() - self.ends[-1]


def measure(case: str, tiles: Path, root: Path) -> list:
    base, size, kinds, count, iterations, options = CASES[case]
    write_photos(root, tiles, size, count, quality=92)
    dataset = dict(data_root=str(root), images="images", test_share=0, val_share=0.3)
    sources = dict(photos=dict(dataset=dataset | labels(*kinds)))
    (root / "mine.py").write_text(f"_base_ = 'mmxconn::xconn/{base}.py'\nsources = {sources!r}\n")
    options = {"model.backbone.pretrained": None, "model.test_cfg.rpn.score_thr": 0, **options}
    options |= {"completion": None, "num_workers": 0, "default_hooks.curves": None}
    cfg = load_config(root / "mine.py", options, root / "run")
    network = plan_training(read_launch(cfg)).network
    plan, runner = plan_validation(network), build_training_runner(cfg)
    runner.register_hook(timing := Timing(iterations))
    runner.train()
    step = statistics.median(b - a for a, b in pairwise(timing.ends[WARM_UP - 1 :]))
    length = network.loop["max_iters"]
    odds = -(-length // plan.interval) * timing.validation / (length * step)
    at_most = odds / (plan.share / (1 - plan.share)) / 9
    return [case, step, timing.validation, plan.share, odds / (1 + odds), at_most / (1 + at_most)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path, help="a folder of small photos, such as VOC's")
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMXCONN_CACHE"] = scratch
        rows = [measure(case, args.tiles, Path(scratch, case)) for case in args.only]
    header = ["Case", "Iteration, s", "Validation, s", "Counted", "Timed", "Timed, at most"]
    print(tabulate(rows, header, "github", ("", ".2f", ".2f", ".1%", ".1%", ".1%")))


if __name__ == "__main__":
    main()

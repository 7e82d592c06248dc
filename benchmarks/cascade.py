"""What rejection saves and costs on a config's test set, and how other detectors compare.

    python benchmarks/cascade.py CONFIG CHECKPOINT [--against NAME CONFIG CHECKPOINT]...

Times are the process's CPU time for the RoI head alone, from maps and proposals to boxes after NMS.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmengine.config import DictAction
from mmengine.structures import InstanceData
from tabulate import tabulate

from mmxconn.apis.config_files import load_config
from mmxconn.apis.runners import build_testing_runner
from mmxconn.console.tool import as_tool
from mmxconn.engine.allocator import reuse_freed_memory
from mmxconn.engine.cascade.thresholds import true_detections
from mmxconn.errors import InputError
from mmxconn.evaluation.bootstrap import Bootstrap, bootstrap
from mmxconn.evaluation.metrics import MissRate
from mmxconn.models import ChainedCascadeRoIHead
from mmxconn.models.roi_heads.rejection import goes_on_in_training


class Tested(NamedTuple):
    head: Any  # None for an RPN alone
    head_inputs: list[tuple]
    miss_rate: Bootstrap | None


@contextmanager
def recording(head: Any) -> Iterator[list[tuple]]:
    inputs, predict = [], head.predict

    def record_and_predict(*arguments: Any, **settings: Any) -> Any:
        inputs.append(arguments)
        return predict(*arguments, **settings)

    head.predict = record_and_predict
    yield inputs
    del head.predict


def run_test(config: str, checkpoint: str, options: dict, *, record: bool = False) -> Tested:
    with tempfile.TemporaryDirectory() as work_dir:
        cfg = load_config(config, {"log_level": "ERROR", **options}, work_dir)
        runner = build_testing_runner(cfg, checkpoint)
        head = getattr(runner.model, "roi_head", None)
        if record and not isinstance(head, ChainedCascadeRoIHead):
            raise InputError(f"{config}: the model has no ChainedCascadeRoIHead")
        with ExitStack() as stack:
            inputs = stack.enter_context(recording(head)) if record else []
            runner.test()
    metrics = [each for each in runner.test_loop.evaluator.metrics if isinstance(each, MissRate)]
    return Tested(head, inputs, bootstrap(metrics[0].subset_results[0]) if metrics else None)


@torch.no_grad()
def run_head(tested: Tested) -> tuple[float, torch.Tensor]:
    """Seconds over the test set, and for each object whether it was found."""
    clock: Callable[[], float] = time.process_time
    if tested.head.thresholds.is_cuda:
        clock = _wall_time_after_gpu
    start = clock()
    batches = [tested.head.predict(*inputs, rescale=True) for inputs in tested.head_inputs]
    seconds = clock() - start
    rows = [
        true_detections(found, sample.gt_instances)
        for batch, (_, _, samples) in zip(batches, tested.head_inputs, strict=True)
        for found, sample in zip(batch, samples, strict=True)
    ]
    return seconds, torch.cat(rows) >= 0


def _wall_time_after_gpu() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def speed_report(tested: Tested, repeats: int) -> str:
    head = tested.head
    images, rois = head.images_seen, [count / head.images_seen for count in head.rois_seen]
    full_times, times = [], []
    for _ in range(repeats):  # in turns, so that a change in the machine's load meets both
        with head.without_rejection():
            seconds, found_in_full = run_head(tested)
        full_times.append(seconds)
        seconds, found = run_head(tested)
        times.append(seconds)
    full, rejecting = (1000 * statistics.median(each) / images for each in (full_times, times))
    rows = [
        ("Every stage", *[rois[0]] * len(rois), full, int(found_in_full.sum())),
        ("With rejection", *rois, rejecting, int(found.sum())),
    ]
    stages = [f"RoIs, stage {number}" for number in range(1, len(rois) + 1)]
    table = tabulate(rows, ["", *stages, "ms an image", "True detections"], "github", ".1f")
    return (
        f"{table}\n\n{full / rejecting:.2f} times as fast; {int((found_in_full & ~found).sum())} "
        f"true detections lost. {images} images, {len(found)} objects, "
        f"{torch.get_num_threads()} threads, median of {repeats}."
    )


@torch.no_grad()
def early_leavers_report(tested: Tested) -> str:
    """Later stages don't train on easy RoIs, yet in a test they score every one that survives."""
    head, left, wrong = tested.head, 0, 0
    for maps, proposals, samples in tested.head_inputs:
        labels = torch.cat([_labels(head, *each) for each in zip(proposals, samples, strict=True)])
        rois = torch.cat([F.pad(p.bboxes, (1, 0), value=row) for row, p in enumerate(proposals)])
        *early, last = head.run_stages(maps, rois, samples).scores
        stays = torch.ones_like(labels, dtype=torch.bool)
        for scores, settings in zip(early, head.classifier_settings, strict=False):
            stays &= goes_on_in_training(scores, labels, settings.leave_at, hardest=0)
        left += int((~stays).sum())
        wrong += int((~stays & (last.argmax(dim=1) != labels)).sum())
    return f"Of {left} RoIs that would leave training early, the last stage gets {wrong} wrong."


def _labels(head: Any, proposals: InstanceData, sample: Any) -> torch.Tensor:
    priors = proposals.bboxes / proposals.bboxes.new_tensor(tuple(sample.scale_factor) * 2)
    assigned = head.bbox_assigner.assign(InstanceData(priors=priors), sample.gt_instances)
    return assigned.labels.where(assigned.gt_inds > 0, head.num_classes)


def miss_rate_report(miss_rates: dict[str, Bootstrap]) -> str:
    form = "{0.estimate:.1f} ({0.low:.1f} to {0.high:.1f})"
    cascade = next(iter(miss_rates.values()))
    rows = [
        [name, form.format(each.interval()), form.format(cascade.difference(each))]
        for name, each in miss_rates.items()
    ]
    rows[0].pop()
    return tabulate(rows, ["", "Miss rate, % (95%)", "Cascade less this (paired 95%)"], "github")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint")
    parser.add_argument(
        "--against", nargs=3, action="append", default=[], metavar=("NAME", "CONFIG", "CHECKPOINT")
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, default={})
    args = parser.parse_args()
    reuse_freed_memory()  # or page faults for the larger batches would count against them
    with as_tool():
        tested = run_test(args.config, args.checkpoint, args.cfg_options, record=True)
        print(speed_report(tested, args.repeats))
        print(early_leavers_report(tested))
        if tested.miss_rate is None:
            return
        every_stage = {**args.cfg_options, "model.test_cfg.rcnn.reject_thresholds": 0}
        others = {
            "Cascade": tested,
            "Cascade, every stage": run_test(args.config, args.checkpoint, every_stage),
            **{name: run_test(cfg, path, args.cfg_options) for name, cfg, path in args.against},
        }
        rates = {name: each.miss_rate for name, each in others.items() if each.miss_rate}
        print(f"\n{miss_rate_report(rates)}")


if __name__ == "__main__":
    main()

"""A hook that injects the fault that the environment names into a training process.

`FAULT` is `kind:step:iteration`, where the step is `det`, `seg` or `joint`. Being in the
environment, it is no part of the settings, so a faulty run and a clean one are the same run.
"""

import json
import os
import resource
import signal
import sys
from pathlib import Path

import torch
from mmengine.dist import get_rank, get_world_size
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmxconn.datasets.base import FrameDataset
from mmxconn.engine.distributed import unwrap


def _limit_file_size(handler):
    sys.dont_write_bytecode = True  # a late import would leave a .pyc file cut short
    signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))


FAULTS = {
    "kill": lambda model: os.killpg(0, signal.SIGKILL),
    "kill_self": lambda model: os.kill(os.getpid(), signal.SIGKILL),
    "sigterm": lambda model: os.killpg(0, signal.SIGTERM),
    "ctrl_c": lambda model: os.killpg(0, signal.SIGINT),
    "disk_full": lambda model: _limit_file_size(signal.SIG_IGN),
    "kill_in_write": lambda model: _limit_file_size(signal.SIG_DFL),
    "nan": lambda model: model.decode_head.register_forward_hook(lambda _, __, x: x * torch.nan),
    "nan_gradient": lambda model: model.decode_head.conv_seg.bias.register_hook(
        lambda gradient: gradient * torch.nan
    ),
}


def note(topic, entry):
    if folder := os.environ.get("NOTES"):
        with Path(folder, f"{topic}_{os.environ.get('RANK', 0)}.jsonl").open("a") as file:
            print(json.dumps(entry), file=file)


@HOOKS.register_module(force=True)
class FaultHook(Hook):
    def before_run(self, runner):
        if os.environ.get("NOTES") and not hasattr(FrameDataset.load_frame, "noting"):
            load_frame = FrameDataset.load_frame

            def noting_load_frame(dataset, index):
                note("decoded", dataset.split)
                return load_frame(dataset, index)

            noting_load_frame.noting = True
            FrameDataset.load_frame = noting_load_frame

    def before_train_iter(self, runner, batch_idx, data_batch):
        self._inject(runner, str(runner.iter + 1))

    def before_val_iter(self, runner, batch_idx, data_batch):
        self._inject(runner, "val")

    def after_val_epoch(self, runner, metrics):
        note("buffers", sum(each.double().sum().item() for each in runner.model.buffers()))
        if runner.iter == runner.max_iters:
            self._inject(runner, "end")

    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        if os.environ.get("NOTES"):
            weights = torch.cat([weight.flatten() for weight in runner.model.parameters()])
            frames = {
                source: sorted({sample.img_id for sample in batch["data_samples"]})
                for source, batch in data_batch.items()
            }
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            entry = dict(frames=frames, weights=weights.double().sum().item(), pages=pages)
            note("steps", entry)

    def _inject(self, runner, moment):
        kind, _, place = os.environ.get("FAULT", "").partition(":")
        model = unwrap(runner.model)
        step = "joint" if len(model.tasks) == 2 else model.tasks[0]
        if place == f"{step}:{moment}" and get_rank() == get_world_size() - 1:
            del os.environ["FAULT"]
            FAULTS[kind](model)

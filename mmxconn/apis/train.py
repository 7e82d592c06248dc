"""Trains a config: the detector alone, the segmenter alone, then both joined."""

from pathlib import Path

from mmengine.config import Config

from mmxconn.compat.devices import choose_device, running_on
from mmxconn.config.resolving import read_launch
from mmxconn.datasets.contents import files_checked_once
from mmxconn.training.resuming import plan_run
from mmxconn.training.run import train_run
from mmxconn.training.stock import stock_training


@files_checked_once()
def train(cfg: Config) -> Path:
    """Train as `cfg` says, and return the work dir. A stock config is a single step.

    Finished single-task steps are taken from the work dirs beside this one.
    """
    launch = read_launch(cfg)
    with running_on(choose_device(launch.device)):
        if launch.has_sources:
            train_run(plan_run(launch))
        else:
            with stock_training(launch) as runner:
                runner.train()
    return launch.work_dir

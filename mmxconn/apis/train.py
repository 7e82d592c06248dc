"""Trains a config: the detector alone, the segmenter alone, then both joined."""

from pathlib import Path

from mmengine.config import Config

from mmxconn.apis.config_files import as_config
from mmxconn.compat.devices import choose_device, running_on
from mmxconn.config.resolving import read_launch
from mmxconn.console.progress import stage
from mmxconn.datasets.contents import files_checked_once
from mmxconn.training.closing import tell_trained
from mmxconn.training.opening import tell_stock_opening, tell_title
from mmxconn.training.resuming import plan_run
from mmxconn.training.run import train_run
from mmxconn.training.stock import stock_training


@files_checked_once()
def train(cfg: Config | str | Path, *, summary: bool = True) -> Path:
    """Train as a config or its file says, and return the work dir. A stock config is one step.

    Finished single-task steps are taken from the work dirs beside this one. `summary` is
    whether to end by printing the scores, the files and the next command.
    """
    launch = read_launch(as_config(cfg))
    tell_title(f"training {launch.origin}")
    with running_on(choose_device(launch.device)):
        if launch.has_sources:
            train_run(run := plan_run(launch))
            launch, scores, log = run.plan, run.scores, run.log
        else:
            with stock_training(launch) as runner, stage("step 1 of 1"):
                tell_stock_opening(runner, "train")
                runner.train()
            scores, log = runner.console.scores, Path(runner.logger.log_file)
    if summary:
        tell_trained(launch, scores, log)
    return launch.work_dir

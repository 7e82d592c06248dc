"""A config's mmengine `Runner`, for scripts that add hooks or drive the loops themselves."""

from pathlib import Path

from mmengine.config import Config
from mmengine.runner import Runner

from mmxconn.apis.config_files import as_config
from mmxconn.compat.devices import choose_device, running_on
from mmxconn.config.resolving import read_launch
from mmxconn.datasets.contents import files_checked_once
from mmxconn.inference.pictures_hook import PicturesHook
from mmxconn.training.resuming import plan_run
from mmxconn.training.run import up_to_last_step
from mmxconn.training.stock import stock_testing_runner, stock_training
from mmxconn.training.testing import testing_runner


@files_checked_once()
def build_training_runner(cfg: Config | str | Path) -> Runner:
    """The runner of the last step. Its `train()` gives the weights that `train(cfg)` would.

    The steps before it are trained or reused first. With `single_task=None` there are none.
    """
    launch = read_launch(as_config(cfg))
    with running_on(choose_device(launch.device)):
        if not launch.has_sources:
            with stock_training(launch) as runner:
                return runner
        with up_to_last_step(run := plan_run(launch)) as last:
            return last.runner(run)


@files_checked_once()
def build_testing_runner(
    cfg: Config | str | Path,
    checkpoint: str | Path,
    *,
    show_dir: str | Path | None = None,
    include_trained: bool = False,
) -> Runner:
    """Its `test()` returns the scores."""
    launch, pictures = read_launch(as_config(cfg)), Path(show_dir) if show_dir else None
    with running_on(choose_device(launch.device)):
        if not launch.has_sources:
            return stock_testing_runner(launch, checkpoint, pictures)
        runner = testing_runner(launch, checkpoint, include_trained=include_trained)
    if pictures:
        runner.register_hook(PicturesHook(pictures))
    return runner

"""Did joint training help? Trains and tests a config's variants against single-task networks."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config

from mmxconn.ablation.planning import plan_study
from mmxconn.ablation.study import run_study
from mmxconn.ablation.variant_files import COMPLETED_ROWS, PAPER_ROWS, read_variants
from mmxconn.apis.config_files import as_config
from mmxconn.compat.devices import choose_device, running_on
from mmxconn.config.completion import read_options
from mmxconn.config.resolving import read_launch
from mmxconn.datasets.contents import files_checked_once
from mmxconn.training.opening import tell_title


@files_checked_once()
def ablate(
    cfg: Config | str | Path,
    variants: Sequence[str] | None = None,
    *,
    seeds: int = 3,
    folds: int | None = None,
) -> Path:
    """Return the Markdown report, which lies in the work dir with the CSV and the figures.

    `variants` are names or files; by default the paper's rows, as far as they fit the model,
    and those on completed labels if the config has `completion`.
    With `folds`, it is a cross-validation on the training data, and `seeds` plays no part.
    """
    launch = read_launch(as_config(cfg))
    tell_title(f"a study of {launch.origin}")
    with running_on(choose_device(launch.device)):
        completes = read_options(launch.config, launch.origin) is not None
        usual = PAPER_ROWS + COMPLETED_ROWS * completes
        changes, optional = read_variants(variants or usual), () if variants else usual
        study = plan_study(launch, changes, optional=optional, seeds=seeds, folds=folds)
        return run_study(study, launch)

"""Checks a config's data before any training time is spent on it."""

from pathlib import Path

from mmengine.config import Config

from mmxconn.apis.config_files import as_config
from mmxconn.config.resolving import read_launch
from mmxconn.datasets.contents import files_checked_once
from mmxconn.errors import InputError
from mmxconn.training.data_report import DataReport, report_on_data
from mmxconn.training.opening import tell_title


@files_checked_once()
def check_data(cfg: Config | str | Path) -> DataReport:
    """Read every frame, and save a contact sheet for each source in the work dir."""
    launch = read_launch(as_config(cfg))
    if not launch.has_sources:
        raise InputError(f"{launch.origin}: has no `sources` to check")
    tell_title(f"checking the data of {launch.origin}")
    return report_on_data(launch)

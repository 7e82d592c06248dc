"""Scores a checkpoint or an exported file on the test sets."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.hooks import Hook

from mmxconn.apis.report_hook import MissRateReportHook
from mmxconn.apis.runners import build_testing_runner
from mmxconn.datasets.contents import files_checked_once
from mmxconn.training.testing import run_test


@files_checked_once()
def test(
    cfg: Config,
    checkpoint: str | Path,
    *,
    show_dir: str | Path | None = None,
    include_trained: bool = False,
    hooks: Sequence[Hook] = (),
) -> dict[str, float]:
    """Return the scores, and save them as `scores.json` in the work dir.

    Images that the checkpoint has trained on are left out, unless `include_trained`.
    """
    runner = build_testing_runner(
        cfg, checkpoint, show_dir=show_dir, include_trained=include_trained
    )
    return run_test(runner, [MissRateReportHook(), *hooks])

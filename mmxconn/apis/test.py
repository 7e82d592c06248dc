"""Scores a checkpoint or an exported file on the test sets."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.hooks import Hook

from mmxconn.apis.report_hook import MissRateReportHook
from mmxconn.apis.runners import build_testing_runner
from mmxconn.compat.devices import running_on
from mmxconn.datasets.contents import files_checked_once
from mmxconn.training.closing import modified_times, tell_tested
from mmxconn.training.opening import tell_test_opening, tell_title
from mmxconn.training.testing import run_test


@files_checked_once()
def test(
    cfg: Config | str | Path,
    checkpoint: str | Path,
    *,
    show_dir: str | Path | None = None,
    include_trained: bool = False,
    hooks: Sequence[Hook] = (),
) -> dict[str, float]:
    """Return the scores, and save `scores.json` and `report.html` in the work dir.

    Images that the checkpoint has trained on are left out, unless `include_trained`.
    """
    tell_title(f"testing {checkpoint}")
    runner = build_testing_runner(
        cfg, checkpoint, show_dir=show_dir, include_trained=include_trained
    )
    with running_on(runner.device):  # the loaders are built here
        tell_test_opening(runner)
    before, runner.console.tells_test_scores = modified_times(Path(runner.work_dir)), False
    scores = run_test(runner, [MissRateReportHook(), *hooks])
    tell_tested(runner, checkpoint, scores, before, show_dir)
    return scores

"""Scores a checkpoint on the test sets."""

import json
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import is_main_process

from mmxconn.apis.fitting import fitted_to_checkpoint
from mmxconn.apis.pictures import save_pictures
from mmxconn.apis.report_hook import MissRateReportHook
from mmxconn.apis.runners import testing_runner
from mmxconn.engine.distributed import unwrap
from mmxconn.errors import InputError

_PICTURES_PER_TEST_SET = 12


def test(
    cfg: Config, checkpoint: str | Path, *, show_dir: str | Path | None = None
) -> dict[str, float]:
    """Return the scores, and save them as `scores.json` in the work dir."""
    if show_dir and "sources" not in cfg:
        raise InputError(f"{cfg.filename}: --show-dir needs a config with `sources`")
    if "sources" in cfg:
        cfg = fitted_to_checkpoint(cfg, checkpoint)
    runner = testing_runner(cfg, str(checkpoint))
    runner.register_hook(MissRateReportHook())
    scores = runner.test()
    if is_main_process():
        text = json.dumps(scores, indent=2, default=lambda array: array.tolist())
        Path(runner.work_dir, "scores.json").write_text(text + "\n", encoding="utf-8")
        if show_dir:
            save_pictures(unwrap(runner.model), cfg, Path(show_dir), _PICTURES_PER_TEST_SET)
    return scores

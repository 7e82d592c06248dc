"""Scores a checkpoint on the test sets."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from mmxconn.apis.config_files import expanded
from mmxconn.apis.report_hook import MissRateReportHook
from mmxconn.config.fitting import fitted_to_checkpoint
from mmxconn.errors import InputError
from mmxconn.inference.pictures_hook import PicturesHook
from mmxconn.training.runners import testing_runner


def test(
    cfg: Config,
    checkpoint: str | Path,
    *,
    show_dir: str | Path | None = None,
    hooks: Sequence[Hook] = (),
) -> dict[str, float]:
    """Return the scores, and save them as `scores.json` in the work dir."""
    is_joint = "sources" in cfg
    cfg = fitted_to_checkpoint(expanded(cfg), checkpoint) if is_joint else copy.deepcopy(cfg)
    if show_dir and not is_joint:
        _turn_on_stock_pictures(cfg, Path(show_dir))
    runner = testing_runner(cfg, str(checkpoint))
    for hook in (MissRateReportHook(), *hooks):
        runner.register_hook(hook)
    if show_dir and is_joint:
        runner.register_hook(PicturesHook(Path(show_dir)))
    scores = runner.test()
    if is_main_process():
        text = json.dumps(scores, indent=2, default=lambda array: array.tolist())
        Path(runner.work_dir, "scores.json").write_text(text + "\n", encoding="utf-8")
    return scores


def _turn_on_stock_pictures(cfg: Config, folder: Path) -> None:
    hook = cfg.get("default_hooks", {}).get("visualization")
    if not hook:
        raise InputError(f"{cfg.filename}: --show-dir needs default_hooks.visualization")
    hook.draw = True
    if "Seg" in str(hook.type):  # mmseg's hook saves through the visualizer
        hook.interval, cfg.visualizer.save_dir = 1, str(folder)
    else:
        hook.test_out_dir = str(folder.absolute())

"""Scores a checkpoint on the test sets."""

from pathlib import Path

from mmengine.config import Config

from mmxconn.apis.runners import testing_runner


def test(cfg: Config, checkpoint: str | Path) -> dict[str, float]:
    runner = testing_runner(cfg, str(checkpoint))
    return runner.test()

import json
import os

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from mmxconn.engine.hooks.curves import _history
from mmxconn.visualization.training_curves import save_training_curves


@pytest.fixture
def plotted(monkeypatch):
    """The points in the last figure that was saved, by panel title and legend entry."""
    panels, save = {}, Figure.savefig

    def note_and_save(figure, *arguments, **options):
        panels.clear()
        for axes in figure.axes:
            names = [text.get_text().strip() for text in axes.get_legend().get_texts()]
            points = {}
            for line in axes.lines:  # one for each step
                points.setdefault(line.get_color(), []).extend(line.get_xydata().tolist())
            panels[axes.get_title()] = dict(zip(names, points.values(), strict=True))
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", note_and_save)
    return panels


def test_training_plots_the_losses_and_scores_of_all_steps(tiny_config, tmp_path, plotted):
    work_dir = train(load_config(tiny_config, {"default_hooks.curves": True}, tmp_path / "run"))
    lines = []
    for start, folder in [(0, "single_task/det-*/"), (6, "single_task/seg-*/"), (12, "")]:
        (log,) = work_dir.glob(f"{folder}*/vis_data/scalars.json")
        own = map(json.loads, log.read_text().splitlines())
        lines += [{**line, "step": start + line["step"]} for line in own]
    assert [line["step"] for line in lines if "lr" in line][-2:] == [21, 22]  # the last, too
    for title, name, key in [
        ("det losses", "loss_rpn_cls", "det/loss_rpn_cls"),
        ("seg losses", "loss_ce", "seg/loss_ce"),
        ("caltech validation scores", "miss_rate", "caltech/miss_rate"),
        ("cityscapes validation scores", "mIoU", "cityscapes/mIoU"),
    ]:
        logged = [[line["step"], line[key]] for line in lines if key in line]
        assert plotted[title][name] == logged != []
    assert [x for x, _ in plotted["cityscapes validation scores"]["mIoU"]] == [9, 12, 17, 22]
    assert len(plotted) == 4 and "images" not in plotted["caltech validation scores"]
    assert np.ptp(Image.open(work_dir / "training.png").convert("L")) > 200


def test_a_resumed_runs_log_continues_the_one_before(tmp_path):
    logs = [
        [dict(step=step, lr=run) for step in steps]
        for run, steps in enumerate([(9,), (1, 2, 3), (3, 4)])
    ]
    for number, lines in enumerate([*logs, [dict(step=0, mIoU=1)]]):
        path = tmp_path / f"{number}/vis_data/scalars.json"
        path.parent.mkdir(parents=True)
        path.write_text("\n".join(map(json.dumps, lines)) + '\n{"step": ')
        os.utime(path, (number, number))
    assert _history(tmp_path) == logs[1][:2] + logs[2]


def test_names_are_not_read_as_formulas(tmp_path, plotted):
    save_training_curves({"": [{"step": 1, "$a^$/_$b^$_IoU": 5.0}]}, tmp_path / "curves.png")
    assert plotted == {"$a^$ validation scores": {"_$b^$_IoU": [[1, 5]]}}

import json
import os

from PIL import Image

from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from mmxconn.engine.hooks.curves import _history
from mmxconn.visualization.training_curves import save_training_curves


def test_training_plots_both_tasks_losses_and_scores(tiny_config, tmp_path):
    options = {"single_task": None, "default_hooks.curves": True}
    work_dir = train(load_config(tiny_config, options, tmp_path))
    assert Image.open(work_dir / "training.png").size == (990, 648)  # two by two panels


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


def test_names_are_not_read_as_formulas(tmp_path):
    save_training_curves([{"step": 1, "$a^$/_$b^$_IoU": 5.0}], tmp_path / "curves.png")
    assert Image.open(tmp_path / "curves.png").size == (495, 324)

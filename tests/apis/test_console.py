import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train


def test_a_run_and_its_test_from_a_configs_path(tiny_config, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    config = Path("[b] it's.py")
    config.write_text(tiny_config.read_text())
    work_dir = train(str(config))
    shown = capsys.readouterr().out
    order = ["Source caltech, at scale 0.2", "50 images", "Box classes", "parameters", "cpu"]
    order += ["3 joined", "step 2 of 3: 3/6", "step 3 of 3: 10/10", "Validation scores", "Files"]
    assert re.search(".*".join(order), shown, re.DOTALL), shown
    assert "\x1b" not in shown and "Hook" not in shown and "mmengine" not in shown
    assert all(
        len(line) <= 100 for line in shown.splitlines() if "/tmp" not in line and "mim" not in line
    )
    assert "Iter(train) [10/10]  lr:" in next(work_dir.glob("*/*.log")).read_text()

    *_, saved, _, checkpoint = shlex.split(shown.splitlines()[-1])
    scores = run_test(Path(saved), checkpoint)
    shown = capsys.readouterr().out
    assert json.loads((work_dir / "scores.json").read_text()).keys() == scores.keys()
    assert re.search(rf"\ncityscapes\n.* mIoU +{scores['cityscapes/mIoU']:.2f}", shown, re.DOTALL)
    assert "caltech: boxes" in shown and "cityscapes: masks" in shown
    assert "scores.json" in shown and "report.html" in shown and "final.pth " in shown

    image = next(Path(tiny_config.read_text().split("'")[-2]).glob("*/leftImg8bit/val/*/*.png"))
    inferencer = MultiTaskInferencer(checkpoint)
    with Image.open(image) as opened:
        from_file, from_pil = inferencer([image, opened])
        least = float(np.median(from_file.scores))
        (best,) = inferencer(opened, min_score=least)
    assert np.array_equal(from_file.draw(), from_pil.draw()) and from_file.image is None
    assert np.array_equal(best.boxes, from_file.boxes[from_file.scores.astype(float) >= least])
    assert 0 < len(best.names) < len(from_file.names) and set(best.names) == {"person"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--cfg-options", "foo=1"], "foo would have no effect"), (None, "absent.py doesn't exist")],
)
def test_a_mistake_through_mim_is_one_line(arguments, message, tiny_config, tmp_path):
    command = [Path(sys.executable).with_name("mim"), "train", "mmxconn"]
    command += [tiny_config, *arguments] if arguments else ["absent.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and line.startswith("error: ") and message in line

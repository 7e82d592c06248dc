"""The page of a real training and test."""

import pytest

from mmxconn.apis.export import export
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.engine.checkpoints import read_meta
from tests.own_data import box_source, own_config
from tests.plans import plan_of
from tests.processes import weights
from tests.report.pages import Page

NAMES = ["<b>cat</b>", "dog & co"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    pets = box_source(folder / "pets", NAMES, count=30, scale=1.0)
    pets["dataset"].update(masks="masks", mask_classes=["floor", *NAMES], test_share=0.4)
    cfg = own_config(folder, dict(pets=pets))
    return cfg, train(cfg)


@pytest.mark.parametrize("name", ["final.pth", "model.onnx"])
def test_the_page_agrees_with_the_scores(run, name):
    cfg, work_dir = run
    if name == "model.onnx":
        pytest.importorskip("onnx")
        export(work_dir / "final.pth", work_dir / name)
    scores = run_test(cfg, work_dir / name)
    page = Page(work_dir / "report.html")
    page.assert_stands_alone()
    for each in NAMES:
        row, own = page.row(each, "F1"), f"pets/{each}_"
        assert int(row["Boxes"]) == scores[own + "counted_boxes"] > 0
        assert int(row["False"].replace(",", "")) == scores[own + "false_boxes"]
        for column, key in dict(mAP50="mAP_50", Recall="box_recall", F1="box_F1").items():
            assert row[column] == f"{scores[own + key]:.1f}"
        assert float(page.row(each, "IoU")["IoU"]) == pytest.approx(scores[own + "IoU"], abs=0.06)
    assert float(page.row("pets", "Latency, ms")["Latency, ms"]) > 0
    count = sum(each.numel() for each in weights(work_dir / "final.pth").values())
    assert f"Parameters{count / 1e6:.2f} MFile size" in page.text

    trained = len(plan_of(cfg).sources[0].frames("train"))
    assert f"The training data has {trained} boxes of it" in page.text
    (alone,) = (read_meta(each) for each in work_dir.glob("single_task/seg-*/final.pth"))
    compared = [
        f"{meta['history']['held_out']['pets']['mIoU']:.1f}"
        for meta in (read_meta(work_dir / "final.pth"), alone)
    ]
    assert ["pets", "mIoU", *compared] in [row[:4] for row in page.rows]


def test_a_resumed_run_keeps_its_history(run):
    cfg, work_dir = run
    history = read_meta(work_dir / "final.pth")["history"]
    assert history.keys() == {"examples", "held_out", "single_task"}
    (work_dir / "final.pth").unlink()
    cfg.resume = True
    train(cfg)
    assert read_meta(work_dir / "final.pth")["history"] == history

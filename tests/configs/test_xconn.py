"""Every config of the family builds, trains all its steps and tests, at a narrow width."""

import pytest
import yaml

from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.registry import MODELS
from tests.plans import model_of, plan_of, step_hashes
from tests.shrinking import shrunk_config
from tests.tiny_model import REPO, losses_of, sample

# The presets for own data have no sources, and have tests of their own.
CONFIGS = sorted(p for p in (REPO / "configs/xconn").glob("*.py") if "own_data" not in p.name)
# Each is very large, or is trained by another check, or differs little from one that is.
SLOW = ("r50_fpn", "cityscapes_ccnet", "zhang", "r18", "voc", "birds", "streets", "camvid")


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_config_takes_a_step_at_full_width(path, data_root):
    cfg = load_config(path, {"data_root": data_root})
    model = model_of(cfg)
    total, _ = model.parse_losses(losses_of(model, sample("det", "seg")))
    assert total.isfinite() and total.requires_grad


@pytest.mark.parametrize(
    "path",
    [pytest.param(p, marks=[pytest.mark.slow] * p.stem.endswith(SLOW)) for p in CONFIGS],
    ids=lambda path: path.stem,
)
def test_config_trains_and_tests(path, data_root, tmp_path):
    cfg = shrunk_config(path, tmp_path / "run", data_root=data_root)
    for source in cfg.sources.values():
        if "patches" in source:
            source.patches.update(size=(96, 96), count=1)
            source.scale = min(source.get("scale", 1), 0.5 if "caltech" in cfg.sources else 1)
    scores = run_test(cfg, train(cfg) / "final.pth")
    assert {key.partition("/")[0] for key in scores} >= set(cfg.sources)
    for ending in ("miss_rate", "mIoU", "detection_rate"):
        assert any(key.endswith(ending) for key in scores)


def test_birds_uses_the_right_half_at_stride_8(data_root):
    plan = plan_of(load_config(REPO / "configs/xconn/birds.py", {"data_root": data_root}))
    a, b = (source.frames("test").load_frame(0) for source in plan.sources)
    assert (a["img"].shape[1], b["img"].shape[1]) == (224, 448)
    assert a["gt_ignore_flags"].tolist() == [False, False, True]
    for x1, y1, x2, y2 in a["gt_bboxes"][:2].astype(int):
        assert (a["gt_seg_map"][y1, x1:x2] == 0).all() and (a["gt_seg_map"][y2, x1:x2] != 0).all()
    assert MODELS.build(plan.network.model).backbone.streams["det"].blocks[-1].stride == 8


def test_the_model_index_lists_every_config_and_mim_can_tell_them_apart():
    index = yaml.safe_load((REPO / "model-index.yml").read_text())
    models = [
        m for path in index["Import"] for m in yaml.safe_load((REPO / path).read_text())["Models"]
    ]
    assert {REPO / model["Config"] for model in models} == set(
        (REPO / "configs").glob("[!_]*/**/*.py")
    )
    names = [
        p.name
        for f in ("configs", "tools", "mmxconn")
        for p in (REPO / f).rglob("*.py")
        if ".mim" not in p.parts
    ]
    assert all(names.count(path.name) == 1 for path in (REPO / "configs").rglob("*.py"))


def test_birds_scores_a_real_4k_frame_in_tiles(data_root, real_data, tmp_path):
    real_frame = dict(data_root=str(real_data / "birds_sample"), boxes="labels")
    options = {"data_root": data_root, "sources.birds_b.dataset": real_frame, "single_task": None}
    cfg = shrunk_config(REPO / "configs/xconn/birds.py", tmp_path, **options)
    cfg.sources.birds_a.patches.update(size=(96, 96), count=1)
    scores = run_test(cfg, train(cfg) / "final.pth")
    assert (scores["birds_b/images"], scores["birds_b/counted_boxes"]) == (1, 5)
    assert scores["birds_a/counted_boxes"] == 2


def test_voc_scores_people_alone_and_reuses_its_parents_steps(data_root):
    parent, child = (
        load_config(REPO / f"configs/xconn/pennfudan_camvid_r18{end}.py", {"data_root": data_root})
        for end in ("", "_voc")
    )
    frame = plan_of(child).sources[-1].frames("test").load_frame(0)
    assert frame["gt_ignore_flags"].tolist() == [False]  # a box on the dog is a false positive
    assert step_hashes(parent) == step_hashes(child)

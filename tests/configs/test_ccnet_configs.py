"""Every cascade config builds, takes a step and predicts, on small images and few RoIs."""

import pytest
import torch
import yaml
from mmengine.registry import DefaultScope

from mmxconn.apis.config_files import load_config
from mmxconn.models.pretrained import without_pretrained
from mmxconn.registry import MODELS, build_in_own_scope
from tests.cascade_parts import random_proposals, sample
from tests.tiny_model import REPO

CCNET = sorted((REPO / "configs/ccnet").glob("*.py"))
JOINT = sorted((REPO / "configs/xconn").glob("*_ccnet.py"))
# The others differ from the first of these in the chaining alone, which any tower shows.
WITH_OWN_TOWERS = ("ccnet_bninception_voc", "ccnet_r50_voc")


def shrunk(path):
    cfg = load_config(path)
    model, head = cfg.model, cfg.model.get("roi_head")
    without_pretrained(model)
    if head is None:
        return cfg
    head.get("bbox_head", head).setdefault("num_classes", 1)
    model.train_cfg.rcnn.sampler.update(num=2, pos_fraction=0.5)
    model.test_cfg.rpn.max_per_img = model.train_cfg.rpn_proposal.max_per_img = 3
    if "bbox_head" in head:
        head.bbox_head.fc_out_channels = 8
    elif path.stem in WITH_OWN_TOWERS:
        head.stages = [{**stage, "roi_size": stage["roi_size"] // 4} for stage in head.stages[:2]]
    else:
        head.tower = dict(type="LightTower", channels=2, out_channels=8)
    return cfg


@pytest.mark.parametrize("path", CCNET + JOINT, ids=lambda path: path.stem)
def test_builds_steps_and_predicts(path):
    torch.manual_seed(0)
    cfg = shrunk(path)
    if cfg.model.backbone.type == "CrossConnectedVGG":
        cfg.model.backbone.widths = (4, 4, 4, 4, 512)
        cfg.model.rpn_head.feat_channels = 4
        (cfg.model.get("decode_head") or {}).pop("loss_decode", None)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = build_in_own_scope(MODELS, cfg.model)

    def batch():
        one = sample([[8, 4, 36, 60]], shape=(64, 64))
        if "rpn_head" not in cfg.model:
            one.proposals = random_proposals(3)
        data = dict(inputs=[torch.randint(256, (3, 64, 64))], data_samples=[one])
        return model.data_preprocessor(data, model.training)

    total, _ = model.parse_losses(model.train()(**batch(), mode="loss"))
    total.backward()
    last_head = model.rpn_head if cfg.model.get("roi_head") is None else model.roi_head
    trained = [each for each in last_head.parameters() if each.requires_grad]
    assert total > 0 and all(each.grad.isfinite().all() for each in trained)
    with torch.no_grad():
        (predicted,) = model.eval()(**batch(), mode="predict")
    assert len(predicted.pred_instances) and predicted.pred_instances.bboxes.isfinite().all()


def test_the_readme_and_the_metafile_list_every_config():
    folder = REPO / "configs/ccnet"
    listed = [m["Config"] for m in yaml.safe_load((folder / "metafile.yml").read_text())["Models"]]
    assert sorted(REPO / each for each in listed) == CCNET
    readme = (folder / "README.md").read_text(encoding="utf-8")
    assert [path.name for path in CCNET if f"({path.name})" not in readme] == []


@pytest.mark.parametrize("root", [r"C:\Users\new\data", 'the "best" data\\', "/ann's/{{data}}"])
def test_the_voc_configs_take_any_data_path_as_it_is(monkeypatch, root):
    monkeypatch.setenv("MMXCONN_DATA", root)
    cfg = load_config(REPO / "configs/ccnet/ccnet_r50_voc.py")
    assert cfg.test_dataloader.dataset.data_root == f"{root}/VOCdevkit"


def test_a_voc_config_is_the_same_when_inherited_from_the_installed_package(tmp_path):
    (child := tmp_path / "child.py").write_text("_base_ = 'mmxconn::ccnet/ccnet_r50_voc.py'")
    inherited, direct = load_config(child), load_config(REPO / "configs/ccnet/ccnet_r50_voc.py")
    for key in ("model", "train_dataloader", "test_dataloader", "default_hooks", "default_scope"):
        assert inherited[key] == direct[key]

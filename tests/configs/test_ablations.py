"""Every ablation config builds what its name says, and shares its parent's single-task steps."""

import pytest
from mmengine.config import Config

from mmxconn.ablation.variant_files import (
    COMPLETED_ROWS,
    PAPER_ROWS,
    read_variants,
    shipped_variants,
)
from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from mmxconn.config.expanding import with_variant
from tests.plans import model_of, plan_of
from tests.processes import weights
from tests.shrinking import shrunk_config
from tests.tiny_model import REPO, losses_of, sample

FOLDER = REPO / "configs/xconn/ablations"
FAMILIES = ("caltech_cityscapes", "birds")
# For VGG16: the number of connections, and of shared convolutions.
WIRING = dict(
    single_task=(0, 0),
    share1=(0, 2),
    share2=(0, 4),
    share3=(0, 7),
    share4=(0, 10),
    depth1=(4, 0),
    depth2=(8, 0),
    depth3=(14, 0),
    into_det=(10, 0),
    into_seg=(10, 0),
)


def steps(cfg):
    return [network.settings for network in plan_of(cfg).single_task.values()]


@pytest.mark.parametrize(
    "path",
    [
        *sorted(FOLDER.glob("caltech_cityscapes_*.py")),
        # These are the same variants, on a parent that takes twice as long.
        *(pytest.param(p, marks=pytest.mark.slow) for p in sorted(FOLDER.glob("birds_*.py"))),
    ],
    ids=lambda path: path.stem,
)
def test_ablation_builds_and_reuses_the_steps(path, data_root, tmp_path):
    family = next(name for name in FAMILIES if path.stem.startswith(name))
    cfg, parent = (
        shrunk_config(each, tmp_path, data_root=data_root)
        for each in (path, FOLDER.parent / f"{family}.py")
    )
    assert plan_of(cfg).network.settings != plan_of(parent).network.settings
    assert steps(cfg) == steps(parent)
    model = model_of(cfg)
    wiring = (len(model.backbone.connections), model.backbone.shared_blocks)
    assert wiring == WIRING.get(path.stem.removeprefix(f"{family}_"), (20, 0))
    assert model.parse_losses(losses_of(model, sample("det", "seg")))[0].isfinite()


def test_each_family_has_the_papers_rows_and_the_readme_links_everything():
    readme = (FOLDER / "README.md").read_text()
    for family in FAMILIES:
        assert all((FOLDER / f"{family}_{row}.py").exists() for row in PAPER_ROWS[:-1])
    for path in [*FOLDER.glob("*.py"), *shipped_variants().values()]:
        assert f"{path.name})" in readme


@pytest.mark.parametrize("name", sorted(set(shipped_variants()) - {"share4"}))
def test_the_same_variants_fit_a_resnet(name, data_root):
    parent = load_config(REPO / "configs/xconn/pennfudan_camvid_r18.py", {"data_root": data_root})
    del parent.model.backbone["connection"]  # a user's own backbone needn't name one
    cfg = with_variant(parent, read_variants([name])[name])
    assert (steps(cfg) == steps(parent)) == (name not in COMPLETED_ROWS)
    model = model_of(cfg)
    assert model.parse_losses(losses_of(model, sample("det", "seg")))[0].isfinite()


def test_a_user_combines_an_installed_variant_with_any_config(tiny_config, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        f"_base_ = [{str(tiny_config)!r}, 'mmxconn::_base_/variants/cross_stitch.py']\n"
        "variant = dict(model=dict(seg_weight=3))\n"
    )
    cfg = load_config(path, {"model.backbone.connection.init_scale": 0.5})
    assert cfg.model.backbone.connection == dict(type="CrossStitch", init_scale=0.5)
    assert cfg.model.seg_weight == 3 and "variant" not in cfg
    assert load_config(path, {"model.seg_weight": 7}).model.seg_weight == 7

    raw = Config.fromfile(path)
    raw.work_dir = str(tmp_path / "run")
    assert "backbone.connections.conv1_1_into_det.scale" in weights(train(raw) / "final.pth")


def test_tuning_on_one_task_leaves_the_others_head_even_where_frames_have_both(data_root, tmp_path):
    cfg = shrunk_config(FOLDER / "birds_single_task_xconn_det.py", tmp_path, data_root=data_root)
    cfg.sources.birds_a.patches.update(size=(96, 96), count=1)
    final = weights(train(cfg) / "final.pth")
    for task, key, is_kept in (
        ("seg", "decode_head.conv_seg.weight", True),
        ("det", "rpn_head.rpn_cls.weight", False),
    ):
        (step,) = tmp_path.glob(f"single_task/{task}-*/final.pth")
        assert final[key].equal(weights(step)[key]) == is_kept


def test_tuning_on_one_task_draws_from_its_sources_alone(data_root):
    cfg = load_config(
        FOLDER / "caltech_cityscapes_single_task_xconn_seg.py", {"data_root": data_root}
    )
    assert [source.name for source in plan_of(cfg).network.tuned_sources] == ["cityscapes"]


def test_the_papers_recipe_is_one_config_away(data_root):
    cfg = load_config(FOLDER / "pennfudan_camvid_r18_paper_recipe.py", {"data_root": data_root})
    connections = model_of(cfg).backbone.connections
    assert connections["layer2_into_det"].weight.std().item() == pytest.approx(0.1, rel=0.05)
    assert (cfg.train_cfg.interval, cfg.model.seg_weight) == (100, 1)

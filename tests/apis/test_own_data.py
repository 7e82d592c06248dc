import json
import shutil

import numpy as np
import pytest
import torch
from mmengine.config import Config
from PIL import Image

from mmxconn.apis.check_data import check_data
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.datasets.anchors import best_anchor_iou, fit_anchors
from mmxconn.errors import InputError
from tests.landscapes import write_birds
from tests.plans import joined_runner, model_of, plan_of, step_hashes
from tests.processes import Tool
from tests.shrinking import shrunk_config

CONFIG = """
_base_ = "mmxconn::xconn/own_data.py"
data_root = {root!r}
sources = dict(
    pets=dict(dataset=dict(images="B/images", boxes="yolo", box_classes=["cat", "dog $x$"])),
    land=dict(dataset=dict(images="A/images", masks="A/masks", mask_classes=list("abcd"))),
)
"""
BOTH_LABELS = dict(dataset=dict(boxes="A/boxes.txt", box_classes=["bird"]))


@pytest.fixture
def config(tmp_path):
    write_birds(tmp_path, frames=10)
    (tmp_path / "yolo").mkdir()
    for number in range(10):
        (tmp_path / f"yolo/IMG_{number}.txt").write_text("0 .3 .5 .2 .4\n1 .7 .5 .3 .5\n")
    (tmp_path / "mine.py").write_text(CONFIG.format(root=str(tmp_path)))
    return tmp_path / "mine.py"


def resolved(cfg):
    return Config(plan_of(cfg).config)


def shrunk(config, **options):
    return shrunk_config(config, config.parent / "run", **options)


def test_paths_and_class_names_are_enough(config):
    checkpoint = train(shrunk(config)) / "final.pth"
    meta = torch.load(checkpoint, weights_only=True)["meta"]
    assert meta["classes"] == dict(det=("cat", "dog $x$"), seg=tuple("abcd"))
    assert meta["model"]["classes"] == meta["classes"] and meta["model"]["roi_head"]
    assert len(meta["palettes"]["seg"]) == 4

    # Anchors and scales come from the checkpoint, even if the data would now give others.
    for path in (config.parent / "yolo").iterdir():
        path.write_text("0 .3 .5 .02 .04\n1 .7 .5 .03 .05\n")
    scores = run_test(shrunk(config), checkpoint, show_dir=config.parent / "pictures")
    assert {"pets/cat_AP50", "pets/dog $x$_AP50", "pets/miss_rate", "land/mIoU"} <= set(scores)
    with pytest.raises(
        InputError, match=r"the class 'e', but the model's are \['a', 'b', 'c', 'd'\]"
    ):
        run_test(shrunk(config, **{"sources.land.dataset.mask_classes": list("eacd")}), checkpoint)


@pytest.mark.parametrize(("dropped", "head"), [("pets", "decode_head"), ("land", "rpn_head")])
def test_one_kind_of_label_trains_one_network(config, dropped, head):
    cfg = shrunk(config, **{f"sources.{dropped}": None})
    work_dir = train(cfg)
    model = torch.load(work_dir / "final.pth", weights_only=True)["meta"]["model"]
    assert [key for key in ("rpn_head", "decode_head") if key in model] == [head]
    assert run_test(cfg, work_dir / "final.pth") and not (work_dir / "single_task").exists()


def test_both_labels_train_both_losses_and_mix_with_single_labels(config):
    options = {
        "sources.land": BOTH_LABELS,
        "sources.pets.dataset.merge": {"cat": "bird", "dog $x$": "bird"},
    }
    cfg = shrunk(config, **options, **{"train_cfg.interval": 1, "default_hooks.logger.interval": 1})
    joined_runner(cfg).train()
    (log,) = (config.parent / "run").glob("*/vis_data/scalars.json")
    first, second, scores = map(json.loads, log.read_text().splitlines())
    assert "det/loss" in first and "seg/loss" not in first
    assert {"det/loss", "seg/loss"} <= set(second)
    assert {"pets/miss_rate", "land/miss_rate", "land/mIoU"} <= set(scores)


def test_small_boxes_get_stride_8_and_large_ones_a_smaller_scale(config):
    birds = resolved(shrunk(config, **{"sources.pets": None, "sources.land": BOTH_LABELS}))
    assert birds.model.rpn_head.anchor_generator.strides == [8] and birds.model.backbone.det.dilated
    assert birds.sources.land.scale == 1 and "roi_head" not in birds.model
    own_head = {
        "model.roi_head": dict(
            type="ChainedCascadeRoIHead", tower=dict(type="LightTower"), featmap_strides=[16]
        )
    }
    birds = resolved(
        shrunk(config, **{"sources.pets": None, "sources.land": BOTH_LABELS}, **own_head)
    )
    assert model_of(birds).roi_head.featmap_strides == [8]
    pets = resolved(shrunk(config, **{"source_defaults.patches.size": (96, 96)}))
    assert pets.model.rpn_head.anchor_generator.strides == [16]
    assert pets.sources.pets.scale == round(0.9 * 96 / (0.3 * 448), 2)


@pytest.mark.parametrize("seed", range(10))
def test_fitted_anchors_reach_nearly_every_box(seed):
    random = np.random.default_rng(seed)
    sides = random.lognormal(random.uniform(3, 5), random.uniform(0.1, 0.7), (500, 1))
    sizes = sides * random.lognormal(random.uniform(-1, 1), 0.4, (500, 1)) ** [-0.5, 0.5]
    sides, ratios = fit_anchors(sizes, (1, 1))
    anchors = np.array([(s / r**0.5, s * r**0.5) for s in sides for r in ratios])
    assert (best_anchor_iou(sizes, anchors) >= 0.5).mean() > 0.97
    assert best_anchor_iou(np.array([[10, 20]]), np.array([[20, 20], [5, 5]])) == [0.5]


def test_check_data_counts_sound_data(config):
    report = check_data(shrunk(config))
    rows = [line.split() for line in str(report).splitlines()]
    assert ["boxes:", "cat", "6", "1", "3"] in rows and not report.faults
    assert "0 of 12 training boxes are beyond" in str(report)
    assert Image.open(config.parent / "run/pets_patches.jpg").size == (1600, 1280)
    tiny_anchors = {"model.rpn_head.anchor_generator.scales": [0.5]}
    assert "12 of 12 training boxes are beyond" in str(check_data(shrunk(config, **tiny_anchors)))


def test_check_data_lists_every_fault_and_fails(config):
    root = config.parent
    cut = root / "A/images/IMG_1.JPG"
    cut.write_bytes(cut.read_bytes()[:1500])
    Image.new("L", (5, 5)).save(root / "A/masks/IMG_2.png")
    Image.new("L", (448, 192), 9).save(root / "A/masks/IMG_3.png")
    (root / "A/masks/IMG_4.png").unlink()
    (root / "yolo/IMG_5.txt").write_text("7 .5 .5 .1 .1")
    for number in range(1, 10):
        shutil.copy(root / "B/images/IMG_0.JPG", root / f"B/images/IMG_{number}.JPG")
    before = {path: path.read_bytes() for path in root.rglob("IMG_*")}
    output = Tool("check_data", config, "--work-dir", root / "run").wait(1)
    for fault in (
        "IMG_1.JPG: not a readable image",
        "IMG_2.png: the mask is 5x5",
        "IMG_3.png: unknown label values [9]",
        "IMG_4.JPG: has no mask",
        "IMG_5.txt, line 1: class 7",
        "the same image is in a test set",
    ):
        assert fault in output
    assert before == {path: path.read_bytes() for path in root.rglob("IMG_*")}


def test_another_order_of_classes_is_another_step(config):
    ids = dict(a=0, b=1, c=2, d=3)
    key = "sources.land.dataset.mask_classes"
    one, other = (
        step_hashes(shrunk(config, **{key: dict(order, _delete_=True)}))["seg"]
        for order in (ids, reversed(ids.items()))
    )
    assert one != other


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"sources.pets.dataset.images": "B/imgaes"}, "imgaes"),
        ({"sources.land.dataset.masks": "A/msks"}, "msks"),
        ({"sources.pets.dataset.boxes": "B/boxes.txt"}, "unknown class 'bird'"),
        ({"sources.land.dataset.mask_clases": ["a"]}, "mask_clases"),
    ],
)
def test_check_data_explains_a_misspelt_name(config, options, fault):
    assert any(fault in each for each in check_data(shrunk(config, **options)).faults)


def test_a_misspelt_name_to_ignore_is_refused(config):
    with pytest.raises(InputError, match="has 'catt', which"):
        plan_of(shrunk(config, **{"sources.pets.dataset.ignore": ["catt"]}))
    assert plan_of(shrunk(config, **{"sources.pets.dataset.ignore": ["tram"]})).network.classes

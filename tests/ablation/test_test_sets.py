import numpy as np
import pytest
from PIL import Image

from mmxconn.ablation.planning import plan_study
from mmxconn.ablation.variant_files import read_variants
from mmxconn.apis.config_files import load_config
from mmxconn.config.resolving import read_launch
from mmxconn.errors import InputError

CLASSES = ["road", "cat", "dog"]


@pytest.fixture
def plan(tiny_config, tmp_path):
    """Plans three folds of twelve photos. All show a cat, and one a dog, as a box and a mask."""
    for folder in ("images", "boxes", "masks"):
        (tmp_path / folder).mkdir()
    for index in range(12):
        labels = [1, 2] if index == 5 else [1]
        mask = np.zeros((96, 96), np.uint8)
        for label in labels:
            mask[:, label * 30 : label * 30 + 20] = label
        Image.new("RGB", (96, 96), (index, 0, 0)).save(tmp_path / f"images/{index}.png")
        Image.fromarray(mask).save(tmp_path / f"masks/{index}.png")
        lines = [f"{label} 0.5 0.5 0.3 0.6\n" for label in labels]
        (tmp_path / f"boxes/{index}.txt").write_text("".join(lines))

    def planned(metric, **more):
        labels = dict(boxes="boxes", box_classes=CLASSES, masks="masks", mask_classes=CLASSES)
        dataset = dict(type="FolderDataset", data_root=str(tmp_path), images="images", **labels)
        options = {"sources.caltech": None, "sources.cityscapes": None}
        options |= {"sources.pets": dict(dataset=dataset | more, metrics=[metric])}
        count = len(CLASSES) - len(more.get("ignore", ()))
        options |= {"model.decode_head.num_classes": count, "model.rpn_head.num_classes": count}
        options |= {"model.rpn_head.type": "mmdet.RetinaHead"}
        cfg = load_config(tiny_config, options, tmp_path / "study")
        return plan_study(
            read_launch(cfg), read_variants(["single_task"]), optional=(), seeds=1, folds=3
        )

    return planned


@pytest.mark.parametrize(
    ("metric", "settings", "message"),
    [
        ("MissRate", dict(classes=["cat", "dog"]), "'dog' has no box"),
        ("MissRate", dict(subsets=[dict(name="tall", height=(60, None))]), "no counted box"),
        ("MissRate", dict(protocol="citypersons"), "needs an ann_file"),
        ("MissRate", dict(classes=["cta"]), "no class 'cta', only"),
        ("DetectionRate", dict(classes=["cat", "dog"]), "no 'dog' instance"),
        ("DetectionRate", dict(classes=["cat"], min_height=97), "97 px or taller"),
        ("DetectionRate", dict(classes=["cta"]), "no class 'cta', only"),
    ],
)
def test_a_fold_without_a_score_is_refused_before_training(metric, settings, message, plan):
    with pytest.raises(InputError, match=f"cannot score fold . of 3: .*{message}"):
        plan(dict(type=metric, **settings))


def test_the_check_writes_and_logs_no_result(plan, tmp_path, logged):
    metric = dict(type="MissRate", classes=["cat"], outfile_prefix=str(tmp_path / "found"))
    assert len(plan(metric, ignore=["dog"]).repeats) == 3
    assert not (tmp_path / "found.json").exists()
    assert "Miss rate" not in logged()

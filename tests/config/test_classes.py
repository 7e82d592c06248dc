"""Sources whose class lists differ."""

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData, PixelData

from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.datasets import CityscapesDataset
from mmxconn.datasets.transforms.model_classes import to_source_classes
from mmxconn.errors import InputError
from mmxconn.training.evaluating import best_scores
from tests.own_data import box_source, mask_source, own_config, write_squares
from tests.plans import plan_of
from tests.shrinking import shrunk_config
from tests.tiny_model import REPO


def network_of(tmp_path, **sources):
    return plan_of(own_config(tmp_path, sources)).network


def whole_sample(network, index):
    source = network.sources[index]
    settings = network.dataset(source, "train", [network.to_model_classes(source)])
    return source.frames(**settings)[0]["data_samples"]


def test_box_classes_are_the_union_and_a_sample_says_which_it_knows(tmp_path):
    network = network_of(
        tmp_path,
        a=box_source(tmp_path / "a", ["cat", "dog"]),
        b=box_source(tmp_path / "b", ["bird", "cat"]),
        c=box_source(tmp_path / "c", ["dog"], absent=["cat", "bird"]),
    )
    assert network.classes == dict(det=("cat", "dog", "bird"))
    assert len(set(network.palettes["det"])) == 3
    samples = [whole_sample(network, index) for index in range(3)]
    assert [each.gt_instances.labels.tolist() for each in samples] == [[0, 1], [2, 0], [1]]
    known = [each.get("known_classes") for each in samples]
    assert known == [(True, True, False), (True, False, True), None]
    assert best_scores(network) == dict(det=["a/miss_rate", "b/miss_rate", "c/miss_rate"])


@pytest.mark.parametrize(
    ("first", "changes", "second", "classes", "meant"),
    [
        ("background cat", {}, "road sky cat", "cat road sky", ["road sky", "cat"]),
        ("background cat", dict(absent=["sky"]), "road sky", "cat road sky", ["road", "cat"]),
        ("background cat", dict(absent=["road", "sky"]), "road sky", None, ["background", "cat"]),
        ("background cat", {}, "Background dog", "background cat dog", ["background dog", "cat"]),
        (
            "road vehicle",
            dict(stands_for=dict(vehicle=["car", "truck"])),
            "road truck car",
            "road car truck",
            ["road", "car truck"],
        ),
        ("lane cat", dict(stands_for=dict(lane="road")), "road cat", "road cat", ["road", "cat"]),
    ],
)
def test_a_mask_label_can_stand_for_several_classes(
    tmp_path, first, changes, second, classes, meant
):
    network = network_of(
        tmp_path,
        a=mask_source(tmp_path / "a", first.split(), **changes),
        b=mask_source(tmp_path / "b", second.split()),
    )
    names = network.classes["seg"]
    assert " ".join(names) == (classes or f"{first} {second}")
    sample = whole_sample(network, 0)
    sets = [*([index] for index in range(len(names))), *sample.get("label_groups", ())]
    own = network.sources[0].frames("train").load_frame(0)["gt_seg_map"]
    for label, expected in enumerate(meant):
        (value,) = np.unique(sample.gt_sem_seg.data[0].numpy()[own == label])
        assert " ".join(names[index] for index in sets[value]) == expected


def test_a_source_is_scored_on_its_own_labels():
    sample = DetDataSample()
    sample.pred_instances = InstanceData(labels=torch.arange(4), scores=torch.arange(4))
    sample.pred_sem_seg = PixelData(data=torch.arange(5).view(1, 1, 5))
    to_source_classes(sample, dict(det=[[2], [0]], seg=[[0, 1, 3], [3], [2]]))
    assert sample.pred_instances.labels.tolist() == [1, 0]
    assert sample.pred_instances.scores.tolist() == [0, 2]
    assert sample.pred_sem_seg.data.flatten().tolist() == [0, 0, 2, 1, 255]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(absent=["dgo"]), r"absent has 'dgo'; expected some of \['dog'\]"),
        (dict(absent=["cat"]), "absent has 'cat'"),
        (dict(stands_for=dict(cta=["dog"])), "stands_for has cta="),
        (dict(weight=0), "weight is 0"),
    ],
)
def test_wrong_names_are_refused(tmp_path, changes, message):
    a = mask_source(tmp_path / "a", ["road", "cat"], **changes)
    with pytest.raises(InputError, match=message):
        network_of(tmp_path, a=a, b=mask_source(tmp_path / "b", ["road", "dog"]))


def test_names_that_look_alike_are_pointed_out(tmp_path, logged):
    a, b = box_source(tmp_path / "a", ["Stop sign"]), box_source(tmp_path / "b", ["stop_sign"])
    assert len(network_of(tmp_path, a=a, b=b).classes["det"]) == 2
    assert "'Stop sign' and 'stop_sign' are two classes" in logged()


def test_a_small_source_gets_fewer_turns_unless_it_is_weighted(tmp_path):
    sources = dict(
        small=box_source(tmp_path / "a", ["cat"], count=3),
        large=box_source(tmp_path / "b", ["cat"], count=48),
        masks=mask_source(tmp_path / "c", ["road", "sky"]),
    )
    for source in sources.values():
        source["dataset"].update(test_share=0, val_share=0)
    assert network_of(tmp_path, **sources).source_weights() == dict(small=0.25, large=1, masks=1)
    sources["small"]["weight"] = 3
    assert network_of(tmp_path, **sources).source_weights()["small"] == 3


def test_they_train_together_and_each_is_tested_on_its_own_classes(tmp_path):
    sources = dict(
        a=box_source(tmp_path / "a", ["cat", "dog"]),
        b=box_source(tmp_path / "b", ["bird", "cat"]),
        c=mask_source(tmp_path / "c", ["background", "tree"]),
        d=mask_source(tmp_path / "d", ["road", "sky", "tree"]),
    )
    cfg = own_config(tmp_path, sources)
    scores = run_test(cfg, train(cfg) / "final.pth", show_dir=tmp_path / "pictures")
    assert {key for key in scores if key.endswith("_AP50")} == {
        *("a/cat_AP50", "a/dog_AP50", "b/bird_AP50", "b/cat_AP50")
    }
    assert {"c/mIoU", "d/mIoU"} <= set(scores)


def test_the_manuals_four_sources_train_together(real_data, tmp_path):
    kitti = tmp_path / "data/kitti/training"
    write_squares(kitti, ["Car"], count=6)
    (kitti / "images").rename(kitti / "image_2")
    (kitti / "label_2").mkdir()
    for image in kitti.glob("image_2/*"):
        rows = [
            f"{name} 0 0 0 {9 * n} 5 {9 * n + 30} 50 1.5 1.6 3.9 1 1 9 0\n"
            for n, name in enumerate(["Car", "Pedestrian", "Truck", "Cyclist", "DontCare"])
        ]
        (kitti / f"label_2/{image.stem}.txt").write_text("".join(rows))
    for name in ("PennFudanPed", "CamVid", "cityscapes"):
        (tmp_path / "data" / name).symlink_to(real_data / name)
    manual = (REPO / "docs/class_lists.md").read_text(encoding="utf-8")
    example = manual.split("```python\n")[1].split("```")[0]
    assert len(example.splitlines()) < 30
    (tmp_path / "four.py").write_text(example)
    options = {"data_root": str(tmp_path / "data"), "single_task": None, "train_cfg.interval": None}
    options |= {"source_defaults.splits": ["train"], "source_defaults.patches.size": (64, 64)}
    options |= {"model.decode_head.loss_decode.class_weight": None}
    cfg = shrunk_config(tmp_path / "four.py", tmp_path / "run", **options)
    classes = torch.load(train(cfg) / "final.pth", weights_only=True)["meta"]["classes"]
    assert classes["det"] == ("car", "person", "truck")
    assert set(classes["seg"]) == set(CityscapesDataset.METAINFO["classes"])


def test_a_class_of_both_tasks_is_completed_at_measured_scales(tmp_path):
    boxes, masks = box_source(tmp_path / "a", ["cat"]), mask_source(tmp_path / "b", ["mat", "cat"])
    assert "det" in network_of(tmp_path, a=boxes, b=masks).made["b"].tasks


def test_masks_that_are_only_tested_add_no_step(tmp_path):
    masks = mask_source(tmp_path / "b", ["mat", "cat"], splits=["test"])
    plan = plan_of(own_config(tmp_path, dict(a=box_source(tmp_path / "a", ["cat"]), b=masks)))
    assert (plan.network.tasks, plan.single_task) == (["det"], {})


def test_the_only_source_of_a_task_has_full_weight_whatever_else_it_labels(tmp_path):
    both = mask_source(tmp_path / "both", ["mat", "cat"])
    both["dataset"].update(boxes="boxes", box_classes=["cat"])
    network = network_of(tmp_path, a=box_source(tmp_path / "a", ["cat"], count=60), both=both)
    assert network.source_weights() == dict(a=1, both=1)

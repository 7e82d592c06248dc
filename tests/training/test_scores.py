"""A run's thresholds, and a test's scores of its checkpoint and its export."""

import json
import shutil

import pytest
import torch
from mmengine.hooks import Hook
from pycocotools.mask import iou

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.export import export
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.errors import InputError
from mmxconn.evaluation.thresholds import best_threshold
from tests.evaluation.coco_reference import KEYS, evaluate
from tests.evaluation.test_thresholds import curve
from tests.own_data import box_source, own_config, write_squares

# A dense head, which finds some boxes by its anchors alone.
OPTIONS = {
    "completion": None,
    "single_task": None,
    "multi_class": None,
    "model.rpn_head.type": "mmdet.RetinaHead",
    "model.rpn_head.stacked_convs": 1,
    "model.rpn_head.init_cfg": None,
    "model.rpn_head.loss_cls": dict(type="mmdet.FocalLoss", use_sigmoid=True),
    "model.test_cfg.rpn.score_thr": 0,
    "model.test_cfg.rpn.max_per_img": 60,
    "train_cfg.val_interval": 2,
}


class Seen(Hook):
    """What is scored, in the forms that `evaluate` takes."""

    def __init__(self):
        self.samples = []

    def after_test_iter(self, runner, batch_idx, data_batch, outputs):
        self.samples += outputs

    def tables(self, folder):
        samples = sorted((s for s in self.samples if folder in s.img_path), key=lambda s: s.img_id)
        boxes, found = [], []
        for image, sample in enumerate(samples):
            boxes += [(image, *row, False) for row in rows(sample.gt_instances)]
            own = zip(rows(sample.pred_instances), sample.pred_instances.scores, strict=True)
            found += [(image, *row, float(score)) for row, score in own]
        return samples, boxes, found


def rows(instances):
    corners = getattr(instances.bboxes, "tensor", instances.bboxes).tolist()
    boxes = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in corners]
    return zip(instances.labels.tolist(), boxes, strict=True)


def meta_of(path):
    return torch.load(path, weights_only=True)["meta"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`pets` has folders with the splits' names. `dogs` labels one of its classes, and masks."""
    folder = tmp_path_factory.mktemp("scores")
    for kind in ("images", "boxes"):
        (folder / "pets" / kind).mkdir(parents=True)
    for split, count in dict(train=4, val=10, test=5).items():
        files = write_squares(folder / split, ["cat", "dog"], count)
        for kind in ("images", "boxes"):
            shutil.move(f"{files['data_root']}/{kind}", folder / "pets" / kind / split)
    files = dict(data_root=str(folder / "pets"), images="images", boxes="boxes")
    pets = dict(dataset=dict(files, box_classes=["cat", "dog"]), scale=1.0)
    dogs = box_source(folder / "dogs", ["dog"], scale=1.0)
    dogs["dataset"].update(masks="masks", mask_classes=["floor", "dog"])
    sources = dict(pets=pets, dogs=dogs)
    return folder, sources, train(own_config(folder, sources, OPTIONS)) / "final.pth"


def scored(run, options=None, model=None, sources=None):
    cfg = own_config(run[0], sources or run[1], OPTIONS | (options or {}))
    return run_test(cfg, model or run[2], hooks=[seen := Seen()]), seen


@pytest.fixture(scope="module")
def tested(run):
    scores, seen = scored(run)
    assert json.loads(run[2].with_name("scores.json").read_text()) == scores
    return scores, seen


def test_map_is_pycocotools_on_the_classes_that_a_source_labels(tested):
    scores, seen = tested
    for source, classes in dict(pets=["cat", "dog"], dogs=["dog"]).items():
        samples, boxes, found = seen.tables(f"/{source}/")
        means, by_label = evaluate(len(samples), len(classes), boxes, found)
        for prefix, expected in zip(
            ["", *(f"{n}_" for n in classes)], [means, *by_label], strict=True
        ):
            own = {k: scores[name] for k in KEYS if (name := f"{source}/{prefix}{k}") in scores}
            assert own == pytest.approx(expected, abs=1e-9)
        assert scores[f"{source}/mAP_50"] == pytest.approx(scores[f"{source}/AP50"])
    assert scores["pets/mAP"] > 0 and "dogs/cat_mAP" not in scores
    mean = (scores["dogs/floor_IoU"] + scores["dogs/dog_IoU"]) / 2
    assert mean == pytest.approx(scores["dogs/mIoU"], abs=0.011)


def test_thresholds_have_the_best_f1_on_the_validation_images(run, tested):
    thresholds = meta_of(run[2])["thresholds"]
    assert meta_of(run[2].with_name("best_det.pth"))["thresholds"].keys() == {"cat", "dog"}
    on_val = {"sources.pets.dataset.folders": dict(val="test", test="val"), "sources.dogs": None}
    scores, seen = scored(run, on_val)
    assert scores["pets/cat_threshold"] == thresholds["cat"]
    assert tested[0]["dogs/dog_threshold"] == thresholds["dog"]

    samples, boxes, found = seen.tables("/val/")
    cats = {image: box for image, label, box, _ in boxes if label == 0}  # one in each image
    hits, false = [], []
    for image, label, box, score in found:
        if label == 0 and image in cats and iou([box], [cats[image]], [0]).item() >= 0.5:
            hits.append(score)
            del cats[image]
        elif label == 0:
            false.append(score)
    assert thresholds["cat"] == best_threshold([curve(hits, false, len(samples))])
    kept = [sum(score >= thresholds["cat"] for score in each) for each in (hits, false)]
    assert scores["pets/cat_box_precision"] == pytest.approx(100 * kept[0] / sum(kept))
    assert scores["pets/cat_box_recall"] == pytest.approx(100 * kept[0] / len(samples))


def test_a_run_that_resumes_after_its_last_validation_keeps_them(run, tmp_path):
    options = {"resume_from": str(run[2].with_name("iter_4.pth"))}
    final = train(own_config(tmp_path, run[1], OPTIONS | options)) / "final.pth"
    assert meta_of(final)["thresholds"] == meta_of(run[2])["thresholds"] != {}


def test_without_held_out_images_there_are_none_and_none_are_inherited(run, tmp_path, logged):
    options = {"load_from": str(run[2]), "train_cfg.max_iters": 1}
    options["source_defaults.splits"] = ["train", "test"]
    train(own_config(tmp_path, run[1], OPTIONS | options))
    assert "Thresholds  none, so boxes count from a score of 0.5" in logged()
    scores, _ = scored(run, model=tmp_path / "runs/mine/final.pth")
    assert scores["pets/cat_threshold"] == 0.5 and "has no thresholds" in logged()


def test_mmdets_metrics_score_a_source(run, tested, tmp_path):
    samples, boxes, _ = tested[1].tables("/pets/")
    ids = [9, 3]  # the classes', in another order than the source's
    truth = dict(
        images=[
            dict(id=10 + n, file_name=name)
            for n, name in enumerate([*(f"{s.img_id}.png" for s in samples), "untested.png"])
        ],
        categories=[dict(id=3, name="dog"), dict(id=5, name="owl"), dict(id=9, name="cat")],
        annotations=[
            dict(id=n + 1, image_id=10 + i, category_id=ids[c], bbox=b, area=b[2] * b[3], iscrowd=0)
            for n, (i, c, b, _) in enumerate([*boxes, (len(samples), 0, [0, 0, 9, 9], False)])
        ],
    )
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    coco = dict(type="mmdet.CocoMetric", classwise=True)
    filed = dict(coco, ann_file=str(tmp_path / "truth.json"), prefix="filed")
    metrics = [coco, filed, dict(type="mmdet.VOCMetric")]
    scores, _ = scored(run, {"sources.pets.metrics": metrics, "sources.dogs": None})
    expected = {key.removeprefix("pets/"): value / 100 for key, value in tested[0].items()}
    for prefix in ("pets", "filed"):
        for key, own in dict(bbox_mAP_50="mAP_50", bbox_mAP="mAP", cat_precision="cat_mAP").items():
            assert scores[f"{prefix}/{key}"] == pytest.approx(expected[own], abs=0.00051)
    assert scores["pets/bbox_mAP_50"] > 0
    assert scores["pets/coco_mAP"] == tested[0]["pets/mAP"] != scores["pets/mAP"]


def test_cocometric_alone_trains_with_thresholds_and_a_best_checkpoint(run, tmp_path):
    options = {"source_defaults.metrics": [dict(type="mmdet.CocoMetric")]}
    work_dir = train(own_config(tmp_path, run[1], OPTIONS | options))
    assert meta_of(work_dir / "final.pth")["thresholds"] == meta_of(run[2])["thresholds"]
    assert (work_dir / "best_det.pth").exists()


@pytest.mark.parametrize("layout", ["folders", "export", "yaml"])
def test_it_needs_no_training_data(run, tested, tmp_path, layout):
    for split in ("val", "test"):
        for kind, name in dict(images="images", boxes="labels").items():
            place = f"{split}/{name}" if layout == "export" else f"{name}/{split}"
            shutil.copytree(run[0] / "pets" / kind / split, tmp_path / place)
    dataset = dict(images="images", boxes="labels") if layout == "folders" else dict(data=".")
    if layout == "yaml":
        lines = [f"{split}: images/{split}" for split in ("train", "val", "test")]
        (tmp_path / "data.yaml").write_text("\n".join([*lines, "names: [cat, dog]"]))
    sources = dict(
        pets=dict(dataset=dict(dataset, data_root=str(tmp_path), box_classes=["cat", "dog"])),
        dogs=dict(dataset=dict(data=str(tmp_path / "gone")), splits=["train", "val"]),
    )
    scores, _ = scored(run, sources=sources)
    assert scores == {key: value for key, value in tested[0].items() if key.startswith("pets/")}
    if layout == "yaml":
        with pytest.raises(InputError, match="images/train was not found"):
            train(own_config(tmp_path, dict(pets=sources["pets"]), OPTIONS))


def test_an_export_carries_the_thresholds_and_knows_its_training_images(run, tmp_path):
    pytest.importorskip("onnx")
    sources = dict(dogs=dict(dataset=dict(run[1]["dogs"]["dataset"], masks=None, mask_classes=())))
    options = {"completion": None, "sources.dogs.dataset.val_share": 0.4}
    final = train(own_config(tmp_path, sources, options)) / "final.pth"
    export(final, file := tmp_path / "model.onnx")
    assert MultiTaskInferencer(file).info.thresholds == meta_of(final)["thresholds"] != {}
    cfg = own_config(tmp_path, sources, options | {"sources.dogs.dataset.test_share": 1})
    scores = run_test(cfg, file)
    assert scores["dogs/images"] == 12 - len(meta_of(final)["trained_on"])
    assert scores["dogs/dog_threshold"] == meta_of(final)["thresholds"]["dog"]

"""`predict`'s COCO list and YOLO text, and the thresholds in what it draws and writes."""

import json

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO

from mmxconn.apis import MultiTaskInferencer
from mmxconn.datasets.folder.dataset import FolderDataset
from mmxconn.errors import InputError
from tests.apis.test_predict import SCENES, predict, save, write_video


@pytest.fixture(scope="module")
def inferencer(checkpoint, tmp_path_factory):
    """Its threshold keeps two of the first scene's boxes."""
    scores = MultiTaskInferencer(checkpoint, precision="fp32").predict(SCENES[0]).scores
    content = torch.load(checkpoint, weights_only=True)
    content["meta"]["thresholds"] = dict(person=float(scores[1:3].mean()))
    torch.save(content, path := tmp_path_factory.mktemp("thresholds") / "model.pth")
    return MultiTaskInferencer(path, precision="fp32")


@pytest.fixture
def photos(tmp_path):
    for name, scene in zip("ab", SCENES, strict=False):
        save(scene, tmp_path / f"photos/{name}.png")
    return tmp_path / "photos"


def annotations(path, images, categories):
    images = [dict(id=number, file_name=name) for name, number in images.items()]
    categories = [dict(id=number, name=name) for name, number in categories.items()]
    path.write_text(json.dumps(dict(images=images, categories=categories, annotations=[])))
    return path


def test_pycocotools_loads_the_list_under_the_ids_of_the_truth(inferencer, photos, tmp_path):
    images = {"b.png": 7, "other.png": 1, "val/a.png": 42}
    truth = annotations(tmp_path / "truth.json", images, dict(car=1, person=5))
    predict(inferencer, out := tmp_path / "out", photos, coco_ids=truth)
    results = COCO(truth).loadRes(str(out / "boxes_coco.json"))
    assert {each["category_id"] for each in results.anns.values()} == {5}
    for image, scene in zip((42, 7), SCENES, strict=False):
        boxes = np.array([each["bbox"] for each in results.imgToAnns[image]])
        boxes[:, 2:] += boxes[:, :2]
        assert boxes == pytest.approx(inferencer.predict(scene).boxes, abs=0.02)

    predict(inferencer, out, photos / "b.png", save_coco=True)
    whole = COCO(out / "boxes.json")
    listed = whole.loadRes(str(out / "boxes_coco.json"))
    assert listed.imgToAnns[1][0]["bbox"] == whole.imgToAnns[1][0]["bbox"]
    assert len(listed.anns) == len(whole.anns) == len(results.anns)
    predict(inferencer, out, photos / "a.png")  # which numbers the images afresh
    assert not (out / "boxes_coco.json").exists()


def test_what_cannot_be_written_is_refused_before_the_work(inferencer, photos, tmp_path):
    for images, categories, message in [
        ({"a.png": 1}, dict(person=1), r"has no image for .*b\.png"),
        ({"a.png": 1, "b.png": 2}, dict(car=1), "none of the model's classes"),
    ]:
        truth = annotations(tmp_path / "truth.json", images, categories)
        with pytest.raises(InputError, match=message):
            predict(inferencer, tmp_path / "out", photos, coco_ids=truth)
    with pytest.raises(InputError, match="hold boxes"):
        predict(inferencer, tmp_path / "out", photos, tasks=["seg"], save_yolo=True)
    assert not (tmp_path / "out").exists()


def test_yolo_text_reads_back_as_the_boxes_above_the_threshold(inferencer, photos, tmp_path):
    predict(inferencer, out := tmp_path / "out", photos, save_yolo=True)
    labels = out / "boxes_yolo/labels"
    dataset = FolderDataset(images=str(photos), boxes=str(labels), split="test", test_share=1)
    assert dataset.classes("det") == ("person",)
    expected = inferencer.predict(SCENES[0])
    assert dataset.load_frame(0)["gt_bboxes"] == pytest.approx(expected.boxes[:2], abs=0.01)

    (out / "boxes_yolo/classes.txt").write_text("car\n")  # as another model's job leaves it
    predict(inferencer, out, photos / "a.png", yolo_scores=True, min_score=0)
    rows = np.loadtxt(labels / "a.txt")
    assert set(rows[:, 0]) == {1} and rows[:2, 5] == pytest.approx(expected.scores[:2], abs=1e-6)
    assert len(rows) > 2 and (out / "boxes_yolo/classes.txt").read_text() == "car\nperson\n"

    predict(inferencer, out, write_video(tmp_path / "clip.mp4", 2), save_yolo=True, min_score=1)
    assert [path.read_text() for path in sorted(labels.glob("clip/*.txt"))] == ["", ""]


def test_overlays_draw_from_the_threshold_on(inferencer, photos, tmp_path):
    def overlay(name, **options):
        predict(inferencer, tmp_path / name, photos / "a.png", **options)
        return (tmp_path / name / "overlays/a.jpg").read_bytes()

    scores = inferencer.predict(SCENES[0]).scores.tolist()
    assert overlay("own") == overlay("two", min_score=scores[1])
    assert overlay("own") != overlay("three", min_score=scores[2])


def test_a_least_score_in_percent_is_refused(inferencer, photos, tmp_path):
    with pytest.raises(InputError, match="min_score is 50"):
        predict(inferencer, tmp_path / "out", photos, min_score=50, save_yolo=True)
    assert not (tmp_path / "out").exists()

"""What `test` reports is what `predict` and an exported file give, with tasks at unequal scales."""

import json
import shutil

import numpy as np
import pytest
from mmengine.hooks import Hook
from PIL import Image

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.export import export
from mmxconn.apis.predict import PredictJob
from mmxconn.apis.test import test as run_test
from mmxconn.datasets.formats.caltech.frames import parse_frame
from mmxconn.datasets.formats.caltech.seq import SeqVideo


class KeepSamples(Hook):
    def __init__(self):
        self.samples = []

    def after_test_iter(self, runner, batch_idx, data_batch, outputs):
        self.samples += [sample.cpu() for sample in outputs]


@pytest.fixture(scope="module")
def tested(checkpoint, tiny_config, tmp_path_factory):
    cfg, hook = load_config(tiny_config, work_dir=tmp_path_factory.mktemp("test")), KeepSamples()
    return run_test(cfg, checkpoint, hooks=[hook]), hook.samples


@pytest.fixture(scope="module")
def exported(checkpoint, tmp_path_factory):
    pytest.importorskip("onnx")
    export(checkpoint, path := tmp_path_factory.mktemp("export") / "model.onnx")
    return path


def test_an_export_scores_as_its_checkpoint_without_training_data(
    tested, exported, tiny_config, streets, tmp_path
):
    training = shutil.ignore_patterns("train", "set0[0-5]*")
    shutil.copytree(streets, tmp_path / "data", ignore=training)
    cfg = load_config(tiny_config, {"data_root": str(tmp_path / "data")}, tmp_path)
    assert run_test(cfg, exported) == pytest.approx(tested[0], abs=0.1)


@pytest.mark.parametrize("kind", ["checkpoint", "onnx"])
def test_predictions_score_what_a_test_reports(
    kind, tested, checkpoint, request, streets, tmp_path
):
    scores, samples = tested
    if kind == "onnx":
        checkpoint = request.getfixturevalue("exported")
    inferencer = MultiTaskInferencer(checkpoint)
    assert inferencer.info.scale == dict(det=[0.2], seg=[0.5])
    paths = [tmp_path / f"{number}.png" for number in range(len(samples))]
    for sample, path in zip(samples, paths, strict=True):
        if frame := parse_frame(str(sample.img_id)):
            (video,) = streets.glob(f"caltech/**/{str(frame)[:5]}/{str(frame)[6:10]}.seq")
            Image.fromarray(SeqVideo(video)[int(str(frame)[-5:])].read()[..., ::-1]).save(path)
        else:
            path.symlink_to(sample.img_path)
    out = tmp_path / "out"
    assert PredictJob(inferencer=inferencer, out_dir=out, overlays=False).run(paths) == []

    found = json.loads((out / "boxes.json").read_text())["annotations"]
    confusion, box_errors = np.zeros((256, 256)), []
    for number, sample in enumerate(samples):
        if "pred_sem_seg" in sample:
            labels = np.asarray(Image.open(out / f"labels/{number}.png"))
            np.add.at(confusion, (sample.gt_sem_seg.data[0].numpy(), labels), 1)
            assert np.mean(labels == sample.pred_sem_seg.data[0].numpy()) > 0.999
        if "pred_instances" in sample:
            boxes = np.array([each["bbox"] for each in found if each["image_id"] == number + 1])
            boxes[:, 2:] += boxes[:, :2]
            expected = sample.pred_instances.bboxes.numpy()
            assert boxes.shape == expected.shape
            box_errors += np.abs(boxes[:, None] - expected).max(axis=2).min(axis=0).tolist()
    assert max(box_errors) < 0.05
    confusion[255] = 0
    union = confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()
    mean_iou = 100 * np.mean(confusion.diagonal()[union > 0] / union[union > 0])
    assert mean_iou == pytest.approx(scores["cityscapes/mIoU"], abs=0.01) and mean_iou > 0.1

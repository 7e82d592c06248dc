import pickle
from pathlib import Path

import pytest
import torch

from mmxconn.engine.checkpoints import open_checkpoint, write_checkpoint
from mmxconn.inference.stored_model import load_model
from tests.heads import CLASSES, DETECTORS, PAIRS, SEGMENTERS, model_with, settings_with
from tests.tiny_model import FORMAT_1, batch, sample


def reloaded(model, settings, path):
    palettes = {task: [[0, 0, 0]] * len(names) for task, names in CLASSES.items()}
    own = dict(model=settings, classes=CLASSES, palettes=palettes)
    meta = {**open_checkpoint(FORMAT_1)["meta"], **own}
    write_checkpoint(dict(meta=meta, state_dict=model.state_dict()), path)
    return load_model(path, precision="fp32", trust=False)[0]


@pytest.mark.parametrize(("det", "seg"), PAIRS)
@torch.no_grad()
def test_every_tested_head_predicts_from_a_checkpoint_without_trust(det, seg, tmp_path):
    parts = DETECTORS[det], SEGMENTERS[seg]
    model = model_with(*parts).eval()
    image, data = sample()
    expected, actual = (
        each.test_step(batch((image, data.clone())))[0]
        for each in (model, reloaded(model, settings_with(*parts), tmp_path / "model.pth"))
    )
    assert len(actual.pred_instances)
    assert torch.equal(actual.pred_instances.bboxes, expected.pred_instances.bboxes)
    assert torch.equal(actual.pred_sem_seg.data, expected.pred_sem_seg.data)


def test_a_loss_in_a_checkpoint_opens_no_file(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    (tmp_path / "weights.pkl").write_bytes(pickle.dumps(Touch()))
    parts = DETECTORS["FCOSHead"], SEGMENTERS["EncHead"]
    loss = dict(type="mmseg.CrossEntropyLoss", class_weight=str(tmp_path / "weights.pkl"))
    settings = settings_with(*parts)
    settings["decode_head"]["loss_se_decode"] = settings["rpn_head"]["loss_centerness"] = loss
    reloaded(model_with(*parts), settings, tmp_path / "model.pth")
    assert not (tmp_path / "unpickled").exists()

import copy
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from mmseg.models import PSPHead

from mmxconn.engine.checkpoints import open_checkpoint, write_checkpoint
from mmxconn.errors import InputError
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


def edited(path, meta=(), **model):
    content = open_checkpoint(FORMAT_1)
    content["meta"]["model"].update(model)
    content["meta"].update(meta)
    write_checkpoint(content, path)
    return path


@pytest.mark.parametrize("place", ["backbone", "neck", "decode_head", "network", "connection"])
def test_settings_as_a_list_of_pairs_run_nothing(place, tmp_path, monkeypatch):
    calls = []

    class Called:
        def __init__(self, **settings):
            calls.append(settings)

    monkeypatch.setitem(sys.modules, "elsewhere", SimpleNamespace(Called=Called))
    pairs = [("type", "elsewhere.Called")]
    resnets = dict(type="CrossConnectedResNet", depth=18)
    changes = dict(
        network=dict(backbone=dict(resnets, det=dict(network=pairs))),
        connection=dict(backbone=dict(resnets, connection=pairs)),
    ).get(place, {place: pairs})
    with pytest.raises(InputError, match=r"shared\.pth: its model cannot be built"):
        load_model(edited(tmp_path / "shared.pth", **changes), precision=None, trust=False)
    assert not calls


def test_a_part_from_an_upstream_base_keeps_its_scope(tmp_path):
    head = dict(open_checkpoint(FORMAT_1)["meta"]["model"]["decode_head"], type="PSPHead")
    path = edited(tmp_path / "model.pth", decode_head=dict(head, _scope_="mmseg"))
    assert isinstance(load_model(path, precision=None, trust=False)[0].decode_head, PSPHead)


def test_only_trust_imports_the_modules_of_the_config(tmp_path, monkeypatch):
    (tmp_path / "own_neck.py").write_text(
        "import torch\nfrom mmxconn.registry import MODELS\n"
        "MODELS.register_module('OwnNeck', module=torch.nn.Identity)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    meta = dict(custom_imports=["own_neck"])
    path = edited(tmp_path / "model.pth", meta, neck=dict(type="OwnNeck"))
    with pytest.raises(InputError, match="not known to be safe"):
        load_model(path, precision=None, trust=False)
    assert "own_neck" not in sys.modules
    assert isinstance(load_model(path, precision=None, trust=True)[0].neck, torch.nn.Identity)


def test_a_cascade_keeps_its_own_fp32_unless_a_precision_is_given(tmp_path):
    parts = copy.deepcopy(DETECTORS["ChainedCascadeRoIHead"]), dict(precision="auto")
    parts[0]["roi_head"]["precision"] = "fp32"
    reloaded(model_with(*parts), settings_with(*parts), path := tmp_path / "model.pth")
    heads = (load_model(path, precision=each, trust=False)[0].roi_head for each in (None, "bf16"))
    assert [head.precision for head in heads] == ["fp32", "bf16"]

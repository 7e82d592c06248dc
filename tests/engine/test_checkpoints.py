"""What a checkpoint holds, and what opening one can and cannot do."""

import shutil

import pytest
import torch
from mmengine.config import ConfigDict

from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.errors import InputError
from mmxconn.registry import MODELS
from tests.processes import Tool, weights
from tests.tiny_model import FORMAT_1


def test_format_1_opens_with_plain_torch_and_rebuilds_its_model():
    checkpoint = torch.load(FORMAT_1, weights_only=True)
    meta = checkpoint["meta"]
    assert meta["format_version"] == 1 and meta["scales"] == dict(det=0.2, seg=0.5)
    assert meta["classes"]["det"] == ("person",) and len(meta["classes"]["seg"]) == 18
    model = MODELS.build(ConfigDict(meta["model"]))
    model.load_state_dict(open_checkpoint(FORMAT_1)["state_dict"], strict=True)


def test_format_1_resumes_and_tests(tiny_config, tmp_path):
    shutil.copy(FORMAT_1, tmp_path / "iter_8.pth")
    cfg = load_config(tiny_config, {"resume": True}, tmp_path)
    final = train(cfg) / "final.pth"
    assert not (tmp_path / "single_task").exists()
    torch.testing.assert_close(weights(final), weights(FORMAT_1), atol=1e-3, rtol=0)
    assert "cityscapes/mIoU" in run_test(cfg, FORMAT_1)

    old, new = (
        torch.load(path, weights_only=True) for path in (FORMAT_1, tmp_path / "iter_10.pth")
    )
    assert old.keys() == new.keys()
    assert old["meta"].keys() - new["meta"].keys() == {"inference_scale"}


def test_a_newer_format_is_refused(tmp_path):
    torch.save(dict(state_dict={}, meta=dict(format_version=3)), tmp_path / "newer.pth")
    with pytest.raises(InputError, match=r"newer\.pth: checkpoint format 3.*Upgrade"):
        open_checkpoint(tmp_path / "newer.pth")


def test_config_text_and_types_in_a_checkpoint_never_run(tiny_config, tmp_path):
    marker = tmp_path / "ran"
    checkpoint = torch.load(FORMAT_1, weights_only=True)
    code = f"open({str(marker)!r}, 'w').close()"
    checkpoint["meta"].update(config=code, cfg=code)
    checkpoint["meta"]["model"]["rpn_head"]["anchor_generator"].update(
        type="os.mkdir", path=str(marker)
    )
    torch.save(checkpoint, shared := tmp_path / "shared.pth")
    Tool("train", tiny_config, "--resume", shared, "--work-dir", tmp_path / "run").wait()
    from_checkpoint = ["--cfg-options", "model.rpn_head.anchor_generator.scales=auto"]
    Tool("test", tiny_config, shared, "--work-dir", tmp_path / "run", *from_checkpoint).wait()
    assert not marker.exists()


def test_weights_that_dont_fit_end_the_test_tool(tiny_config, tmp_path):
    options = ["--work-dir", tmp_path, "--cfg-options", "model.rpn_head.feat_channels=4"]
    output = Tool("test", tiny_config, FORMAT_1, *options).wait(1)
    assert f"error: {FORMAT_1}: the weights don't fit" in output and "Traceback" not in output

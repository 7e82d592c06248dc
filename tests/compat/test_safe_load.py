import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub

from mmxconn.compat.safe_load import read_checkpoint
from mmxconn.errors import InputError


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("zipped", [True, False])
def test_stock_mmengine_checkpoints_open(tmp_path, zipped):
    hub = MessageHub("stock")
    hub.update_scalar("train/loss", 1.5)
    hub.update_info("best_score", np.float64(0.5))
    weights = torch.nn.BatchNorm2d(2).state_dict()
    content = dict(state_dict=weights, message_hub=hub.state_dict(), meta=dict(iter=7))
    torch.save(content, tmp_path / "stock.pth", _use_new_zipfile_serialization=zipped)
    checkpoint = read_checkpoint(tmp_path / "stock.pth")
    torch.testing.assert_close(checkpoint["state_dict"], weights)
    assert checkpoint["meta"] == dict(iter=7)


@pytest.mark.parametrize("form", ["zip", "legacy", "pickle"])
def test_code_in_a_checkpoint_never_runs(tmp_path, form):
    path, content = tmp_path / "shared.pth", dict(state_dict=MakesAFolder(tmp_path / "ran"))
    if form == "pickle":
        path.write_bytes(pickle.dumps(content))
    else:
        torch.save(content, path, _use_new_zipfile_serialization=form == "zip")
    with pytest.raises(InputError, match=r"shared\.pth.*mkdir.*could run code"):
        read_checkpoint(path)
    assert not (tmp_path / "ran").exists()


def test_torchscript_is_refused(tmp_path):
    # The newest torch can't write one. Older ones tell it from a checkpoint by this part.
    torch.save(dict(weight=torch.ones(1)), tmp_path / "program.pth")
    with zipfile.ZipFile(tmp_path / "program.pth", "a") as archive:
        archive.writestr("program/constants.pkl", pickle.dumps(()))
    with pytest.raises(InputError, match="TorchScript"):
        read_checkpoint(tmp_path / "program.pth")


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_damaged_files_are_named(tmp_path, damage):
    path = tmp_path / "damaged.pth"
    torch.save(dict(weight=torch.ones(10000)), path)
    content = bytearray(path.read_bytes())
    content[20000] ^= 1
    path.write_bytes({"empty": b"", "cut": content[:15000], "flipped": content}[damage])
    with pytest.raises(InputError, match=r"damaged\.pth: not a readable checkpoint"):
        read_checkpoint(path)

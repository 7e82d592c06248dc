import os
import subprocess
import sys

import pytest

from mmxconn.apis.command_line import config_from, config_parser
from mmxconn.errors import InputError


@pytest.fixture
def device_of(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (config := tmp_path / "config.py").write_text("device = 'cuda:1'")
    return lambda flags: (
        config_from(config_parser("").parse_args([str(config), *flags.split()])).device
    )


@pytest.mark.parametrize(
    "flags, device",
    [
        ("", "cuda:1"),
        ("--gpus 1 --device cuda:2", "cuda:2"),
        ("--gpus 0", "cpu"),
        ("--gpus 4 --launcher pytorch --device cuda", "cuda"),
    ],
)
def test_flags_choose_the_device(device_of, flags, device):
    assert device_of(flags) == device


def test_processes_cannot_share_one_named_gpu(device_of):
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
        device_of("--launcher pytorch")


@pytest.mark.parametrize("command", ["train --gpus 4", "test --checkpoint final.pth -G4"])
def test_mim_does_not_run_one_process_in_place_of_four(tmp_path, command):
    (config := tmp_path / "config.py").touch()
    tool, *flags = command.split()
    mim = [sys.executable, "-m", "mim", tool, "mmxconn", config, *flags]
    result = subprocess.run(mim, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode and "error: --gpus 4 needs a launcher" in result.stderr

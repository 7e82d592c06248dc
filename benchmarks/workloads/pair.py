"""YOLO11n and PIDNet-S: the bare networks, with random weights."""

import os
import tempfile
import warnings

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS

_PIDNET = "mmseg::pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py"
_YOLO_STRIDE = 32


class Pair:
    """As they ship: fp32, with YOLO's BatchNorm folded. Or in bf16 and channels-last."""

    def __init__(self, *, bf16: bool) -> None:
        torch.set_num_threads(torch.get_num_threads())  # ultralytics sets OMP_NUM_THREADS to 1
        with tempfile.TemporaryDirectory() as settings, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Offline, it reports to no one; and it leaves no settings behind.
            os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=settings, YOLO_VERBOSE="false")
            from ultralytics.nn.tasks import DetectionModel

            yolo = DetectionModel("yolo11n.yaml", verbose=False).eval().fuse(verbose=False)
            with DefaultScope.overwrite_default_scope("mmseg"):
                pidnet = MODELS.build(Config.fromfile(Config._get_cfg_path(_PIDNET, "")[0]).model)
        layout = torch.channels_last if bf16 else torch.contiguous_format
        self._bf16, self._place = bf16, dict(device=get_device(), memory_format=layout)
        self._networks = [n.eval().to(**self._place) for n in (yolo, revert_sync_batchnorm(pidnet))]

    def as_input(self, image: np.ndarray) -> torch.Tensor:
        pixels = torch.tensor(image).permute(2, 0, 1)[None] / 255
        below, right = (-side % _YOLO_STRIDE for side in image.shape[:2])
        return F.pad(pixels, (0, right, 0, below)).to(**self._place)

    @torch.inference_mode()
    def __call__(self, pixels: torch.Tensor) -> None:
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self._bf16):
            for network in self._networks:
                network(pixels)
        if pixels.is_cuda:
            torch.cuda.synchronize()

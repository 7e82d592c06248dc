"""Options that make a shipped config's VGG model and run small enough for a test."""

from mmxconn.apis.command_line import limit_iterations
from mmxconn.apis.config_files import load_config
from tests.tiny_model import WIDTHS


def shrunk_config(path, work_dir, **options):
    narrow = {
        "num_workers": 0,
        "default_hooks.curves": None,
        "model.backbone.widths": WIDTHS,
        "model.backbone.pretrained": None,
        "model.rpn_head.in_channels": 8,
        "model.rpn_head.feat_channels": 8,
        "model.decode_head.in_channels": 8,
        "model.decode_head.channels": 16,
    }
    cfg = load_config(path, narrow | options, work_dir)
    if cfg.model.get("roi_head"):
        cfg.model.roi_head.in_channels = 8
    limit_iterations(cfg, 2)
    return cfg

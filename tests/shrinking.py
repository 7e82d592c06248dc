"""Options that make a shipped config's run short, and its VGG model narrow, for a test."""

from mmxconn.apis.command_line import limit_iterations
from mmxconn.apis.config_files import load_config
from tests.tiny_model import WIDTHS


def shrunk_config(path, work_dir, **options):
    narrow = {"num_workers": 0, "default_hooks.curves": None, "model.backbone.pretrained": None}
    if load_config(path).get("completion") is not None:
        narrow["completion.sam"] = None  # it takes seconds for each image
    if load_config(path).model.backbone.type != "CrossConnectedVGG":
        cfg = load_config(path, narrow | options, work_dir)
        limit_iterations(cfg, 2)
        return cfg
    narrow |= {
        "model.backbone.widths": WIDTHS,
        "model.rpn_head.feat_channels": 8,
        "model.decode_head.channels": 16,
        "multi_class.model.test_cfg.rpn.max_per_img": 30,
    }
    cfg = load_config(path, narrow | options, work_dir)
    limit_iterations(cfg, 2)
    return cfg

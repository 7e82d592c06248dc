import numpy as np

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from tests.heads import RPN_ALONE, SEGMENTERS, settings_with


def test_a_backbone_without_streams_trains_from_a_config_and_predicts(tiny_config, tmp_path):
    cfg = load_config(tiny_config, {"train_cfg.max_iters": 2, "train_cfg.interval": 1}, tmp_path)
    cfg.model, cfg.single_task = settings_with(RPN_ALONE, SEGMENTERS["PSPHead"]), None
    del cfg.model["classes"]
    found = MultiTaskInferencer(train(cfg) / "final.pth").predict(np.zeros((90, 70, 3), np.uint8))
    assert len(found.boxes) and found.label_map.shape == (90, 70)

import torch

from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from tests.processes import weights
from tests.tiny_model import FORMAT_1


def test_load_from_keeps_the_classes_weights_by_name(tiny_config, tmp_path):
    # A checkpoint that lacks the data's first class, and has the others in reverse order.
    checkpoint = torch.load(FORMAT_1, weights_only=True)
    classes, stored = checkpoint["meta"]["classes"], checkpoint["state_dict"]
    classes["seg"] = classes["seg"][:0:-1]
    keys = ["decode_head.conv_seg.weight", "decode_head.conv_seg.bias"]
    stored.update({key: stored[key][1:].flip(0) for key in keys})
    torch.save(checkpoint, tmp_path / "start.pth")
    options = {"load_from": str(tmp_path / "start.pth"), "optim_wrapper.optimizer.lr": 0}
    options["train_cfg.max_iters"] = 1

    final = weights(train(load_config(tiny_config, options, tmp_path / "run")) / "final.pth")

    for key, expected in weights(FORMAT_1).items():
        rows = slice(key in keys, None)
        assert torch.equal(final[key][rows], expected[rows])
    assert final[keys[1]][0] < final[keys[1]][1:].min() - 4

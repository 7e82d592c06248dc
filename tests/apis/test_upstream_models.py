"""Joins models built from mmdet's and mmseg's own configs."""

from pathlib import Path

import mmdet
import mmseg
import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS as ALL_MODELS
from mmengine.registry import DefaultScope
from mmseg.structures import SegDataSample

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.export import export
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.errors import InputError
from mmxconn.models.detectors.joining import load_single_task
from mmxconn.models.weights import read_pretrained
from mmxconn.registry import MODELS
from tests.plans import model_of
from tests.processes import weights
from tests.tiny_model import batch, losses_of, sample

FASTER_RCNN = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
RETINANET = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"
PSPNET = "mmseg::pspnet/pspnet_r50-d8_4xb2-40k_cityscapes-512x1024.py"
UPERNET = "mmseg::upernet/upernet_r18_4xb2-40k_cityscapes-512x1024.py"


def upstream(name, **changes):
    scope, _, path = name.partition("::")
    package = Path(dict(mmdet=mmdet, mmseg=mmseg)[scope].__file__).parent
    cfg = Config.fromfile(package / ".mim/configs" / path)
    cfg.merge_from_dict(changes)
    return cfg


def plain_model(cfg, checkpoint):
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = revert_sync_batchnorm(ALL_MODELS.build({**cfg.model, "_scope_": cfg.default_scope}))
    if cfg.model.backbone.depth == 50:
        # A random ResNet magnifies any change, as no trained one does. A deep stem stays random.
        model.backbone.load_state_dict(read_pretrained("timm/resnet50.a1_in1k"), strict=False)
    torch.save(dict(state_dict=model.state_dict()), checkpoint)
    return model.eval()


def joint_config(tmp_path, det, seg, more=""):
    path = tmp_path / "joined.py"
    path.write_text(
        f"model_from = dict(det={str(det)!r}, seg={str(seg)!r})\n"
        f"single_task = dict(det=dict(checkpoint={str(tmp_path / 'det.pth')!r}),\n"
        f"                   seg=dict(checkpoint={str(tmp_path / 'seg.pth')!r}))\n{more}"
    )
    return path


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@torch.no_grad()
def test_faster_rcnn_and_pspnet_keep_their_outputs(tmp_path):
    detector = plain_model(
        upstream(
            FASTER_RCNN,
            **{
                "model.test_cfg.rcnn.score_thr": 0,
                "model.test_cfg.rpn.max_per_img": 50,
            },
        ),
        tmp_path / "det.pth",
    )
    segmenter = plain_model(upstream(PSPNET), tmp_path / "seg.pth")
    image = torch.randn(1, 3, 96, 128)
    meta = dict(img_shape=(96, 128), ori_shape=(96, 128), scale_factor=(1, 1))
    (boxes,) = detector(image, [DetDataSample(metainfo=meta)], mode="predict")
    (labels,) = segmenter(image, [SegDataSample(metainfo=meta)], mode="predict")
    expected = [*detector.extract_feat(image), segmenter(image, mode="tensor")]

    def joined(**backbone):
        options = {"model.precision": "fp32", "model.test_cfg": detector.test_cfg}
        options["model.channels_last"] = False  # which would round otherwise
        cfg = load_config(
            joint_config(tmp_path, FASTER_RCNN, PSPNET), {**options, "model.backbone": backbone}
        )
        model = revert_sync_batchnorm(MODELS.build(cfg.model)).eval()
        for task in ("det", "seg"):
            load_single_task(model, task, tmp_path / f"{task}.pth")
        outputs = [*model.extract_feat(image)["det"], model(image, mode="tensor")["seg"]]
        return model, max(map(relative_error, outputs, expected))

    apart, error = joined(connect=[])
    assert error == 0
    (result,) = apart(image, [DetDataSample(metainfo=meta)], mode="predict")
    assert len(result.pred_instances) == len(boxes.pred_instances) == 100
    torch.testing.assert_close(
        result.pred_instances.scores, boxes.pred_instances.scores, atol=1e-4, rtol=0
    )
    assert (result.pred_sem_seg.data == labels.pred_sem_seg.data).float().mean() > 0.999

    connected, error = joined()
    assert {key.partition("_")[0] for key in connected.backbone.connections} == {
        *("stem", "layer1", "layer2")
    }
    assert 0.005 < error < 0.015  # "about 1%" in docs/backbones.md
    assert joined(connection=dict(init_std=0.1))[1] > 0.5  # the paper's start keeps nothing


@pytest.mark.parametrize(
    ("det", "seg", "message"),
    [
        ("mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py", PSPNET, "boxes alone"),
        ("mmdet::faster_rcnn/faster-rcnn_r50-caffe_fpn_1x_coco.py", PSPNET, "normalises it with"),
        ("mmdet::ssd/ssd300_coco.py", PSPNET, "its backbone is SSDVGG"),
        ("absent.py", PSPNET, r"absent\.py: cannot read"),
        (PSPNET, FASTER_RCNN, "one decode_head"),
    ],
)
def test_models_that_cannot_be_joined_are_named(det, seg, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_config(joint_config(tmp_path, det, seg))


NARROW = {"model.backbone.stem_channels": 4, "model.backbone.base_channels": 4}
WIDTHS = [4, 8, 16, 32]


@pytest.fixture(scope="module")
def retina_and_uper(streets, tmp_path_factory):
    """A user's two configs and checkpoints, joined and tuned as the manual says."""
    folder = tmp_path_factory.mktemp("own_models")
    det = {
        "neck": dict(in_channels=WIDTHS, out_channels=8),
        "bbox_head": dict(num_classes=1, in_channels=8, feat_channels=8, stacked_convs=1),
        "test_cfg": dict(nms_pre=50),
    }
    seg = {
        "decode_head": dict(in_channels=WIDTHS, channels=8, num_classes=18),
        "auxiliary_head": dict(in_channels=16),
    }
    for task, name, model in (("det", RETINANET, det), ("seg", UPERNET, seg)):
        cfg = upstream(name, **NARROW)
        cfg.merge_from_dict(dict(model=model))
        (folder / f"{task}.py").write_text(f"model = {cfg.model.to_dict()!r}")
        plain_model(cfg, folder / f"{task}.pth")
    bases = ["datasets/sources_caltech_cityscapes.py", "schedules/adamw_cosine.py", "runtime.py"]
    more = f"_base_ = {[f'mmxconn::_base_/{name}' for name in bases]}\n"
    options = {"data_root": str(streets), "num_workers": 0, "default_hooks.curves": False}
    options |= {"train_cfg.max_iters": 4, "train_cfg.interval": 1, "sources.caltech.scale": 0.25}
    options |= {f"sources.{name}.patches.size": (96, 96) for name in ("caltech", "cityscapes")}
    path = joint_config(folder, folder / "det.py", folder / "seg.py", more)
    cfg = load_config(path, options, folder / "run")
    return cfg, train(cfg) / "final.pth"


def test_another_dense_head_and_decode_head_train_test_and_predict(retina_and_uper):
    cfg, checkpoint = retina_and_uper
    final = weights(checkpoint)
    for task, before, after in (
        ("det", "bbox_head.retina_cls", "rpn_head.retina_cls"),
        ("seg", "decode_head.conv_seg", "decode_head.conv_seg"),
    ):
        start = weights(checkpoint.parents[1] / f"{task}.pth")[f"{before}.weight"]
        assert 0 < (final[f"{after}.weight"] - start).abs().max() < 1e-3
    assert {"caltech/miss_rate", "cityscapes/mIoU"} <= set(run_test(cfg, checkpoint))
    image = StreetScene(201, 150, np.random.default_rng(0)).image
    found = MultiTaskInferencer(checkpoint).predict(image)
    assert len(found.boxes) and found.label_map.shape == (150, 201)


@torch.no_grad()
def test_tiles_lie_on_the_grid_of_the_coarsest_level(retina_and_uper):
    model = revert_sync_batchnorm(
        MODELS.build({**retina_and_uper[0].model, "tiling": dict(max_pixels=1, size=640)})
    ).eval()
    assert all(span.start % 128 == 0 for span in model.tiling.spans(1400))
    (result,) = model.test_step(batch(sample(size=(70, 1400))))
    assert result.pred_sem_seg.shape == (70, 1400)


@pytest.mark.parametrize(("width", "dtype"), [(64, torch.float32), (65, torch.bfloat16)])
def test_no_strided_convolution_trains_in_bf16_on_one_column(width, dtype, retina_and_uper):
    model = revert_sync_batchnorm(MODELS.build({**retina_and_uper[0].model, "precision": "bf16"}))
    last, outputs = model.neck.fpn_convs[-1].conv, []
    last.register_forward_hook(lambda _, __, output: outputs.append(output))
    model.parse_losses(losses_of(model, sample("det", size=(96, width))))[0].backward()
    assert outputs[0].dtype == dtype and last.weight.grad.abs().max() < 1e6


@pytest.mark.parametrize("head", ["DAHead", "EncHead"])
def test_a_decode_head_with_several_outputs_trains_and_predicts(head, tiny_config, tmp_path):
    cfg = load_config(tiny_config, work_dir=tmp_path)
    width = cfg.model.decode_head.in_channels
    own = dict(in_channels=width, pam_channels=2)
    if head == "EncHead":
        own = dict(in_channels=[width], in_index=[0], num_codes=2, norm_cfg=dict(type="BN"))
    cfg.model.decode_head = dict(type=f"mmseg.{head}", channels=8, **own)
    inferencer = MultiTaskInferencer(train(cfg) / "final.pth")
    assert inferencer.predict(np.zeros((90, 70, 3), np.uint8)).label_map.shape == (90, 70)


def test_a_head_that_cannot_predict_is_refused_before_any_step(tiny_config, tmp_path):
    cfg = load_config(tiny_config, work_dir=tmp_path)
    width = cfg.model.decode_head.in_channels
    cfg.model.decode_head = dict(type="mmseg.DMHead", in_channels=width, channels=8)
    with pytest.raises(InputError, match=r"DMHead cannot predict .*channels_last=False"):
        train(cfg)
    assert not list(tmp_path.iterdir())
    cfg.model.channels_last = False
    assert (train(cfg) / "final.pth").exists()


def test_a_network_has_upstreams_default_outputs():
    network = dict(type="mmseg.ResNetV1c", depth=18, stem_channels=2, base_channels=2)
    stream = MODELS.build(dict(type="ResNetStream", network=network, pretrained=None))
    assert [each.shape[1] for each in stream(torch.zeros(1, 3, 32, 32))] == [2, 4, 8, 16]


@pytest.mark.parametrize("head", ["FCOSHead", pytest.param("RPNHead", marks=pytest.mark.slow)])
def test_a_resnet_with_one_map_trains_from_a_config(head, tiny_config, tmp_path):
    network = dict(type="mmdet.ResNet", depth=18, stem_channels=2, base_channels=2)
    stream = dict(network=network, out_blocks=["layer3"])
    cfg = load_config(tiny_config, work_dir=tmp_path)
    cfg.model.backbone = dict(
        type="CrossConnectedResNet", pretrained=None, det=stream, seg=dict(stream, dilated=True)
    )
    if head == "FCOSHead":
        cfg.model.rpn_head = dict(
            type="mmdet.FCOSHead",
            in_channels=8,
            feat_channels=32,
            stacked_convs=1,
            strides=[16],
            regress_ranges=[(-1, 1e8)],
        )
        cfg.model.test_cfg.rpn.score_thr, cfg.model.train_cfg = 0, None
    checkpoint = train(cfg) / "final.pth"
    assert len(MultiTaskInferencer(checkpoint).predict(np.zeros((90, 70, 3), np.uint8)).boxes)
    if head == "RPNHead":
        pytest.importorskip("onnx")
        assert "fp32 against PyTorch" in export(checkpoint, tmp_path / "model.onnx")
        cfg.model.backbone.det.out_blocks = ["layer2"]
        del cfg.model.rpn_head["in_channels"]
        with pytest.raises(InputError, match=r"strides is \[16\], but .* make it \[8\]"):
            train(cfg)


def test_model_from_combines_with_own_data_and_with_a_variant(tmp_path):
    bases = "_base_ = ['mmxconn::xconn/own_data.py', 'mmxconn::_base_/variants/cross_stitch.py']\n"
    with pytest.raises(InputError, match=r"set model = dict\(_delete_=True\)"):
        load_config(joint_config(tmp_path, RETINANET, PSPNET, bases))
    head = dict(type="mmseg.FCNHead", in_channels=2048, channels=8)
    own = f"model = dict(_delete_=True, decode_head=dict({head}, _delete_=True))"
    model = load_config(joint_config(tmp_path, RETINANET, PSPNET, bases + own)).model
    assert (model.decode_head, model.backbone.connection) == (head, dict(type="CrossStitch"))
    assert model.rpn_head.type == "mmdet.RetinaHead"


def test_each_head_of_a_cascade_rcnn_is_checked_against_the_data(streets, tmp_path):
    more = "_base_ = 'mmxconn::_base_/datasets/sources_caltech_cityscapes.py'"
    path = joint_config(
        tmp_path, "mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py", PSPNET, more
    )
    with pytest.raises(InputError, match="has num_classes=80, but the data has 1"):
        model_of(load_config(path, {"data_root": str(streets)}))

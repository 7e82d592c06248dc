import copy

import pytest
import torch
from mmdet.models import RPN
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from mmengine.runner import save_checkpoint
from mmseg.models import EncoderDecoder, PSPHead
from mmseg.structures import SegDataSample

from mmxconn.errors import InputError
from mmxconn.models.detectors.joining import load_single_task
from mmxconn.models.precision import compute_dtype
from tests.tiny_model import WIDTHS, batch, boxes, build_model, losses_of, model_cfg, sample

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
)
ROI_HEAD = {
    "roi_head": dict(
        type="mmdet.StandardRoIHead",
        bbox_roi_extractor=dict(
            type="SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=3),
            out_channels=8,
            featmap_strides=[16],
        ),
        bbox_head=dict(
            type="Shared2FCBBoxHead",
            in_channels=8,
            fc_out_channels=8,
            roi_feat_size=3,
            num_classes=2,
        ),
    ),
    "train_cfg.rcnn": dict(
        assigner=dict(type="mmxconn.IgnoreAwareAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5),
        sampler=dict(type="RandomSampler", num=16, pos_fraction=0.25),
        pos_weight=-1,
    ),
    "test_cfg.rcnn": dict(score_thr=0, nms=dict(type="nms", iou_threshold=0.5), max_per_img=9),
}


def backward(model, *samples):
    total, terms = model.parse_losses(losses_of(model, *samples))
    total.backward()
    return terms


@pytest.mark.parametrize(("task", "other"), [("det", "seg"), ("seg", "det")])
def test_either_loss_reaches_both_streams_but_not_the_idle_head(task, other):
    model = build_model()
    terms = backward(model, sample(task))
    assert all(name.startswith(task) for name in terms if name != "loss")
    for stream in model.backbone.streams.values():
        assert stream.features[0].weight.grad.abs().sum() > 0
    idle_head = model.decode_head if other == "seg" else model.rpn_head
    idle = [*idle_head.parameters(), *model.backbone.streams[other].features[23:].parameters()]
    assert all(weight.grad is None for weight in idle)


def test_default_connections_learn():
    model = build_model(**{"backbone.connection": dict(_delete_=True, type="CrossConnection")})
    backward(model, sample("det", "seg"))
    assert all(each.weight.grad.abs().sum() > 0 for each in model.backbone.connections.values())


def test_lambda_scales_the_segmentation_loss_alone():
    both = sample("det", "seg")
    plain, halved = (backward(build_model(seg_weight=w), copy.deepcopy(both)) for w in (1, 0.5))
    torch.testing.assert_close(halved["seg/loss_ce"], plain["seg/loss_ce"] / 2)
    assert halved["det/loss_rpn_cls"] == plain["det/loss_rpn_cls"]
    assert halved["seg/acc_seg"] == plain["seg/acc_seg"]


def test_a_mixed_batch_uses_each_samples_own_labels():
    model = build_model().eval()
    with_mask = sample("seg")
    alone = losses_of(model, copy.deepcopy(with_mask))
    mixed = losses_of(model, sample("det"), with_mask)
    torch.testing.assert_close(mixed["seg/loss_ce"], alone["seg/loss_ce"])
    assert "det/loss_rpn_cls" in mixed
    with pytest.raises(InputError, match="no sample of the batch has labels"):
        losses_of(model, sample())


@pytest.mark.parametrize("valid", [[], [[2, 2, 28, 64]]])
def test_ignore_regions_never_train_as_background(valid):
    model = build_model(**{"train_cfg.rpn.sampler": None})
    image, data = sample(size=(128, 192))
    data.gt_instances, data.ignored_instances = boxes(*valid), boxes([96, 0, 192, 128])
    logits = []
    model.rpn_head.rpn_cls.register_forward_hook(lambda _, __, out: logits.append(out))
    loss = sum(losses_of(model, (image, data))["det/loss_rpn_cls"])
    smallest_anchors = torch.autograd.grad(loss, logits[0])[0][0, 0]
    assert (smallest_anchors[2:6, 7:11] == 0).all()
    assert (smallest_anchors[2:6, 3:5] > 0).all()


def test_batches_with_nothing_to_learn_give_finite_losses():
    image, data = sample("det", "seg")
    data.gt_instances = boxes()
    data.gt_sem_seg.data[:] = 255
    terms = backward(build_model(**ROI_HEAD), (image, data))
    assert terms["loss"].isfinite() and terms["seg/loss_ce"] == 0


@pytest.mark.parametrize("options", [{}, ROI_HEAD])
def test_one_pass_predicts_both_in_the_original_images_coordinates(options):
    model = build_model(**options).eval()
    passes = []
    model.backbone.register_forward_hook(lambda *args: passes.append(1))
    image, same = sample()
    _, larger = sample(original=(288, 160))
    with torch.no_grad():
        same, larger = model.test_step(batch((image, same), (image, larger)))
    assert len(passes) == 1
    assert larger.pred_sem_seg.data.shape == (1, 288, 160)
    assert len(same.pred_instances) > 0
    expected = same.pred_instances.bboxes * torch.tensor([2, 3, 2, 3])
    torch.testing.assert_close(larger.pred_instances.bboxes, expected, atol=1e-3, rtol=0)


@torch.no_grad()
def test_results_dont_depend_on_the_batch():
    model = build_model().eval()
    small = sample(size=(70, 50))
    (alone,) = model.test_step(batch(copy.deepcopy(small)))
    together, _ = model.test_step(batch(small, sample(size=(128, 160))))
    assert torch.equal(alone.pred_sem_seg.data, together.pred_sem_seg.data)
    torch.testing.assert_close(alone.pred_instances.bboxes, together.pred_instances.bboxes)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_bf16_layers_give_fp32_losses_and_outputs(device):
    model = build_model(precision="bf16", **ROI_HEAD).to(device)
    inputs = torch.randn(1, 3, 64, 64, device=device)
    (features,) = model.extract_feat(inputs)["seg"]
    assert features.dtype == torch.bfloat16
    assert features.is_contiguous(memory_format=torch.channels_last)
    assert all(t.dtype == torch.float32 for t in backward(model, sample("det", "seg")).values())
    outputs = model(inputs, mode="tensor")
    assert outputs["seg"].dtype == outputs["det"][0][0].dtype == torch.float32
    (result,) = model.eval().test_step(batch(sample()))
    assert result.pred_instances.bboxes.dtype == result.pred_instances.scores.dtype == torch.float32


def test_auto_precision_follows_the_gpu(monkeypatch):
    for capability, dtype in ((9, torch.bfloat16), (7, torch.float16), (6, torch.float32)):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, c=capability: (c, 0))
        assert compute_dtype("auto", torch.device("cuda")) == dtype
    with pytest.raises(InputError, match="'half'"):
        build_model(precision="half")


@pytest.fixture
def plain_models(tmp_path):
    cfg = model_cfg()
    stream = dict(type="mmxconn.VGGStream", widths=WIDTHS, pretrained=None)
    with DefaultScope.overwrite_default_scope("mmdet"):
        rpn = RPN(stream, None, cfg.rpn_head, cfg.train_cfg, cfg.test_cfg)
    with DefaultScope.overwrite_default_scope("mmseg"):
        segmenter = EncoderDecoder(
            dict(stream, dilated=True), cfg.decode_head, test_cfg=ConfigDict(mode="whole")
        )
    for name, model in (("rpn", rpn), ("psp", segmenter)):
        model.init_weights()
        save_checkpoint({"state_dict": model.state_dict()}, str(tmp_path / f"{name}.pth"))
    return rpn.eval(), segmenter.eval()


@torch.no_grad()
def test_without_connections_the_joined_model_is_the_two_plain_ones(plain_models, tmp_path):
    rpn, segmenter = plain_models
    joined = build_model(**{"backbone.connect": []}).eval()
    assert type(joined.decode_head) is PSPHead and type(joined.rpn_head) is type(rpn.bbox_head)
    load_single_task(joined, "det", tmp_path / "rpn.pth")
    load_single_task(joined, "seg", tmp_path / "psp.pth")
    inputs = torch.randn(1, 3, 90, 70)
    meta = dict(img_shape=(90, 70), ori_shape=(180, 140), scale_factor=(0.5, 0.5))

    outputs = joined(inputs, mode="tensor")
    torch.testing.assert_close(outputs["det"], rpn.bbox_head(rpn.extract_feat(inputs)))
    torch.testing.assert_close(outputs["seg"], segmenter(inputs, mode="tensor"))
    (result,) = joined(inputs, [DetDataSample(metainfo=meta)], mode="predict")
    (detected,) = rpn(inputs, [DetDataSample(metainfo=meta)], mode="predict")
    (segmented,) = segmenter(inputs, [SegDataSample(metainfo=meta)], mode="predict")
    torch.testing.assert_close(
        result.pred_instances.bboxes, detected.pred_instances.bboxes, atol=1e-3, rtol=0
    )
    assert (result.pred_sem_seg.data != segmented.pred_sem_seg.data).sum() <= 2  # exact ties


def test_a_checkpoint_of_the_other_task_is_refused(plain_models, tmp_path):
    with pytest.raises(InputError, match=r"psp\.pth.*missing: rpn_head"):
        load_single_task(build_model(), "det", tmp_path / "psp.pth")


@pytest.mark.parametrize("owner", ["det", "seg"])
def test_shared_blocks_start_from_the_chosen_task(plain_models, tmp_path, owner):
    model = build_model(backbone=dict(connect=[], shared_blocks=2, shared_from=owner))
    load_single_task(model, "det", tmp_path / "rpn.pth")
    load_single_task(model, "seg", tmp_path / "psp.pth")
    expected = plain_models[owner == "seg"].backbone.features[0].weight
    assert torch.equal(model.backbone.streams[owner].features[0].weight, expected)


def test_layers_that_the_joined_model_lacks_are_an_error(plain_models, tmp_path):
    weights = {**plain_models[0].state_dict(), "neck.lateral.weight": torch.ones(1)}
    torch.save(weights, tmp_path / "with_neck.pth")
    with pytest.raises(InputError, match=r"not in the model: neck\.lateral"):
        load_single_task(build_model(), "det", tmp_path / "with_neck.pth")


def tf32_is_allowed():
    if hasattr(torch.backends.cudnn, "conv"):
        return torch.backends.cudnn.conv.fp32_precision == "tf32"
    return torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_fp32_is_not_tf32_forward_or_backward_and_other_models_are_left_alone(precision):
    model, seen = build_model(precision=precision, **ROI_HEAD), []
    first = model.backbone.streams["det"].features[0]
    for layer in (first, model.roi_head.bbox_head.fc_cls, model.decode_head.conv_seg):
        layer.register_forward_hook(lambda *_: seen.append(tf32_is_allowed()))
        layer.weight.register_hook(lambda _: seen.append(tf32_is_allowed()))
    backward(model, sample("det", "seg"))
    assert tf32_is_allowed()
    with torch.no_grad():
        model.eval().test_step(batch(sample()))
    assert seen == [precision != "fp32"] * 9 and tf32_is_allowed()

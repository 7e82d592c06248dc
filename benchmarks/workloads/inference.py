"""From a decoded image to its boxes and label map."""

import copy
from collections.abc import Callable

import cv2
import numpy as np
import torch
from mmengine.config import Config

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.export import export
from mmxconn.datasets.formats.images import read_image
from workloads import FP32, INT8, STOCK, Setup

_NORMALISATION = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True)
_VGG_CHANNELS = 512
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _inferencer(path: str, setup: Setup) -> MultiTaskInferencer:
    return MultiTaskInferencer(
        setup.checkpoint, scale=1, precision="fp32" if path == FP32 else "auto"
    )


def both_outputs(path: str, setup: Setup) -> Callable[[], object]:
    image = cv2.resize(read_image(setup.frames()[0]), setup.size, interpolation=cv2.INTER_AREA)
    if path == STOCK:
        return _two_stock_models(setup, image)
    if path == INT8:
        cv2.imwrite(str(picture := setup.scratch / "calibration.png"), image)
        export(setup.checkpoint, setup.scratch / "int8.onnx", scale=1, int8_images=[picture])
        inferencer = MultiTaskInferencer(setup.scratch / "int8.onnx")
    else:
        inferencer = _inferencer(path, setup)
    return lambda: inferencer(image)


def _two_stock_models(setup: Setup, image: np.ndarray) -> Callable[[], object]:
    """mmdet's RPN and mmseg's EncoderDecoder, each with one stream and head of the checkpoint."""
    from mmdet.apis import inference_detector, init_detector
    from mmengine.registry import DefaultScope
    from mmseg.apis import inference_model, init_model

    checkpoint = torch.load(setup.checkpoint, weights_only=True)
    joined = checkpoint["meta"]["model"]
    # Upstream's models need to be told what a joined one works out.
    joined["rpn_head"].update(in_channels=_VGG_CHANNELS)
    classes = len(checkpoint["meta"]["classes"]["seg"])
    joined["decode_head"].update(in_channels=_VGG_CHANNELS, num_classes=classes)
    stream = dict(type="mmxconn.VGGStream", pretrained=None)
    rpn = dict(
        type="RPN",
        data_preprocessor=dict(type="DetDataPreprocessor", **_NORMALISATION),
        backbone=stream,
        neck=None,
        **{key: joined[key] for key in ("rpn_head", "train_cfg", "test_cfg")},
    )
    psp = dict(
        type="EncoderDecoder",
        data_preprocessor=dict(type="SegDataPreProcessor", **_NORMALISATION),
        backbone=dict(stream, dilated=True),
        decode_head=joined["decode_head"],
        test_cfg=dict(mode="whole"),
    )
    load, resize = dict(type="LoadImageFromFile"), dict(type="Resize", scale_factor=1.0)
    pipeline = [load, resize, dict(type="PackDetInputs")]
    dataset = dict(type="CocoDataset", pipeline=pipeline)
    detector = init_detector(
        Config(dict(model=rpn, test_dataloader=dict(dataset=dataset))), None, "random", _DEVICE
    )
    pipeline = [load, dict(type="PackSegInputs")]
    with DefaultScope.overwrite_default_scope("mmseg"):
        segmenter = init_model(Config(dict(model=psp, test_pipeline=pipeline)), None, _DEVICE)
    for task, model in (("det", detector), ("seg", segmenter)):
        weights = {
            key.replace(f"streams.{task}.", "").replace("rpn_head.", "bbox_head."): value
            for key, value in checkpoint["state_dict"].items()
        }
        model.load_state_dict({key: weights[key] for key in model.state_dict()})

    def run_both() -> object:
        with DefaultScope.overwrite_default_scope("mmdet"):
            boxes = inference_detector(detector, image)
        with DefaultScope.overwrite_default_scope("mmseg"):
            return boxes, inference_model(segmenter, image)

    return run_both


def large_frame(path: str, setup: Setup) -> Callable[[], object]:
    image = read_image(setup.frames()[0])
    if path != STOCK:
        inferencer = _inferencer(path, setup)
        return lambda: inferencer(image)
    return _same_network_the_stock_way(setup, image)


def _same_network_the_stock_way(setup: Setup, image: np.ndarray) -> Callable[[], object]:
    """fp32, NCHW, the system's allocator, the connections as written, and the heads' own calls."""
    from mmdet.structures import DetDataSample

    from mmxconn.inference.stored_model import load_model

    model, _ = load_model(setup.checkpoint, precision="fp32", trust=False)
    model.to(_DEVICE).to(memory_format=torch.contiguous_format)
    streams, connections = model.backbone.streams, model.backbone.connections
    size = image.shape[:2]
    sample = DetDataSample(metainfo=dict(img_shape=size, ori_shape=size, scale_factor=(1, 1)))

    @torch.no_grad()
    def run() -> object:
        batch = dict(
            inputs=[torch.tensor(image).permute(2, 0, 1)], data_samples=[copy.copy(sample)]
        )
        det = seg = model.data_preprocessor(batch)["inputs"].contiguous()
        for index, block in enumerate(streams["det"].blocks):
            det, seg = streams["det"].run_block(index, det), streams["seg"].run_block(index, seg)
            if f"{block.name}_into_det" in connections:
                det, seg = (
                    det + connections[f"{block.name}_into_det"](seg),
                    seg + connections[f"{block.name}_into_seg"](det),
                )
        logits = model.decode_head.predict([seg], [sample.metainfo], None)
        return model.rpn_head.predict([det], [sample]), logits.argmax(dim=1)

    return run

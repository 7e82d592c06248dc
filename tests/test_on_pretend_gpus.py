"""Training, testing and prediction never mix devices. See pretend_gpus.py for how that is known."""

from itertools import cycle

import numpy as np
import pytest
import torch
from mmdet.models.task_modules import AnchorGenerator

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.datasets.tiling import Tiling
from tests.cascade_parts import STAGES
from tests.completion.conftest import write_fields
from tests.heads import CLASSES, DETECTORS, SEGMENTERS, model_with
from tests.pretend_gpus import pretend_gpus
from tests.tiny_model import FORMAT_1, batch, boxes, losses_of, sample

pytestmark = pytest.mark.filterwarnings("ignore:'pin_memory' argument")

IMAGE = np.random.default_rng(0).integers(256, size=(80, 96, 3), dtype=np.uint8)
SHORT = {"train_cfg": dict(max_iters=2, interval=1), "single_task": None}
SINGLE_TASKS = {"single_task": {task: dict(train_cfg=dict(max_iters=1)) for task in ("det", "seg")}}
CASCADE = {
    "model.roi_head": dict(
        type="mmxconn.ChainedCascadeRoIHead",
        tower=dict(type="LightTower", channels=4, out_channels=8),
        stages=STAGES,
        in_channels=8,
        featmap_strides=[16],
    ),
    "model.train_cfg.rcnn.calibration": dict(min_objects=1, max_images=2),
    "model.test_cfg.rcnn": dict(nms=dict(type="nms", iou_threshold=0.9), max_per_img=1000),
    "model.test_cfg.rpn": dict(nms=dict(iou_threshold=0.9), max_per_img=1000),
    "sources.caltech.dataset.val_share": 0.3,
    "sources.caltech.scale": 0.4,
}


@pytest.mark.parametrize(
    "device, options",
    [("cuda:1", SINGLE_TASKS), ("cuda:1", CASCADE), ("cpu", {})],
    ids=["rpn", "cascade", "cpu"],
)
def test_a_whole_run_stays_on_its_device(tiny_config, tmp_path, device, options):
    cfg = load_config(tiny_config, SHORT | options | {"device": device}, tmp_path)
    with pretend_gpus() as gpus:
        train(cfg)
        run_test(cfg, tmp_path / "final.pth", show_dir=tmp_path / "pictures")
        MultiTaskInferencer(tmp_path / "final.pth", device=device)(IMAGE)
    assert set(gpus.operations) == {"cpu", device}


def test_teachers_complete_labels_on_the_same_gpu(tmp_path):
    options = {"device": "cuda:1", "train_cfg.max_iters": 3}
    cfg = load_config(write_fields(tmp_path / "data"), options, tmp_path / "run")
    with pretend_gpus() as gpus:
        train(cfg)
    assert list(tmp_path.glob("run/completion/teacher_labels-*/plain/masks/*.png"))
    assert set(gpus.operations) == {"cpu", "cuda:1"}


@pytest.mark.parametrize("detector, segmenter", list(zip(DETECTORS, cycle(SEGMENTERS))))
def test_every_head_learns_from_partial_labels_and_predicts_in_tiles(
    monkeypatch, detector, segmenter
):
    model = model_with(DETECTORS[detector], SEGMENTERS[segmenter], partly_labelled_classes=True)
    model.tiling = Tiling(max_pixels=128**2, size=256, overlap=128)
    monkeypatch.setattr(Tiling, "regions", lambda _, size: Tiling(size=512).tiles(size))
    samples = [sample("det", "seg") for _ in range(2)]
    for _, each in samples:
        each.set_metainfo(dict(known_classes=(True, False, True), label_groups=((0, 1),)))
        each.gt_sem_seg.data[:, :9] = len(CLASSES["seg"])  # the group
        each.ignored_instances = boxes([50, 0, 80, 50])
    samples[1][1].gt_instances = boxes()
    with pretend_gpus():
        model.cuda().parse_losses(losses_of(model, *samples))[0].backward()
        with torch.no_grad():
            large = sample(size=(32, 600), original=(48, 900))
            for each in model.eval().test_step(batch(large, sample())):
                assert each.pred_instances.bboxes.is_cuda


ENTRY_POINTS = {
    "train": train,
    "test": lambda cfg: run_test(cfg, FORMAT_1),
    "predict": lambda cfg: MultiTaskInferencer(FORMAT_1)(IMAGE),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_anchors_left_on_the_cpu_would_be_caught(tiny_config, tmp_path, monkeypatch, name):
    right = AnchorGenerator.grid_priors
    monkeypatch.setattr(
        AnchorGenerator, "grid_priors", lambda self, sizes, **_: right(self, sizes, device="cpu")
    )
    with pytest.raises(AssertionError, match=r"mmdet.*mixes cuda:0 and cpu"), pretend_gpus():
        ENTRY_POINTS[name](load_config(tiny_config, SHORT, tmp_path))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu: gpu + torch.ones(3),
        lambda gpu: gpu.relu()[1:].half() * torch.from_numpy(np.ones(2)),
        lambda gpu: gpu + gpu.to("cuda:1"),
        lambda gpu: gpu.cpu() + gpu,
        lambda gpu: torch.cat([gpu, torch.zeros(0)]),
        lambda gpu: torch.ones(3)[gpu > 0],
        lambda gpu: gpu.__setitem__(gpu > 0, torch.ones(3)),
        lambda gpu: torch.zeros(()).add_(gpu.sum()),
        lambda gpu: torch.nn.Linear(3, 1)(gpu),
        lambda gpu: torch.nn.Linear(3, 1).cuda()(torch.ones(3)),
        lambda gpu: torch.rand(3, device=gpu.device, generator=torch.Generator()),
        lambda gpu: gpu.new_tensor([1]).numpy(),
        lambda gpu: np.asarray(torch.zeros_like(gpu)),
    ],
)
def test_what_cuda_refuses_is_a_fault_that_names_its_line(mistake):
    line = f"{__file__}:{mistake.__code__.co_firstlineno}: "
    with pytest.raises(AssertionError) as caught, pretend_gpus():
        mistake(torch.ones(3, device="cuda"))
    assert line in str(caught.value)


def test_what_cuda_allows_is_no_fault_and_waits_are_counted():
    with pretend_gpus() as gpus:
        cpu = torch.ones(3)
        gpu = cpu.cuda() * torch.tensor(2.0) + cpu.to(cpu.cuda()) + torch.as_tensor(cpu, device=0)
        gpu[:2] = cpu[:2]
        assert (gpu[torch.tensor([0, 2])].device, cpu.is_cuda) == (torch.device("cuda:0"), False)
        assert gpus.waits.total() == 0
        assert gpu.cpu().numpy().tolist() == gpu[gpu > 0].tolist() == [1, 1, 4]
        assert gpus.waits.total() == 3

"""Which images a test scores, at which scale, and with whose metrics."""

import shutil

import pytest
import torch
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.registry import METRICS
from mmengine.runner import Runner

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.runners import build_testing_runner, build_training_runner
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.errors import InputError
from mmxconn.training.evaluating import note_other_scales
from tests.own_data import box_source, own_config
from tests.plans import plan_of
from tests.processes import assert_same_weights


class Seen(Hook):
    def __init__(self):
        self.samples = []

    def after_test_iter(self, runner, batch_idx, data_batch, outputs):
        self.samples += outputs


@METRICS.register_module(force=True)
class PixelCount(BaseMetric):
    def __init__(self):
        super().__init__(prefix="unused")

    def process(self, data_batch, data_samples):
        self.results += [sample["pred_sem_seg"]["data"].numel() for sample in data_samples]

    def compute_metrics(self, results):
        return dict(pixels=sum(results), classes=len(self.dataset_meta["classes"]))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Small frames with both labels, and large photos with boxes."""
    folder = tmp_path_factory.mktemp("run")
    both = box_source(folder / "frames", ["cat"], count=20, scale=1.0)
    both["dataset"].update(masks="masks", mask_classes=["floor", "pet"])
    photos = box_source(folder / "photos", ["cat"], size=(400, 300), scale=0.25)
    sources = dict(photos=photos, frames=both)
    return folder, sources, train(own_config(folder, sources)) / "final.pth"


def scored(run, options=None, checkpoint=None, **arguments):
    folder, sources, final = run
    cfg = own_config(folder, sources, options)
    scores = run_test(cfg, checkpoint or final, hooks=[seen := Seen()], **arguments)
    return scores, seen.samples


def test_images_that_it_trained_on_are_left_out_whatever_the_split_says(run):
    frames = plan_of(own_config(*run[:2])).sources[1].frames
    everything = {"sources.frames.dataset.test_share": 1, "sources.photos.splits": ["train"]}
    scores, samples = scored(run, everything)
    trained = {frame["img_id"] for frame in frames("train").frames()}
    assert trained.isdisjoint(sample.img_id for sample in samples)
    assert scores["frames/images"] == 20 - len(trained)
    assert scored(run, everything, include_trained=True)[0]["frames/images"] == 20

    (run[0] / "trained.txt").write_text("\n".join(trained))
    only = {"sources.frames.dataset.only": str(run[0] / "trained.txt")}
    with pytest.raises(InputError, match=r"leaves none to score.*--include-trained"):
        scored(run, everything | only)


def test_a_fine_tuned_model_remembers_its_starts_images(run, tmp_path):
    sources = dict(new=box_source(tmp_path / "new", ["cat"]))
    sources["new"]["dataset"].update(masks="masks", mask_classes=["floor", "pet"])
    tuned = train(own_config(tmp_path, sources, {"load_from": str(run[2])})) / "final.pth"
    old, new = (torch.load(p, weights_only=True)["meta"]["trained_on"] for p in (run[2], tuned))
    assert set(old.tolist()) < set(new.tolist())


def test_format_1_needs_a_named_test_set(run, tmp_path):
    content = torch.load(run[2], weights_only=True)
    for key in ("trained_on", "unrecorded", "image_scales", "pixel_range"):
        del content["meta"][key]
    content["meta"]["format_version"] = 1
    torch.save(content, old := tmp_path / "old.pth")
    with pytest.raises(InputError, match=r"old\.pth: .*sources.photos.dataset.test=dict\(only"):
        scored(run, checkpoint=old)
    shutil.copytree(run[0] / "photos", tmp_path / "named")
    named = dict(images=str(tmp_path / "named/images"), boxes=str(tmp_path / "named/boxes"))
    options = {"sources.photos.dataset.test": named, "sources.frames.splits": ["train"]}
    assert scored(run, options, old)[0]["photos/images"] == 12


@pytest.mark.parametrize("format_1_scales", [False, True])
def test_a_test_sees_what_a_prediction_gives(run, tmp_path, format_1_scales):
    checkpoint = run[2]
    if format_1_scales:  # one for each task, so the frames take two passes
        content = torch.load(checkpoint, weights_only=True)
        del content["meta"]["image_scales"]["det"][1:]
        torch.save(content, checkpoint := tmp_path / "model.pth")
    _, samples = scored(run, checkpoint=checkpoint)
    inferencer = MultiTaskInferencer(checkpoint, precision="fp32")
    for sample in samples:
        (found,) = inferencer(sample.img_path)
        assert found.boxes.tolist() == sample.pred_instances.bboxes.tolist()
        if "frames" in sample.img_path:
            assert found.label_map.tolist() == sample.pred_sem_seg.data[0].tolist()
    factors = {round(sample.scale_factor[0], 2) for sample in samples}
    assert factors == ({0.25} if format_1_scales else {0.25, 1})


def test_another_scale_in_the_config_is_heeded(run, logged):
    _, samples = scored(run, {"sources.photos.scale": 0.5, "sources.frames.splits": ["train"]})
    assert {sample.scale_factor for sample in samples} == {(0.5, 0.5)}
    assert "pass --scale 0.5" in logged()


def test_a_users_own_mask_metric_needs_no_special_name(run):
    scores, _ = scored(run, {"sources.frames.metrics": [dict(type="PixelCount")]})
    count = len(plan_of(own_config(*run[:2])).sources[1].frames("test"))
    assert (scores["frames/pixels"], scores["frames/classes"]) == (count * 96 * 64, 2)


def test_the_public_runners_do_what_the_tools_do(tiny_config, tmp_path):
    expected = train(load_config(tiny_config, work_dir=tmp_path / "a" / "run")) / "final.pth"
    cfg = load_config(tiny_config, work_dir=tmp_path / "a" / "script")
    runner = build_training_runner(cfg)
    assert isinstance(runner, Runner)
    runner.train()
    assert_same_weights(tmp_path / "a/script/final.pth", expected)
    assert build_testing_runner(cfg, expected).test() == run_test(cfg, expected)


def test_a_device_that_is_absent_is_refused(tiny_config, tmp_path):
    with pytest.raises(InputError, match="'cuda:99' is not available"):
        train(load_config(tiny_config, {"device": "cuda:99"}, tmp_path))


def test_a_task_whose_sources_are_only_scored_keeps_its_head(run, tmp_path):
    options = {"sources.frames.splits": ["test"], "load_from": str(run[2])}
    assert "frames/mIoU" in scored(run, options)[0]
    options |= {"train_cfg.max_iters": 1, "sources.frames.scale": 0.5}
    tuned = train(own_config(tmp_path, run[1], options)) / "final.pth"
    assert torch.load(tuned, weights_only=True)["meta"]["scales"] == dict(det=0.25, seg=0.5)


def test_a_source_that_predictions_take_for_another_is_named(tmp_path, logged):
    a, b = (box_source(tmp_path / n, ["cat"], scale=s) for n, s in dict(a=1.0, b=0.5).items())
    note_other_scales(plan_of(own_config(tmp_path, dict(a=a, b=b))).network)
    output = logged()
    assert "b (det) trained at scale 0.5, but is tested as it is predicted, at [1.0]" in output
    assert "a (det)" not in output

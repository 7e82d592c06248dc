import os
import shutil

import pytest
import torch

from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.errors import InputError
from tests.plans import joined_runner, step_hashes
from tests.processes import assert_same_weights, weights
from tests.shrinking import shrunk_config
from tests.tiny_model import REPO

NO_UPDATES = {"optim_wrapper.optimizer.lr": 0, "train_cfg.max_iters": 1}


@pytest.fixture(scope="module")
def trained(tiny_config, tmp_path_factory):
    return train(load_config(tiny_config, work_dir=tmp_path_factory.mktemp("runs") / "first"))


def step_weights(work_dir, task):
    (path,) = work_dir.glob(f"single_task/{task}-*/final.pth")
    return path


def test_each_single_task_step_has_its_own_stream_and_head_alone(trained):
    for task, head in (("det", "rpn_head"), ("seg", "decode_head")):
        keys = weights(step_weights(trained, task))
        assert all(key.startswith((f"backbone.streams.{task}.", head)) for key in keys)
        assert (step_weights(trained, task).parent / f"best_{task}.pth").exists()


def test_a_variant_reuses_the_steps_and_starts_from_them(trained, tiny_config):
    options = {**NO_UPDATES, "model.backbone.connection.init_std": 0.1, "train_cfg.interval": 7}
    variant = train(load_config(tiny_config, options, trained.with_name("variant")))
    assert not (variant / "single_task").exists()
    joined = weights(variant / "final.pth")
    for task in ("det", "seg"):
        assert all(
            torch.equal(joined[k], v) for k, v in weights(step_weights(trained, task)).items()
        )


def test_named_checkpoints_take_the_place_of_the_steps(trained, tiny_config, tmp_path):
    options = dict(NO_UPDATES)
    plain = {}
    for task in ("det", "seg"):
        plain |= (step := weights(step_weights(trained, task)))
        renamed = {k.replace(f"streams.{task}.", ""): v + 1 for k, v in step.items()}
        torch.save(dict(state_dict=renamed), tmp_path / f"{task}.pth")
        options[f"single_task.{task}.checkpoint"] = str(tmp_path / f"{task}.pth")
    work_dir = train(load_config(tiny_config, options, tmp_path / "run"))
    joined = weights(work_dir / "final.pth")
    assert all(torch.equal(joined[key], value + 1) for key, value in plain.items())
    assert not (work_dir / "single_task").exists()


def test_the_saved_config_repeats_the_run(trained, tmp_path):
    again = train(load_config(trained / "tiny.py", work_dir=tmp_path / "again"))
    assert_same_weights(again / "final.pth", trained / "final.pth")


def fingerprints(config, options=None):
    return step_hashes(load_config(config, options))


def changed(before, after):
    return [task for task in before if before[task] != after[task]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_workers": 3, "train_cfg.max_iters": 99, "model.seg_weight": 2}, []),
        ({"model.backbone.connect": [], "model.backbone.shared_blocks": 2}, []),
        ({"model.test_cfg.rpn.max_per_img": 40}, []),
        ({"single_task.det.train_cfg.max_iters": 7}, ["det"]),
        ({"model.train_cfg.rpn.sampler.num": 64}, ["det"]),
        ({"sources.caltech.dataset.min_height": 99}, ["det"]),
        ({"sources.cityscapes.patches.count": 3}, ["seg"]),
        ({"sources.cityscapes.batch_size": 2}, ["seg"]),
        ({"model.decode_head.dropout_ratio": 0.5}, ["seg"]),
        ({"randomness.seed": 1}, ["det", "seg"]),
        ({"model.precision": "bf16"}, ["det", "seg"]),
        ({"optim_wrapper.optimizer.weight_decay": 0}, ["det", "seg"]),
    ],
)
def test_a_step_is_reused_only_while_its_settings_hold(tiny_config, options, expected):
    assert changed(fingerprints(tiny_config), fingerprints(tiny_config, options)) == expected


def test_a_step_is_reused_only_while_its_files_hold(tiny_config, streets, tmp_path):
    def flip_last_byte(path):
        content, status = bytearray(path.read_bytes()), path.stat()
        content[-1] ^= 1
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    data = shutil.copytree(streets, tmp_path / "moved")
    assert fingerprints(tiny_config, {"data_root": str(data)}) == fingerprints(tiny_config)
    (tmp_path / "start.pth").write_bytes(b"weights")
    options = {"data_root": str(data), "model.backbone.pretrained": str(tmp_path / "start.pth")}
    for path, expected in (
        (data / "caltech/set00/V000.seq", ["det"]),
        (next(data.glob("cityscapes/gtFine/train/*/*labelIds.png")), ["seg"]),
        (tmp_path / "start.pth", ["det", "seg"]),
        (data / "caltech/set06/V000.seq", []),
    ):
        before = fingerprints(tiny_config, options)
        flip_last_byte(path)
        assert changed(before, fingerprints(tiny_config, options)) == expected


def test_a_single_task_run_never_opens_the_other_dataset(tiny_config, tmp_path):
    options = {
        "sources.cityscapes.dataset.data_root": "absent",
        "model.decode_head": None,
        "model.backbone.seg": None,
        "single_task": None,
    }
    cfg = load_config(tiny_config, options, tmp_path)
    scores = run_test(cfg, train(cfg) / "final.pth")
    assert {key.partition("/")[0] for key in scores} == {"caltech"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources.cityscapes.dataset.data_root": "absent"}, "leftImg8bit_trainvaltest.zip"),
        ({"single_task.seg.checkpoint": "absent.pth"}, "absent.pth: no such checkpoint"),
        ({"model.decode_head.num_classes": 19}, "num_classes=19, but the data has 18"),
        ({"model.backbone.connect": ["conv5_1"]}, "cannot connect conv5_1"),
        (
            {"single_task.det.max_iters": 5},
            r"single_task.det.max_iters would have no effect; set train_cfg",
        ),
        ({"single_task.det": "my.pth"}, "single_task has det='my.pth'"),
        ({"single_task.det.model.rpn_head.feat_channels": 4}, "single_task.det: the weights don't"),
        (
            {"single_task.seg.optim_wrapper.optimizer.type": "Adan"},
            "optim_wrapper of single_task.seg",
        ),
        ({"default_hooks.checkpoint.save_best": "auto"}, "save_best"),
        ({"train_cfg.val_begin": 2}, "val_begin"),
        ({"model.backbone.conect": []}, "conect"),
        ({"sources.caltech.dataset.type": "Caltec"}, "Caltec"),
        ({"train_cfg.interval": 0}, "interval is 0"),
        ({"sources.caltech.batchsize": 2}, "sources.caltech has"),
    ],
)
def test_a_mistake_for_a_later_step_shows_before_the_first(tiny_config, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(load_config(tiny_config, options, tmp_path))
    assert not list(tmp_path.rglob("*.pth"))


def test_scores_are_per_dataset_and_dont_depend_on_the_batch_size(trained, tiny_config, tmp_path):
    checkpoint = trained / "final.pth"
    single = run_test(load_config(tiny_config, work_dir=tmp_path), checkpoint, show_dir=tmp_path)
    assert {"caltech/miss_rate", "cityscapes/mIoU", "cityscapes/person_detection_rate"} <= set(
        single
    )
    assert single["caltech/images"] == 5 and (tmp_path / "caltech_miss_rate.png").exists()
    assert len(list(tmp_path.glob("*/*.jpg"))) == 5 + 3
    options = {f"sources.{name}.test_batch_size": 2 for name in ("caltech", "cityscapes")}
    batched = run_test(load_config(tiny_config, options, tmp_path), checkpoint)
    assert batched == pytest.approx(single, abs=0.02)


def test_a_single_task_step_is_scored_on_its_task(trained, tiny_config, tmp_path, logged):
    scores = run_test(load_config(tiny_config, work_dir=tmp_path), step_weights(trained, "det"))
    assert "caltech/miss_rate" in scores and "cityscapes/mIoU" not in scores
    assert "gives no masks, so those of cityscapes are not scored" in logged()


def test_weights_that_dont_fit_are_an_error_in_testing(trained, tiny_config, tmp_path):
    with pytest.raises(InputError, match=r"not in the model: backbone\.connections"):
        cfg = load_config(tiny_config, {"model.backbone.connect": []}, tmp_path)
        run_test(cfg, trained / "final.pth")


def test_a_run_can_start_from_the_earlier_one_in_its_work_dir(trained, tiny_config, tmp_path):
    work_dir = shutil.copytree(trained, tmp_path / "run")
    (work_dir / "mine.pth").write_bytes(b"not of this run")
    options = {**NO_UPDATES, "load_from": str(work_dir / "final.pth")}
    train(load_config(tiny_config, options, work_dir))
    assert_same_weights(work_dir / "final.pth", trained / "final.pth")
    assert (work_dir / "mine.pth").exists()


def test_a_named_checkpoint_has_to_mean_the_same(trained, tiny_config, tmp_path):
    checkpoint = torch.load(trained / "final.pth", weights_only=True)
    checkpoint["meta"]["classes"]["seg"] = checkpoint["meta"]["classes"]["seg"][::-1]
    checkpoint["meta"]["model"]["rpn_head"]["anchor_generator"]["ratios"] = [1.0]
    torch.save(checkpoint, tmp_path / "other.pth")
    for task, message in (("seg", "its classes are"), ("det", "its anchors' ratios")):
        options = {f"single_task.{task}.checkpoint": str(tmp_path / "other.pth")}
        with pytest.raises(InputError, match=rf"other\.pth: {message}"):
            train(load_config(tiny_config, options, tmp_path / "run"))


def test_the_manuals_config_gives_each_source_its_own_interval(streets, tmp_path):
    manual = (REPO / "docs/configs.md").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(manual.split("```python\n")[1].split("```")[0])
    for options, expected in (
        ({}, [100, 50]),
        ({"train_cfg.interval": dict(_delete_=1, det=2, seg=3)}, [2, 3]),
    ):
        cfg = shrunk_config(tmp_path / "mine.py", tmp_path, data_root=str(streets), **options)
        assert list(joined_runner(cfg).train_loop.sampler.turns.lengths.values()) == expected

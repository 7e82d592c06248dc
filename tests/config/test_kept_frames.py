import shutil

import cv2
import numpy as np
import pytest

from mmxconn.errors import InputError
from tests.own_data import box_source, own_config
from tests.plans import plan_of


def held_out_of(source):
    return [source.frames(split) for split in ("val", "test")]


@pytest.mark.parametrize("completion", [None, dict(sam=None, teachers=False)])
def test_no_network_trains_on_what_another_source_holds_out(tmp_path, completion, logged):
    cats = box_source(tmp_path / "cats", ["cat"], count=20)
    dogs = box_source(tmp_path / "dogs", ["dog"], count=5, splits=["train"])
    dogs["dataset"].update(val_share=0, test_share=0)
    for kind in ("images", "boxes"):
        for path in (tmp_path / "cats" / kind).iterdir():
            shutil.copy(path, tmp_path / "dogs" / kind / f"z{path.name}")
    plan = plan_of(own_config(tmp_path, dict(cats=cats, dogs=dogs), dict(completion=completion)))
    held_out = np.concatenate([each.image_digests() for each in held_out_of(plan.sources[0])])
    for network in plan.networks:
        trained = network.training_frames(network.source("dogs")).image_digests()
        assert len(trained) == 25 - len(held_out) < 25
        assert not np.isin(held_out, trained).any()


def test_a_source_with_no_image_left_is_refused(tmp_path):
    trained = box_source(tmp_path / "cats", ["cat"])
    tested = dict(dataset=dict(trained["dataset"], test_share=1, val_share=0), splits=["test"])
    with pytest.raises(InputError, match="all training images of trained are validation or test"):
        plan_of(own_config(tmp_path, dict(trained=trained, tested=tested)))


@pytest.mark.parametrize("size", [(96, 64), (192, 128)])
def test_a_video_loses_the_frames_that_were_saved_as_held_out_images(tmp_path, size):
    cats = box_source(tmp_path / "cats", ["cat"], count=20)
    paths = sorted((tmp_path / "cats/images").iterdir())
    video = cv2.VideoWriter(str(tmp_path / "gate.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 1, size)
    for path in paths:
        video.write(cv2.resize(cv2.imread(str(path)), size))
    video.release()
    sources = dict(cats=cats, site=dict(dataset=dict(images=str(tmp_path / "gate.mp4"))))
    plan = plan_of(own_config(tmp_path, sources, dict(completion=dict(sam=None))))
    trained = {frame["img_path"] for frame in plan.sources[0].frames("train").frames()}
    expected = [number for number, path in enumerate(paths) if str(path) in trained]
    assert plan.network.kept_frames == dict(site=expected)

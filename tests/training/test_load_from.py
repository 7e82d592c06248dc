"""A finished model gets another source."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from PIL import Image

from mmxconn.apis.config_files import load_config
from mmxconn.apis.print_config import resolved_config
from mmxconn.apis.train import train
from mmxconn.engine.checkpoints import local_checkpoint, read_meta
from mmxconn.errors import InputError
from tests.own_data import box_source, mask_source, own_config
from tests.plans import plan_of


@pytest.fixture(scope="module")
def cats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("load_from")
    source = box_source(folder / "cats", ["cat"])
    return source, train(own_config(folder, dict(cats=source))) / "final.pth"


def buses(folder):
    source = box_source(folder, ["cat"])
    for path in (folder / "boxes").iterdir():
        path.write_text("0 0.5 0.5 0.95 0.9")
    return source


def test_the_old_source_keeps_its_scale_and_a_like_one_shares_it(cats, tmp_path):
    source, checkpoint = cats
    sources, options = dict(cats=source, buses=buses(tmp_path / "b")), dict(load_from=checkpoint)
    assert read_meta(checkpoint)["source_scales"] == dict(cats=1)
    assert plan_of(own_config(tmp_path, sources)).network.source_scales["cats"] < 0.7
    scales = plan_of(own_config(tmp_path, sources, options)).network.source_scales
    assert scales == dict(cats=1, buses=1)


def test_other_data_under_the_old_name_is_measured(cats, tmp_path):
    cfg = own_config(tmp_path, dict(cats=buses(tmp_path / "b")), dict(load_from=cats[1]))
    assert plan_of(cfg).network.source_scales["cats"] < 0.7


def thermal(folder, coldest):
    source = box_source(folder, ["cat"])
    for path in (folder / "images").iterdir():
        Image.fromarray(np.asarray(Image.open(path))[..., 0].astype(np.uint16) + coldest).save(path)
    return source


@pytest.mark.parametrize("key", ["load_from", "single_task.det.checkpoint"])
def test_deep_images_are_converted_as_the_checkpoint_learnt_them(cats, tmp_path, key):
    sources = dict(cats=thermal(tmp_path / "t", 8000))
    measured = plan_of(own_config(tmp_path, sources)).network.pixel_range
    assert 7900 < measured[0] < 8000
    assert plan_of(own_config(tmp_path, sources, {key: cats[1]})).network.pixel_range == measured

    content = torch.load(cats[1], weights_only=True)
    content["meta"]["pixel_range"] = (7800, 8400)
    torch.save(content, tmp_path / "thermal.pth")
    cfg = own_config(tmp_path, sources, {key: tmp_path / "thermal.pth"})
    assert plan_of(cfg).network.pixel_range == (7800, 8400)


def test_the_stream_of_a_new_task_starts_from_its_pretrained_weights(cats, tmp_path):
    source, checkpoint = cats
    before = torch.load(checkpoint, weights_only=True)["state_dict"]
    stream = "backbone.streams.det."
    pretrained = {k.removeprefix(stream): v + 0.01 for k, v in before.items() if stream in k}
    torch.save(pretrained, tmp_path / "pretrained.pth")
    options = {"load_from": checkpoint, "completion": None, "optim_wrapper.optimizer.lr": 0}
    options["model.backbone.pretrained"] = str(tmp_path / "pretrained.pth")
    sources = dict(cats=source, mats=mask_source(tmp_path / "mats", ["floor", "mat"]))
    final = train(own_config(tmp_path, sources, options)) / "final.pth"
    after = torch.load(final, weights_only=True)["state_dict"]
    for name, weight in pretrained.items():
        assert torch.equal(after[stream + name], before[stream + name])
        assert torch.equal(after[f"backbone.streams.seg.{name}"], weight)


@pytest.mark.parametrize("key", ["load_from", "single_task.det.checkpoint"])
def test_a_missing_checkpoint_stops_training_but_not_print_config(tiny_config, tmp_path, key):
    cfg = load_config(tiny_config, {key: str(tmp_path / "later.pth"), "work_dir": str(tmp_path)})
    assert "later.pth" in resolved_config(cfg)
    with pytest.raises(InputError, match=r"later\.pth: no such checkpoint file"):
        train(cfg)


@pytest.fixture
def url(tmp_path, monkeypatch):
    """Where `tmp_path` is served."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{web.server_port}"
        web.shutdown()


@pytest.mark.parametrize("key", ["load_from", "single_task.det.checkpoint"])
def test_a_checkpoint_named_by_url_counts_like_a_file(cats, tmp_path, key, url):
    content = torch.load(cats[1], weights_only=True)
    content["meta"]["model"]["partly_labelled_classes"] = True
    torch.save(content, served := tmp_path / "cats.pth")

    plan = plan_of(own_config(tmp_path, dict(cats=cats[0]), {key: f"{url}/cats.pth"}))
    assert (plan.network.load_from or plan.single_task["det"]).read_bytes() == served.read_bytes()
    assert plan.network.model["partly_labelled_classes"]


def test_each_url_is_downloaded_once_to_a_file_of_its_own(tmp_path, url):
    for task in ("det", "seg"):
        (tmp_path / task).mkdir()
        (tmp_path / task / "final.pth").write_text(task)
        path = local_checkpoint(f"{url}/{task}/final.pth?download=1")
        assert (path.read_text(), path.suffix) == (task, ".pth")
        (tmp_path / task / "final.pth").unlink()
        assert local_checkpoint(f"{url}/{task}/final.pth?download=1") == path
    with pytest.raises(InputError, match=r"gone\.pth: could not download .*404"):
        local_checkpoint(f"{url}/gone.pth")

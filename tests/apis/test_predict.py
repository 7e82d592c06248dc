import itertools
import json
import os
import signal
import tracemalloc

import av
import cv2
import numpy as np
import pytest
import torch
from filelock import FileLock
from PIL import Image
from pycocotools.coco import COCO

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.predict import PredictJob
from mmxconn.datasets.formats.boxes.coco_json import read_coco_ground_truth
from mmxconn.datasets.formats.boxes.coco_results import read_coco_results
from mmxconn.datasets.formats.media import open_media
from mmxconn.datasets.synthetic.files import write_seq
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.errors import InputError
from mmxconn.inference import frame_stream, result_writer
from mmxconn.inference.pictures_hook import outcomes
from tests import videos
from tests.processes import Tool

SCENES = [StreetScene(200, 120, np.random.default_rng(seed)).image for seed in range(3)]


@pytest.fixture(scope="module")
def inferencer(checkpoint):
    return MultiTaskInferencer(checkpoint, precision="fp32")


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image[..., ::-1]).save(path)
    return path


def write_video(path, count, **options):
    images = [SCENES[number % 3] for number in range(count)]
    return videos.write_video(path, images, codec="mpeg4", **options)


def predict(inferencer, out, *inputs, **options):
    assert PredictJob(inferencer=inferencer, out_dir=out, **options).run(inputs) == []


def boxes_in(path):
    """By file name and frame, with the names of their classes."""
    coco = COCO(str(path))
    found = {
        (os.path.basename(image["file_name"]), image.get("frame")): [
            (coco.cats[each["category_id"]]["name"], each["bbox"])
            for each in coco.imgToAnns[number]
        ]
        for number, image in coco.imgs.items()
    }
    assert len(found) == len(coco.dataset["images"])
    assert len(coco.anns) == len(coco.dataset["annotations"])
    return found


def files_in(folder):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def test_arrays_files_and_single_tasks_agree(inferencer, tmp_path):
    from_array, from_file = inferencer([SCENES[0], save(SCENES[0], tmp_path / "a.png")])
    (boxes_only,), (labels_only,) = inferencer(SCENES[0], "det"), inferencer(SCENES[0], ["seg"])
    assert np.array_equal(from_array.boxes, from_file.boxes) and from_file.path.name == "a.png"
    assert np.array_equal(from_array.boxes, boxes_only.boxes) and boxes_only.label_map is None
    assert np.array_equal(from_array.label_map, labels_only.label_map) and labels_only.boxes is None
    assert inferencer.predict(SCENES[0][:1, :1, 0]).label_map.shape == (1, 1)
    with pytest.raises(InputError, match="expected a uint8"):
        inferencer(SCENES[0] / 255)
    with pytest.raises(InputError, match="the model does"):
        inferencer(SCENES[0], "depth")


@pytest.mark.parametrize("place", ["head", "nms"])
def test_a_checkpoint_cannot_choose_what_code_runs(checkpoint, tmp_path, place):
    content, marker = torch.load(checkpoint, weights_only=True), tmp_path / "ran"
    model = content["meta"]["model"]
    if place == "head":
        model["neck"] = dict(type="os.mkdir", path=str(marker))
    else:
        model["test_cfg"]["rpn"]["nms"]["type"] = f"open({str(marker)!r}, 'w')"
    torch.save(content, tmp_path / "shared.pth")
    with pytest.raises(InputError, match=r"shared\.pth.*not known to be safe"):
        MultiTaskInferencer(tmp_path / "shared.pth")(SCENES[0])
    assert not marker.exists()


def test_the_tool_does_every_readable_input_and_reports_the_rest(checkpoint, inferencer, tmp_path):
    names = ["left/ä 1.png", "right/ä 1.png", "right/ä 1.bmp"]
    for scene, name in zip(SCENES, names, strict=True):
        save(scene, tmp_path / "in" / name)
    (tmp_path / "in/left/broken.jpg").write_bytes(b"\xff\xd8 no picture")
    (tmp_path / "in/left/._ä 1.png").write_bytes(b"\0")
    write_video(tmp_path / "in/clip.avi", 4)
    (tmp_path / "in/left/photo.cr2").touch()
    write_seq(
        tmp_path / "in/V000.seq", [cv2.imencode(".jpg", SCENES[0])[1].tobytes()] * 2, 200, 120
    )
    out = tmp_path / "in/out"
    arguments = (checkpoint, tmp_path / "in", tmp_path / "absent.png", "--out-dir", out)
    for _ in range(2):  # the second run must not take the first one's results for inputs
        output = Tool("predict", *arguments, "--precision", "fp32").wait(1)
        assert "2 of the inputs failed" in output and "broken.jpg: not a readable image" in output
        assert output.count("skipped") == 1 and "left/photo.cr2" in output

    coco = COCO(str(out / "boxes.json"))
    assert len(coco.imgs) == 3 + 4 + 2 and coco.cats == {1: dict(id=1, name="person")}
    ids = {image["file_name"]: image["id"] for image in coco.imgs.values()}
    for scene, name, saved in zip(SCENES, names, ["left/ä 1", *names[1:]], strict=True):
        expected = inferencer.predict(scene)
        assert np.array_equal(Image.open(out / f"labels/{saved}.png"), expected.label_map)
        boxes = np.array(
            [each["bbox"] for each in coco.imgToAnns[ids[str(tmp_path / "in" / name)]]]
        )
        boxes[:, 2:] += boxes[:, :2]
        np.testing.assert_allclose(boxes, expected.boxes, atol=0.02)
        overlay = Image.open(out / f"overlays/{saved}.jpg")
        assert overlay.width == 200 and overlay.height > 120  # the legend
    assert [len(list((out / "labels" / name).iterdir())) for name in ("clip", "V000")] == [4, 2]


def test_an_overlay_plays_in_a_browser_at_its_inputs_times(inferencer, tmp_path):
    times, images = [0, 1, 2, 7, 30], [SCENES[0][:75, :101]] * 5
    clip = videos.write_video(tmp_path / "a.mkv", images, times=times, codec="ffv1", pix_fmt="bgr0")
    predict(inferencer, tmp_path / "out", clip)
    content = (overlay := tmp_path / "out/overlays/a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(str(overlay)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width) == ("h264", "yuv420p", 102)
        assert [10 * frame.time for frame in container.decode()] == pytest.approx(times)


def test_a_second_job_adds_inputs_and_replaces_all_of_a_repeated_one(inferencer, tmp_path):
    out, clip = tmp_path / "out", write_video(tmp_path / "a/clip.avi", 3)
    predict(inferencer, out, clip, save(SCENES[0], tmp_path / "a/x.png"))
    first, first_files = boxes_in(out / "boxes.json"), files_in(out)
    predict(inferencer, out, tmp_path / "a")
    assert (boxes_in(out / "boxes.json"), files_in(out)) == (first, first_files)
    predict(inferencer, out, tmp_path / "a", tasks=["seg"])
    assert (boxes_in(out / "boxes.json"), files_in(out)) == (first, first_files)
    namesake = save(SCENES[1], tmp_path / "b/x.bmp")
    predict(inferencer, out, namesake)
    predict(inferencer, out, write_video(clip, 1), overlays=False)
    boxes = boxes_in(out / "boxes.json")
    assert set(boxes) == {("clip.avi", 0), ("x.png", None), ("x.bmp", None)}
    assert boxes["x.png", None] == first["x.png", None] != boxes["x.bmp", None]
    assert files_in(out) == [
        *("boxes.json", "boxes_earlier_1.json"),  # the longer clip's
        *("labels/clip/000000.png", "labels/x.png", "labels/x_2.png"),
        *("overlays/x.jpg", "overlays/x_2.jpg"),
    ]
    predict(inferencer, out, save(SCENES[2][:50], namesake), tasks=["seg"])
    assert ("x.bmp", None) not in boxes_in(out / "boxes.json")


def test_another_models_boxes_keep_their_classes(checkpoint, inferencer, tmp_path):
    content = torch.load(checkpoint, weights_only=True)
    content["meta"]["classes"]["det"] = ["two\nlines"]
    torch.save(content, tmp_path / "other.pth")
    out, a, b = tmp_path / "out", *(save(SCENES[0], tmp_path / f"{n}.png") for n in "ab")
    predict(inferencer, out, a, b)
    first = boxes_in(out / "boxes.json")
    predict(MultiTaskInferencer(tmp_path / "other.pth"), out, b, min_score=0)
    names = {key[0]: {n for n, _ in boxes} for key, boxes in boxes_in(out / "boxes.json").items()}
    assert names == {"a.png": {"person"}, "b.png": {"two\nlines"}}
    assert boxes_in(out / "boxes_earlier_1.json") == first
    notes = Image.open(out / "labels/a.png").text
    assert json.loads(notes["classes"]) == inferencer.info.classes["seg"]


def test_a_folder_that_cannot_be_added_to_is_refused(inferencer, tmp_path):
    out, image = tmp_path / "out", save(SCENES[0], tmp_path / "a.png")
    predict(inferencer, out, image)
    with (
        FileLock(out / ".mmxconn_predictions.lock"),
        pytest.raises(InputError, match="another job"),
    ):
        predict(inferencer, out, image)
    edited = json.dumps(json.loads((out / "boxes.json").read_text()), indent=1)
    (out / "boxes.json").write_text(edited)
    with pytest.raises(InputError, match=r"boxes\.json: was changed"):
        predict(inferencer, out, image)
    assert (out / "boxes.json").read_text() == edited
    with pytest.raises(InputError, match="cannot write the results"):
        predict(inferencer, image / "out", image)


@pytest.mark.parametrize("during", ["predict_batch", "save_label_map"])
def test_sigterm_leaves_valid_files(inferencer, tmp_path, monkeypatch, during):
    owner = inferencer if during == "predict_batch" else result_writer
    original, calls = getattr(owner, during), itertools.count(1)

    def signalled(*arguments):
        if next(calls) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(owner, during, signalled)
    with pytest.raises(SystemExit) as stop:
        predict(inferencer, tmp_path / "out", write_video(tmp_path / "clip.avi", 30))
    done = len(boxes_in(tmp_path / "out/boxes.json"))
    assert stop.value.code == 143 and (done == 2 if during == "predict_batch" else 3 <= done < 30)
    assert len(list(open_media(tmp_path / "out/overlays/clip.mp4").frames)) == done
    assert len(files_in(tmp_path / "out/labels")) == done


def test_batches_span_files_sizes_and_failures(inferencer, tmp_path):
    for name, scene in zip("abd", [SCENES[0], SCENES[1][:90], SCENES[2]], strict=True):
        save(scene, tmp_path / f"in/{name}.png")
    (tmp_path / "in/c.png").write_bytes(b"no picture")
    write_video(tmp_path / "in/e.avi", 3)
    for size in (1, 5):
        job = PredictJob(inferencer=inferencer, out_dir=tmp_path / str(size), batch_size=size)
        (failure,) = job.run([tmp_path / "in"])
        assert "c.png" in failure
    assert files_in(tmp_path / "1") == files_in(tmp_path / "5")
    for name in files_in(tmp_path / "1/labels"):
        one, many = (np.asarray(Image.open(tmp_path / f"{n}/labels" / name)) for n in (1, 5))
        assert np.mean(one == many) > 0.999


def test_huge_images_go_one_at_a_time(inferencer, tmp_path, monkeypatch):
    out, done_when_opened = tmp_path / "out", []

    def opened(*arguments):
        done_when_opened.append(len(files_in(out / "overlays") + files_in(out / "labels")))
        return open_media(*arguments)

    monkeypatch.setattr("mmxconn.inference.threads._HUGE_PIXELS", 1000)
    monkeypatch.setattr(frame_stream, "open_media", opened)
    files = [save(scene, tmp_path / f"{n}.png") for n, scene in enumerate(SCENES)]
    predict(inferencer, out, *files, batch_size=1)
    assert done_when_opened == [0, 2, 4]


def test_a_stopped_jobs_boxes_outlive_another_models(checkpoint, inferencer, tmp_path, monkeypatch):
    out, clip = tmp_path / "out", write_video(tmp_path / "clip.avi", 3)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(result_writer.Behind, "run", lambda *_: signal.raise_signal(signal.SIGTERM))
        predict(inferencer, out, clip)
    first = boxes_in(out / "boxes.json")
    predict(MultiTaskInferencer(checkpoint, scale=1), out, clip)
    assert boxes_in(out / "boxes_earlier_1.json") == first


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mkv", {}), ("a.png", {}), ("long.mkv", dict(tasks=["det"], overlays=False))],
)
def test_a_full_disk_is_an_error_and_leaves_no_broken_file(inferencer, tmp_path, name, options):
    resource = pytest.importorskip("resource")
    out, images = tmp_path / "out", videos.noise(40 if options else 3, (200, 200))
    if name == "a.png":
        path = save(images[0], tmp_path / name)
    else:
        path = videos.write_video(tmp_path / name, images)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, limits[1]))  # of any one file
    try:
        with pytest.raises(InputError, match="cannot write the results"):
            predict(inferencer, out, path, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not files_in(out / "overlays") and not list(out.rglob("*.partial"))
    assert not (out / "boxes.json").exists() if options else boxes_in(out / "boxes.json")


def test_one_task_writes_its_own_files_and_inputs_are_never_overwritten(inferencer, tmp_path):
    image = save(SCENES[0], tmp_path / "labels/a.png")
    job = PredictJob(inferencer=inferencer, out_dir=tmp_path / "out", tasks=["det"], overlays=False)
    assert job.run([image]) == []
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["boxes.json"]
    boxes = (tmp_path / "out/boxes.json").read_bytes()
    assert len(job.run([tmp_path / "mistyped"])) == 1
    assert (tmp_path / "out/boxes.json").read_bytes() == boxes
    with pytest.raises(InputError, match="labels: is not an earlier prediction"):
        PredictJob(inferencer=inferencer, out_dir=tmp_path).run(
            [save(SCENES[1], tmp_path / "a.png")]
        )
    with pytest.raises(InputError, match="would be written over it"):
        PredictJob(inferencer=inferencer, out_dir=tmp_path).run([image])


def test_a_video_that_is_cut_short_is_reported(inferencer, tmp_path):
    video = write_video(tmp_path / "cut.avi", 20)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    (failure,) = PredictJob(inferencer=inferencer, out_dir=tmp_path / "out").run([video])
    assert "cut.avi: cut short" in failure
    assert 0 < len(json.loads((tmp_path / "out/boxes.json").read_text())["images"]) < 20


def test_memory_doesnt_grow_with_a_videos_length(inferencer, tmp_path):
    peaks = []
    for count in (3, 20, 50):
        video = write_video(tmp_path / "clip.avi", count)
        tracemalloc.start()
        PredictJob(inferencer=inferencer, out_dir=tmp_path / "out").run([video])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 30 * 200 * 120 * 2  # a frame takes four bytes a pixel


def test_pictures_mark_misses_and_false_positives():
    truth = np.array([[0, 0, 10, 20], [30, 0, 40, 20], [60, 0, 99, 40]], np.float32)
    frame = dict(
        gt_bboxes=truth, gt_bboxes_labels=np.array([0, 0, -1]), gt_ignore_flags=np.arange(3) == 2
    )
    found = np.array([[0, 0, 10, 19], [0, 0, 10, 20], [70, 5, 80, 25], [30, 0, 40, 20]], np.float32)
    (hit, missed, ignored), colours = outcomes(frame, found, np.array([0, 0, 0, 1]))
    assert len({hit, missed, ignored, colours[1]}) == 4
    assert colours == [hit, colours[1], ignored, colours[1]]


def test_a_video_and_its_extracted_frames_keep_their_own_labels(inferencer, tmp_path):
    write_video(tmp_path / "clip.avi", 2, fps=120)
    save(SCENES[2], tmp_path / "clip/000001.png")
    assert PredictJob(inferencer=inferencer, out_dir=tmp_path / "out").run([tmp_path]) == []
    assert len(list((tmp_path / "out/labels").rglob("*.png"))) == 3


def test_its_boxes_are_scored_by_file_and_class_name(inferencer, tmp_path):
    paths = [
        save(scene, tmp_path / f"{n}.png") for scene, n in zip(SCENES, (1, 10, 2), strict=True)
    ]
    PredictJob(inferencer=inferencer, out_dir=tmp_path / "out", tasks=["det"]).run(paths)
    truth = dict(
        images=[dict(id=3 - n, file_name=path.name) for n, path in enumerate(paths)],
        categories=[dict(id=1, name="person"), dict(id=4, name="person")],  # as Roboflow writes
        annotations=[dict(image_id=1, category_id=4, bbox=[0, 0, 9, 9])],
    )
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    ground_truth = read_coco_ground_truth(tmp_path / "truth.json")
    found = read_coco_results(tmp_path / "out/boxes.json", ground_truth)
    assert ground_truth.class_names[1] == "person" != ground_truth.class_names[0]
    assert (found.images[0], found.images[-1]) == (2, 0) and (found.labels == 1).all()


def test_an_unknown_device_is_an_error(checkpoint):
    with pytest.raises(InputError, match="device 'gpu' is not available"):
        MultiTaskInferencer(checkpoint, device="gpu")

import json
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
import torch
from mmengine.dataset import pseudo_collate
from PIL import Image
from pycocotools.coco import COCO

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.predict import PredictJob
from mmxconn.config.sources import read_sources
from mmxconn.datasets.formats.boxes.coco_json import read_coco_ground_truth
from mmxconn.datasets.formats.boxes.coco_results import read_coco_results
from mmxconn.datasets.synthetic.files import write_seq
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.errors import InputError
from mmxconn.inference.pictures_hook import outcomes
from mmxconn.training.runners import testing_runner as runner_for_testing
from tests.processes import Tool

SCENES = [StreetScene(200, 120, np.random.default_rng(seed)).image for seed in range(3)]


@pytest.fixture(scope="module")
def inferencer(checkpoint):
    return MultiTaskInferencer(checkpoint, precision="fp32")


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image[..., ::-1]).save(path)
    return path


def write_video(path, count, fps=12, codec="MJPG"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, (200, 120))
    for number in range(count):
        writer.write(SCENES[number % 3])
    writer.release()
    return path


def test_it_predicts_what_a_test_scores(checkpoint, tiny_config, tmp_path):
    cfg = load_config(tiny_config, work_dir=tmp_path)
    runner = runner_for_testing(cfg, str(checkpoint))
    runner.load_or_resume()
    dataset = read_sources(cfg)[1].build("test")
    with torch.no_grad():
        (expected,) = runner.model.eval().test_step(pseudo_collate([dataset[0]]))
    (found,) = MultiTaskInferencer(checkpoint, scale=0.5, precision="fp32")(expected.img_path)
    assert np.array_equal(found.boxes, expected.pred_instances.bboxes.cpu())
    assert np.array_equal(found.label_map, expected.pred_sem_seg.data[0].cpu())
    assert len(np.unique(found.label_map)) > 1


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
    write_seq(
        tmp_path / "in/V000.seq", [cv2.imencode(".jpg", SCENES[0])[1].tobytes()] * 2, 200, 120
    )
    out = tmp_path / "in/out"
    arguments = (checkpoint, tmp_path / "in", tmp_path / "absent.png", "--out-dir", out)
    for _ in range(2):  # the second run must not take the first one's results for inputs
        output = Tool("predict", *arguments, "--precision", "fp32").wait(1)
        assert "2 of the inputs failed" in output and "broken.jpg: not a readable image" in output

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
    video = cv2.VideoCapture(str(out / "overlays/clip.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (4, 12)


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
    for count in (3, 3, 30):
        video = write_video(tmp_path / "clip.avi", count)
        tracemalloc.start()
        PredictJob(inferencer=inferencer, out_dir=tmp_path / "out").run([video])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 27 * 200 * 120  # less than a byte for each further pixel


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
    write_video(tmp_path / "clip.avi", 2, fps=119.873)
    save(SCENES[2], tmp_path / "clip/000001.png")
    assert PredictJob(inferencer=inferencer, out_dir=tmp_path / "out").run([tmp_path]) == []
    assert len(list((tmp_path / "out/labels").rglob("*.png"))) == 3


def test_a_video_with_a_rotation_tag_is_read_upright(inferencer, tmp_path):
    video = write_video(tmp_path / "phone.mp4", 1, codec="mp4v")
    content = video.read_bytes()
    matrix = content.index(b"tkhd") + 44
    quarter_turn = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    video.write_bytes(content[:matrix] + quarter_turn + content[matrix + 36 :])
    assert inferencer(video)[0].label_map.shape == (200, 120)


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
    with pytest.raises(InputError, match="cannot use the device 'gpu'"):
        MultiTaskInferencer(checkpoint, device="gpu")

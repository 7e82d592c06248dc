"""Made-up ground truth and detections, in memory and as files."""

import json

import numpy as np
from scipy.io import savemat

from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS, Detections, GroundTruth

PERSON = [100, 100, 41, 100]
FAR_AWAY = [400, 100, 41, 100]


def ground_truth_of(boxes, *, images=None, image_count=1, class_names=("person",), **columns):
    count = len(boxes)
    defaults = {"labels": [0] * count, "ignored": [False] * count, "visibility": [np.inf] * count}
    return GroundTruth(
        source="made-up.json",
        image_ids=list(range(1, image_count + 1)),
        image_names=[f"{image}.jpg" for image in range(image_count)],
        class_names=list(class_names),
        category_ids=list(range(1, len(class_names) + 1)),
        images=np.array([0] * count if images is None else images, dtype=int),
        boxes=np.array(boxes, dtype=float).reshape(-1, 4),
        **{name: np.array(values) for name, values in (defaults | columns).items()},
    )


def detections_of(boxes, *, scores=None, images=None, labels=None):
    """By default in falling order of score."""
    count = len(boxes)
    return Detections(
        images=np.array([0] * count if images is None else images, dtype=int),
        boxes=np.array(boxes, dtype=float).reshape(-1, 4),
        scores=np.array(-np.arange(count) if scores is None else scores, dtype=float),
        labels=np.array([0] * count if labels is None else labels, dtype=int),
    )


def random_scene(seed, *, image_count=12, class_names=("person",), shared_regions=True):
    """A crowd on a coarse grid, where equal scores, equal overlaps and exact bounds are common."""
    generator = np.random.default_rng(seed)
    count = 8 * image_count
    boxes = np.column_stack(
        [
            generator.choice([0, 5, 10, 20, 30, 40, 60, 595], count),
            generator.choice([0, 5, 15, 25, 395], count),
            generator.choice([10, 20, 30, 40], count),
            generator.choice([16, 20, 25, 30, 40, 50, 60, 75, 80, 100, 120], count),
        ]
    )
    # The last image is left without a box.
    images = generator.integers(image_count - 1, size=count)
    labels = generator.integers(len(class_names), size=count)
    ignored = generator.random(count) < 0.15
    is_shared = ignored & (generator.random(count) < 0.5) & shared_regions
    ground_truth = ground_truth_of(
        boxes,
        images=images,
        image_count=image_count,
        class_names=class_names,
        labels=np.where(is_shared, ANY_CLASS, labels),
        ignored=ignored,
        visibility=generator.choice([0.1, 0.2, 0.5, 0.65, 0.9, 1, np.inf, np.inf, np.inf], count),
    )
    targets = generator.integers(count, size=2 * count)
    shifts = generator.choice([-10, -5, 0, 0, 0, 0, 5, 10], (len(targets), 4))
    is_astray = generator.random(len(targets)) < 0.2
    detections = detections_of(
        boxes[targets] + shifts,
        images=np.where(
            is_astray, generator.integers(image_count, size=len(targets)), images[targets]
        ),
        scores=generator.integers(-5, 15, len(targets)) - 5 * is_astray,
        labels=labels[targets],
    )
    return ground_truth, detections


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def coco_content(ground_truth):
    return {
        "images": [
            {"id": image_id, "file_name": name, "width": 640, "height": 480}
            for image_id, name in zip(ground_truth.image_ids, ground_truth.image_names, strict=True)
        ],
        "categories": [
            {"id": label + 1, "name": name} for label, name in enumerate(ground_truth.class_names)
        ],
        "annotations": [
            {
                "id": row + 1,
                "image_id": ground_truth.image_ids[ground_truth.images[row]],
                "category_id": int(ground_truth.labels[row]) + 1,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": int(ground_truth.ignored[row]),
                "vis_ratio": min(float(ground_truth.visibility[row]), 1),
            }
            for row, box in enumerate(ground_truth.boxes.tolist())
        ],
    }


def write_vbb(path, frame_count, objects):
    """`objects` are (frame, label, pos, posv), each with an id of its own."""
    # Not the toolbox's order of fields, which a reader must not rely on.
    fields = [(name, object) for name in ("occl", "posv", "id", "lock", "pos")]
    object_lists = np.empty((1, frame_count), dtype=object)
    for frame in range(frame_count):
        rows = [
            (int(np.any(posv)), np.array(posv), number, 0, np.array(pos))
            for number, (own_frame, _, pos, posv) in enumerate(objects, start=1)
            if own_frame == frame
        ]
        object_lists[0, frame] = np.array(rows, dtype=fields) if rows else np.zeros((0, 0))
    labels = np.array([label for _, label, _, _ in objects], dtype=object)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        savemat(file, {"A": {"objLbl": labels, "objLists": object_lists, "nFrame": frame_count}})
    return path


def write_small_caltech(root):
    """Five test frames with three people; the detector finds two, with a false alarm between.

    Every reference point below 0.2 FPPI misses two of three, and the three above it one.
    """
    unoccluded = [0, 0, 0, 0]
    write_vbb(
        root / "annotations/set06/V000.vbb",
        95,
        [
            (28, "person", PERSON, unoccluded),
            (29, "person", PERSON, unoccluded),
            (29, "people", [300, 50, 200, 200], unoccluded),
            (59, "person", PERSON, [100, 100, 41, 80]),
            (59, "person-fa", FAR_AWAY, unoccluded),
            (89, "person", PERSON, unoccluded),
        ],
    )
    write_vbb(root / "annotations/set06/V001.vbb", 60, [])
    (root / "mine/set06").mkdir(parents=True)
    (root / "mine/set06/V000.txt").write_text(
        "30 100 100 41 100 0.9\n30 400 100 41 100 0.8\n60 400 100 41 100 0.5\n"
        "60 100 100 41 100 -1.5\n"
    )
    (root / "mine/set06/V001.txt").write_text("")
    return root / "annotations", root / "mine"


SMALL_CALTECH_MISS_RATE = 100 * ((2 / 3) ** 6 * (1 / 3) ** 3) ** (1 / 9)

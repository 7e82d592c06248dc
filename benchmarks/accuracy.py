"""Scores the inferencer on a config's test sets: fp32, the default precision and int8."""

import argparse
import logging
import tempfile
from pathlib import Path

import torch
from mmengine.logging import MMLogger
from mmengine.structures import InstanceData, PixelData
from tabulate import tabulate

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.export import export
from mmxconn.config.classes import meanings
from mmxconn.config.resolving import read_launch
from mmxconn.config.sources import Source, read_sources
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.datasets.transforms.model_classes import to_source_classes
from mmxconn.evaluation.metrics.building import build_metric

_SHOWN = ("miss_rate", "AP50", "mIoU", "person_IoU")
_PATHS = ("fp32", "default", "int8")
_CALIBRATION_IMAGES_A_SOURCE = 32


def score(inferencer: MultiTaskInferencer, source: Source) -> dict[str, float]:
    info, pipeline = inferencer.info, [dict(type="mmxconn.PackMultiTaskInputs")]
    dataset = source.frames("test", pipeline=pipeline, pixel_range=info.pixel_range)
    meant = {task: meanings(source, task, info.classes[task]) for task in source.tasks}
    metrics = [
        build_metric(settings, source.name, dataset.task_metainfo(task))
        for task, own in source.metrics_by_task.items()
        for settings in own
    ]
    for index in range(len(dataset)):
        found = inferencer.predict(dataset.load_frame(index)["img"], source.tasks)
        sample = dataset[index]["data_samples"]
        if found.boxes is not None:
            columns = dict(bboxes=found.boxes, scores=found.scores, labels=found.labels)
            sample.pred_instances = InstanceData(**{k: torch.tensor(v) for k, v in columns.items()})
        if found.label_map is not None:
            sample.pred_sem_seg = PixelData(data=torch.tensor(found.label_map[None]))
        to_source_classes(sample, meant)
        for metric in metrics:
            metric.process(None, [sample.to_dict()])
    scores = {key: value for m in metrics for key, value in m.evaluate(len(dataset)).items()}
    return {key: value for key, value in scores.items() if key.partition("/")[2] in _SHOWN}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--only", nargs="+", choices=_PATHS, default=_PATHS)
    args = parser.parse_args()
    MMLogger.get_current_instance().setLevel(logging.WARNING)
    cfg = load_config(args.config)
    photos = []
    launch = read_launch(cfg)
    sources = read_sources(launch.config, launch.origin)
    for source in (each for each in sources if "train" in each.splits):
        paths = [Path(frame["img_path"]) for frame in source.frames("train").frames()]
        photos += evenly_spaced(paths, _CALIBRATION_IMAGES_A_SOURCE)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in args.only:
            path = Path(folder, "int8.onnx") if name == "int8" else args.checkpoint
            if name == "int8":
                print(export(args.checkpoint, path, int8_images=photos))
            inferencer = MultiTaskInferencer(path, precision="fp32" if name == "fp32" else None)
            rows.append({"Run as": name})
            for source in (each for each in sources if "test" in each.splits):
                rows[-1] |= score(inferencer, source)
    print(tabulate(rows, "keys", "github", ".2f"))


if __name__ == "__main__":
    main()

"""The log-average miss rate, as an mmengine metric."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmxconn.console.log import tell
from mmxconn.datasets.formats.boxes.box_tables import Detections, GroundTruth, person_label
from mmxconn.datasets.formats.boxes.coco_results import write_coco_results
from mmxconn.datasets.formats.caltech.results import write_caltech_results
from mmxconn.errors import InputError
from mmxconn.evaluation.bootstrap import bootstrap, check_resamples
from mmxconn.evaluation.loading import (
    fit_to_protocol,
    is_folder_or_zip,
    load_ground_truth,
    require_boxes,
)
from mmxconn.evaluation.metrics.box_samples import (
    BoxSample,
    detections_of,
    find_images,
    ground_truth_of,
    read_sample,
)
from mmxconn.evaluation.protocols import CALTECH, SubsetSpec, get_protocol
from mmxconn.evaluation.records import result_record
from mmxconn.evaluation.scoring import SubsetResult, score
from mmxconn.registry import METRICS


@METRICS.register_module()
class MissRate(BaseMetric):
    """The log-average miss rate, in percent, of the images that it is given. Lower is better.

    After `evaluate`, rank 0 has each subset's curves in `subset_results`, and the same results as
    plain data in `records`.

    Args:
        protocol: 'plain', 'caltech' or 'citypersons'.
        ann_file: The ground truth. By default `dataset_meta['ann_file']`, and failing that the
            samples' own boxes, in the original image's coordinates (plain only).
        subsets: Names, or dicts such as `dict(name='tall', height=(50, None), visibility=(0.65,
            1))`. The first gives the `miss_rate` key. By default all of the protocol's.
        classes: The dataset's classes to score. By default all; the person in official protocols.
        fppi_range: The first and last reference point, in place of 0.01 and 1.
        bootstrap_resamples: If given, also report a 95% interval over images.
        outfile_prefix: Write the detections to this folder in Caltech's format, or under the other
            protocols to this path plus '.json' in the format of CityPersons and COCO.
        format_only: Only write them, for a test set without public labels.
    """

    task = "det"

    def __init__(
        self,
        *,
        protocol: str = "plain",
        ann_file: str | Path | None = None,
        subsets: SubsetSpec | Sequence[SubsetSpec] | None = None,
        classes: str | Sequence[str] | None = None,
        fppi_range: Sequence[float] | None = None,
        bootstrap_resamples: int | None = None,
        outfile_prefix: str | Path | None = None,
        format_only: bool = False,
        prefix: str | None = None,
        collect_device: str = "cpu",
        collect_dir: str | None = None,
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix, collect_dir=collect_dir)
        self.protocol = get_protocol(protocol, fppi_range)
        self.subsets = None if subsets is None else self.protocol.resolve_subsets(subsets)
        # Checked now, so that a typo doesn't wait for the end of the first test.
        if ann_file is not None and not Path(ann_file).exists():
            raise InputError(f"{ann_file}: no such file or folder (MissRate's ann_file)")
        if bootstrap_resamples is not None:
            check_resamples(bootstrap_resamples)
        if format_only and outfile_prefix is None:
            raise InputError("MissRate: format_only needs an outfile_prefix to write to")
        self.ann_file = ann_file
        self.classes = [classes] if isinstance(classes, str) else list(classes or ())
        self.bootstrap_resamples = bootstrap_resamples
        self.outfile_prefix = outfile_prefix
        self.format_only = format_only
        self.subset_results: list[SubsetResult] = []
        self.records: list[dict[str, Any]] = []

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        with_truth = self._annotations() is None and not self.format_only
        if with_truth and self.protocol.official:
            raise InputError(
                f"MissRate: the {self.protocol.name} protocol needs an ann_file, as data samples "
                "lack its visibilities and ignore regions"
            )
        # One result a sample, so that mmengine can drop those that it repeats to even out ranks.
        self.results.extend(read_sample(sample, with_truth=with_truth) for sample in data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        if not results:
            raise InputError("MissRate was given no images")
        ground_truth, detections = self._tables(results)
        if self.outfile_prefix is not None:
            self._write(ground_truth, detections)
        if self.format_only:
            return {}
        if not self.protocol.official:
            require_boxes(ground_truth, self.classes)
        self.subset_results = score(ground_truth, detections, self.protocol, self.subsets)
        self.records = [self._record(result) for result in self.subset_results]
        for record in self.records:
            print_log(
                "Miss rate {miss_rate:.4f}%: {protocol} protocol, subset {subset}, {counted_boxes} "
                "of {boxes} boxes in {images} images, from {annotations}".format(**record),
                logger="current",
            )
        return _flatten(self.records)

    def _annotations(self) -> Path | None:
        path = self.ann_file or (self.dataset_meta or {}).get("ann_file")
        return Path(path) if path else None

    def _tables(self, samples: list[BoxSample]) -> tuple[GroundTruth, Detections]:
        names = list((self.dataset_meta or {}).get("classes") or ())
        if not names:
            raise InputError("MissRate needs the dataset's class names, as metainfo's 'classes'")
        scored = self._scored_classes(names)
        path = self._annotations()
        if path is None:
            samples = sorted(samples, key=lambda sample: sample.order)
            ground_truth = ground_truth_of(samples, scored if self.protocol.official else names)
        else:
            ground_truth = self._load(path, samples)

        counterparts = self._counterparts(scored, ground_truth)
        ground_truth = fit_to_protocol(ground_truth, self.protocol, list(counterparts.values()))
        if path is not None or self.protocol.official:
            by_image = find_images(samples, ground_truth)
            ground_truth = ground_truth.select_images(sorted(by_image))
            samples = [by_image[image] for image in sorted(by_image)]
        label_of = {name: ground_truth.class_names.index(to) for name, to in counterparts.items()}
        return ground_truth, detections_of(samples, [label_of.get(name) for name in names])

    def _scored_classes(self, names: list[str]) -> list[str]:
        for name in self.classes:
            if name not in names:
                raise InputError(f"MissRate: the dataset has no class {name!r}, only {names}")
        if not self.protocol.official:
            return self.classes or names
        if len(self.classes) > 1:
            raise InputError(
                f"MissRate: the {self.protocol.name} protocol scores one class, got {self.classes}"
            )
        return self.classes or [names[person_label(names, "MissRate's dataset")]]

    def _counterparts(self, scored: list[str], ground_truth: GroundTruth) -> dict[str, str]:
        """Pair the model's scored classes with the ground truth's, by name."""
        known = list(ground_truth.class_names)
        if self.protocol.official and scored[0] not in known:
            return {scored[0]: known[person_label(known, ground_truth.source)]}
        shared = [name for name in scored if name in known]
        if not shared or (self.classes and shared != scored):
            raise InputError(f"{ground_truth.source}: has the classes {known}, not {scored}")
        if not self.classes and shared != [name for name in known if name in shared]:
            print_log(
                f"{ground_truth.source} lists its classes in another order than the dataset's "
                "metainfo. MissRate pairs them by name; mmdet's CocoDataset labels by file order.",
                logger="current",
                level=logging.WARNING,
            )
        return {name: name for name in shared}

    def _load(self, path: Path, samples: Sequence[BoxSample]) -> GroundTruth:
        if not is_folder_or_zip(path):
            return load_ground_truth(path)
        frames = []
        for sample in samples:
            if (frame := sample.frame) is None:
                raise InputError(
                    f"{path}: image {sample.image_id!r} ({sample.path}) is not in the ground "
                    "truth, as neither its id nor its file is named like set06_V000_I00029"
                )
            frames.append(frame)
        return load_ground_truth(path, frames)

    def _write(self, ground_truth: GroundTruth, detections: Detections) -> None:
        if self.protocol.name == CALTECH.name:
            path = Path(f"{self.outfile_prefix}")
            write_caltech_results(path, detections, ground_truth)
        else:
            path = Path(f"{self.outfile_prefix}.json")
            write_coco_results(path, detections, ground_truth)
        tell(f"Wrote {len(detections.scores)} detections to {path}")

    def _record(self, result: SubsetResult) -> dict[str, Any]:
        if self.bootstrap_resamples is None:
            return result_record(result)
        return result_record(result, bootstrap(result, resamples=self.bootstrap_resamples))


def _flatten(records: Sequence[dict[str, Any]]) -> dict[str, float]:
    """The first subset's keys stand alone; the others' start with their subset's name."""
    metrics: dict[str, float] = {}
    for record in records:
        values: dict[str, float] = {
            key: record[key] for key in ("miss_rate", "AP50") if key in record
        }
        if "bootstrap" in record:
            values |= {f"miss_rate_{end}": record["bootstrap"][end] for end in ("low", "high")}
        if len(record["classes"]) > 1:
            for name, scores in record["classes"].items():
                values |= {f"{name}_{key}": scores[key] for key in ("miss_rate", "AP50")}
        if record is records[0]:
            metrics |= values | {key: record[key] for key in ("images", "counted_boxes")}
        else:
            subset = record["subset"].replace(" ", "_")
            metrics |= {f"{subset}_{key}": value for key, value in values.items()}
    return metrics

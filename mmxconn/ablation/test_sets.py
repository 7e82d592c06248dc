"""Refuses a test set that would have no score, before hours of training find that out."""

from contextlib import suppress

from mmxconn.config.plan import Network
from mmxconn.datasets.base import FrameDataset
from mmxconn.errors import InputError
from mmxconn.evaluation.metrics import DetectionRate, MissRate
from mmxconn.evaluation.metrics.building import build_metric
from mmxconn.quiet import only_errors_logged
from mmxconn.training.evaluating import scored_sources


def check_test_sets(network: Network, origin: str) -> None:
    if not (sources := scored_sources(network, "test")):
        raise InputError(f"{origin}: no source has both a test split and `metrics`")
    for source in sources:
        dataset = source.frames(**network.dataset(source, "test", []))
        for task, metrics in source.metrics_by_task.items():
            for settings in metrics:
                metric = build_metric(settings, source.name, dataset.task_metainfo(task))
                if isinstance(metric, MissRate | DetectionRate):
                    _check_metric(metric, dataset)


def _check_metric(metric: MissRate | DetectionRate, dataset: FrameDataset) -> None:
    if isinstance(metric, MissRate):
        metric.outfile_prefix = None  # it may hold a real test's detections
    try:
        with only_errors_logged():  # a rehearsal's score would read as a result
            _rehearse(metric, dataset)
    except InputError as error:
        part = "fold {} of {}".format(*dataset.fold) if dataset.fold else "the test set"
        raise InputError(f"{dataset.root}: cannot score {part}: {error}") from error


def _rehearse(metric: MissRate | DetectionRate, dataset: FrameDataset) -> None:
    """Scores stand-in predictions, on twice as many images each time, until there is a score."""
    for count in range(1, len(dataset) + 1):
        sample = dataset[count - 1]["data_samples"].to_dict()
        sample["pred_instances"] = dict(bboxes=[], scores=[], labels=[])
        sample["pred_sem_seg"] = sample.get("gt_sem_seg")
        metric.process(None, [sample])
        if count.bit_count() == 1:
            with suppress(InputError):  # later images may hold what these lack
                metric.compute_metrics(metric.results)
                return
    metric.compute_metrics(metric.results)

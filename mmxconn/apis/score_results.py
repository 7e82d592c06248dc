"""Score detectors' result files, without a model and without torch."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mmxconn.atomic import atomic_write
from mmxconn.datasets.formats.boxes.box_tables import Detections
from mmxconn.errors import InputError
from mmxconn.evaluation.bootstrap import bootstrap, check_resamples
from mmxconn.evaluation.loading import (
    fit_to_protocol,
    load_detections,
    load_ground_truth,
    require_boxes,
    usual_protocol,
)
from mmxconn.evaluation.protocols import SubsetSpec, get_protocol
from mmxconn.evaluation.records import result_record
from mmxconn.evaluation.score_table import format_table
from mmxconn.evaluation.scoring import SubsetResult, choose_subsets, score

# Early detectors (HOG among them) report a window of 128 px around a person of 100.
PERSON_SHARE_OF_WINDOW = 100 / 128


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """For each detector by name, a result and a record for each subset."""

    results: dict[str, list[SubsetResult]]
    records: dict[str, list[dict[str, Any]]]

    @property
    def miss_rates(self) -> dict[str, dict[str, float]]:
        return {
            detector: {record["subset"]: record["miss_rate"] for record in records}
            for detector, records in self.records.items()
        }


def score_results(
    ground_truth: str | Path,
    detections: Sequence[str | Path],
    *,
    protocol: str | None = None,
    subsets: Sequence[SubsetSpec] | None = None,
    classes: Sequence[str] | None = None,
    fppi_range: Sequence[float] | None = None,
    padded: Collection[str] = (),
    resamples: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Score each of `detections` against one ground truth.

    Args:
        protocol: By default the one that the ground truth is usually scored with.
        padded: Names of detectors whose boxes are 128/100 of a person's height.
        resamples: Add bootstrap intervals, and paired ones for each detector less the first.
    """
    paths = _name_detectors([Path(path) for path in detections])
    for name in padded:
        if name not in paths:
            raise InputError(f"no detections are named {name!r}; the names are {list(paths)}")
    if resamples is not None:
        check_resamples(resamples)
    truth = load_ground_truth(Path(ground_truth))
    rules = get_protocol(protocol or usual_protocol(truth).name, fppi_range)
    require_boxes(truth, classes or ())
    fitted = fit_to_protocol(truth, rules, classes)
    chosen = choose_subsets(fitted, rules, rules.resolve_subsets(subsets) if subsets else None)

    results = {}
    for name, path in paths.items():
        found = load_detections(path, fitted)
        results[name] = score(fitted, _unpad(found) if name in padded else found, rules, chosen)
    if resamples is None:
        records = {name: list(map(result_record, own)) for name, own in results.items()}
    else:
        records = _records_with_intervals(results, resamples, seed)
    return Comparison(results=results, records=records)


def report_results(
    ground_truth: Path,
    detections: Sequence[Path],
    *,
    as_json: bool = False,
    plot: Path | None = None,
    record: Path | None = None,
    **options: Any,
) -> str:
    """Run `score_results`, save the figure and the record if asked, and return what to print."""
    for path in (ground_truth, *detections):
        if record is not None and record.resolve() == path.resolve():
            raise InputError(f"{record}: this is an input; name another file for the record")
    if plot is not None:
        # Imported only now, as matplotlib takes longer to load than a detector takes to score.
        from mmxconn.visualization.miss_rate_plot import figure_format, save_miss_rate_plot

        figure_format(plot)
    comparison = score_results(ground_truth, detections, **options)
    if plot is not None:
        with _writing(plot):
            save_miss_rate_plot(comparison.results, plot)
    if record is not None:
        with _writing(record), atomic_write(record) as file:
            file.write(json.dumps(comparison.records, indent=2).encode())
    return json.dumps(comparison.miss_rates) if as_json else format_table(comparison.records)


def _name_detectors(paths: Sequence[Path]) -> dict[str, Path]:
    """A folder's name or a file's stem; where two would share it, the path as given."""
    if not paths or len(set(paths)) < len(paths):
        raise InputError(f"expected one or more different detections, got {list(map(str, paths))}")
    names = [Path(os.path.abspath(path)).name if path.is_dir() else path.stem for path in paths]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else str(path): path
        for name, path in zip(names, paths, strict=True)
    }


def _unpad(detections: Detections) -> Detections:
    boxes = detections.boxes.copy()
    growth = (PERSON_SHARE_OF_WINDOW - 1) * boxes[:, 3]
    boxes[:, 1] -= growth / 2
    boxes[:, 3] += growth
    return replace(detections, boxes=boxes)


def _records_with_intervals(
    results: dict[str, list[SubsetResult]], resamples: int, seed: int
) -> dict[str, list[dict[str, Any]]]:
    baseline = next(iter(results))
    resampled = {
        name: [bootstrap(result, resamples=resamples, seed=seed) for result in own]
        for name, own in results.items()
    }
    records = {
        name: list(map(result_record, own, resampled[name])) for name, own in results.items()
    }
    for name in list(results)[1:]:
        for record, own, other in zip(
            records[name], resampled[name], resampled[baseline], strict=True
        ):
            record["difference"] = {"from": baseline, **asdict(own.difference(other))}
    return records


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: can't be written: {error.strerror or error}") from error

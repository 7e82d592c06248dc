"""Trains and tests a config's variants, and reports how each compares with single-task networks."""

import gc
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mmxconn.ablation.cost import measure_costs
from mmxconn.ablation.equal_updates import updates_by_task
from mmxconn.ablation.findings import Finding, compare
from mmxconn.ablation.page import Curves, write_study_page
from mmxconn.ablation.planning import Study
from mmxconn.ablation.resampling_hook import MISS_RATE, ResamplingHook
from mmxconn.ablation.tables import Report, as_csv, as_markdown
from mmxconn.ablation.variant_files import BASELINE, COMPLETED_ROWS
from mmxconn.atomic import atomic_write
from mmxconn.config.decisive import flattened
from mmxconn.config.plan import Launch, Plan
from mmxconn.console.layout import listed
from mmxconn.console.log import tell
from mmxconn.console.progress import stage
from mmxconn.engine.checkpoints import read_meta
from mmxconn.engine.work_dir import FINAL, first_readable, periodic_checkpoints
from mmxconn.errors import InputError
from mmxconn.names import printable, unused_stem
from mmxconn.training.fingerprint import scoring_fingerprint
from mmxconn.training.resuming import plan_run
from mmxconn.training.run import train_run
from mmxconn.training.testing import run_test, testing_runner
from mmxconn.visualization.miss_rate_plot import save_mean_curves


def run_study(study: Study, launch: Launch) -> Path:
    """Return the Markdown report."""
    work_dir = launch.work_dir
    records: dict[str, list[dict]] = {}
    runs = [(label, *each) for label, own in study.repeats.items() for each in own.items()]
    variants = ", ".join(dict.fromkeys(variant for _, variant, _ in runs))
    tell(listed({"Variants": variants, "Each with": ", ".join(study.repeats)}))
    for number, (label, variant, run) in enumerate(runs, start=1):
        place = f"{number} of {len(runs)}"
        tell()
        tell(printable(f"Run {place}: {variant}, {label}, in {run.work_dir}"), "bold")
        with stage(f"run {place}"):
            checkpoint = _trained(run, work_dir.absolute().parent, is_announced=number > 1)
            records.setdefault(variant, []).append(_tested(run, checkpoint))
        gc.collect()  # a runner is a reference cycle, which holds the model

    tell("\nMeasuring each variant's cost")
    report = _report(Path(launch.origin).stem, study, records)
    stem = "cross_validation" if study.is_cross_validation else "ablation"
    # The mark at the start makes Excel read names as UTF-8.
    _write(work_dir / f"{stem}.csv", as_csv(report), "utf-8-sig")
    _write(work_dir / f"{stem}.md", as_markdown(report))
    curves = _curves(records, report.findings)
    write_study_page(work_dir / f"{stem}.html", report, curves)
    _draw_curves(curves, report.findings, work_dir / stem)
    return work_dir / f"{stem}.md"


def _trained(plan: Plan, reuse_from: Path, *, is_announced: bool) -> Path:
    checkpoint = plan.work_dir / FINAL
    if first_readable([checkpoint] * checkpoint.exists()):
        if read_meta(checkpoint).get("settings") == flattened(plan.network.settings):
            return checkpoint
        plan = replace(plan, resume=False)  # something else trained here; it is set aside
    train_run(replace(plan_run(plan), reuse_from=[reuse_from], is_announced=is_announced))
    # They are three times the model's size, and a finished run of a study never goes on.
    for path in periodic_checkpoints(checkpoint.parent):
        path.unlink()
    return checkpoint


def _tested(run: Plan, checkpoint: Path) -> dict:
    path = checkpoint.with_name(f"resampled-{scoring_fingerprint(run.network, checkpoint)}.json")
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    try:
        run_test(testing_runner(run, checkpoint), [hook := ResamplingHook()])
    except InputError as error:
        raise InputError(f"{run.work_dir}: cannot score this run: {error}") from error
    record = dict(scores=hook.scores, curves=hook.curves)
    _write(path, json.dumps(record))
    return record


def _report(name: str, study: Study, records: Mapping[str, Sequence[dict]]) -> Report:
    runs = next(iter(study.repeats.values()))
    updates = {variant: updates_by_task(run.network) for variant, run in runs.items()}
    costs = measure_costs(
        {variant: run.work_dir / FINAL for variant, run in runs.items()},
        runs[BASELINE].network.sources_of("test")[0].frames("test").load_frame(0)["img"],
        runs[BASELINE].network.model.get("precision", "auto"),
    )
    compared = partial(compare, updates=updates, same_images=not study.is_cross_validation)
    pair = {variant: records[variant] for variant in COMPLETED_ROWS if variant in records}
    return Report(
        name=name,
        study=study,
        findings=compared(records),
        on_completed=compared(pair, baseline=COMPLETED_ROWS[0]) if len(pair) > 1 else [],
        costs=costs,
        updates=updates,
    )


def _curves(records: Mapping[str, Sequence[dict]], findings: Sequence[Finding]) -> Curves:
    """Of the variants that are judged on each source, the best first."""
    curves = {}
    for source, first in records[BASELINE][0]["curves"].items():
        shown = [each for each in findings if (each.source, each.score) == (source, MISS_RATE)]
        by_variant = {
            each.variant: np.array(
                [run["curves"][source]["miss_rates"] for run in records[each.variant]]
            )
            for each in sorted(shown, key=lambda each: each.mean)
        }
        curves[source] = (np.array(first["fppi"]), by_variant)
    return curves


def _draw_curves(curves: Curves, findings: Sequence[Finding], prefix: Path) -> None:
    means = {(each.source, each.variant): each.mean for each in findings if each.score == MISS_RATE}
    used_stems: set[str] = set()
    for source, (fppi, by_variant) in curves.items():
        named = {f"{means[source, name]:.1f}% {name}": runs for name, runs in by_variant.items()}
        path = Path(f"{prefix}_{unused_stem(source, used_stems)}.png")
        title = f"{source}: mean and range of the runs"
        save_mean_curves(named, fppi, title=title, path=path)


def _write(path: Path, text: str, encoding: str = "utf-8") -> None:
    with atomic_write(path) as file:
        file.write(text.encode(encoding))

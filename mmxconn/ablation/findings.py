"""Sets each variant's runs against the baseline's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from mmxconn.ablation.resampling_hook import MISS_RATE
from mmxconn.ablation.variant_files import BASELINE
from mmxconn.evaluation.bootstrap import Interval
from mmxconn.evaluation.comparison import Measured, paired_difference, verdict


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One variant's result on one score. The baseline has no difference and no verdict."""

    variant: str
    task: str
    source: str
    score: str
    values: list[float]  # one for each seed or fold
    difference: Interval | None
    verdict: str

    @property
    def mean(self) -> float:
        return fmean(self.values)

    @property
    def deviation(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None


def compare(
    records: Mapping[str, Sequence[dict]],
    updates: Mapping[str, Mapping[str, int]],
    *,
    same_images: bool,
    baseline: str = BASELINE,
) -> list[Finding]:
    """`records` has each variant's runs. It is judged on the tasks that it had `updates` on."""
    scores = {variant: _by_score(runs) for variant, runs in records.items()}
    findings = []
    for variant, by_score in scores.items():
        for (task, source, score), runs in by_score.items():
            if task not in updates[variant]:
                continue
            difference, word = None, ""
            if variant != baseline:
                others = scores[baseline][task, source, score]
                difference = paired_difference(runs, others, same_images=same_images)
                word = verdict(difference, runs=len(runs), lower_is_better=score == MISS_RATE)
                if updates[variant][task] < updates[baseline][task]:
                    word += " (with fewer updates)"
            findings.append(
                Finding(
                    variant=variant,
                    task=task,
                    source=source,
                    score=score,
                    values=[run.value for run in runs],
                    difference=difference,
                    verdict=word,
                )
            )
    return findings


def _by_score(runs: Sequence[dict]) -> dict[tuple[str, str, str], list[Measured]]:
    """Where two metrics of a source give a score of one name, the first counts."""
    by_score: dict[tuple[str, str, str], list[Measured]] = {}
    for index, run in enumerate(runs):
        for score in run["scores"]:
            measured = by_score.setdefault((score["task"], score["source"], score["name"]), [])
            if len(measured) == index:
                measured.append(Measured(score["value"], score["resampled"], score["images"]))
    return by_score

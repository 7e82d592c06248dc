"""Turns a config and its variants into runs, and checks them all before the first trains."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config
from mmengine.logging import print_log

from mmxconn.ablation.equal_updates import updates_by_task, with_updates_of
from mmxconn.ablation.fairness import check_config, check_variant
from mmxconn.ablation.test_sets import check_test_sets
from mmxconn.ablation.variant_files import BASELINE
from mmxconn.apis.config_files import overlaid, with_variant
from mmxconn.apis.train import check_procedure
from mmxconn.config.fitting import fitted_to_data
from mmxconn.config.sources import read_sources
from mmxconn.errors import InputError
from mmxconn.names import file_stem
from mmxconn.registry import MODELS, build_in_own_scope
from mmxconn.training.checks import naming_mistakes
from mmxconn.training.fingerprint import fingerprint

MAX_REPEATS = 100


@dataclass(frozen=True)
class Plan:
    repeats: dict[str, dict[str, Config]]  # by seed or fold, then by variant
    left_out: dict[str, str]  # the variants that don't fit the config, each with the reason
    is_cross_validation: bool


def plan_study(
    cfg: Config,
    variants: Mapping[str, dict],
    *,
    optional: Collection[str],
    seeds: int,
    folds: int | None,
) -> Plan:
    """With `folds`, there is one repeat for each of those in place of `seeds`."""
    _check_study(cfg, seeds, folds)
    first_seed = (cfg.get("randomness") or {}).get("seed") or 0
    runs, left_out = _variant_runs(cfg, variants, optional, (0, folds) if folds else None)
    repeats: dict[str, dict[str, Config]] = {}
    known_data: dict[str, str] = {}
    for index in range(folds or seeds):
        if folds and index:  # what is fitted to the data differs from fold to fold
            runs, _ = _variant_runs(
                cfg, {name: variants[name] for name in runs}, (), (index, folds)
            )
        label = f"fold_{index}_of_{folds}" if folds else f"seed_{first_seed + index}"
        seeded = dict(randomness=dict(seed=first_seed + index), resume=True)
        repeats[label] = {name: overlaid(run, seeded) for name, run in runs.items()}
        for name, run in repeats[label].items():
            folder = f"{file_stem(name)}-{fingerprint(run, known_data)}"
            run.work_dir = str(Path(cfg.work_dir, label, folder))
    return Plan(repeats, left_out, is_cross_validation=bool(folds))


def _variant_runs(
    cfg: Config,
    variants: Mapping[str, dict],
    optional: Collection[str],
    fold: tuple[int, int] | None,
) -> tuple[dict[str, Config], dict[str, str]]:
    """The checked configs, and the reason for each `optional` variant that was left out."""
    runs: dict[str, Config] = {}
    left_out = {}
    for name, variant in variants.items():
        run = with_variant(cfg, variant)
        try:
            run = _prepared(_on_fold(run, fold) if fold else run, runs.get(BASELINE))
            if name in optional:
                _check_sharing_trains(run)
            runs[name] = run
        except InputError as error:
            if name == BASELINE:
                raise
            if name not in optional:
                raise InputError(f"the variant {name}: {error}") from error
            left_out[name] = str(error)
            print_log(f"Leaving out {name}: {error}", "current", logging.WARNING)
    return runs, left_out


def _check_study(cfg: Config, seeds: int, folds: int | None) -> None:
    if not 1 <= seeds <= MAX_REPEATS or (folds is not None and not 2 <= folds <= MAX_REPEATS):
        raise InputError(
            f"a study takes 1 to {MAX_REPEATS} seeds or 2 to {MAX_REPEATS} folds, "
            f"got {seeds if folds is None else folds}"
        )
    if cfg.get("launcher", "none") != "none":
        raise InputError("a study runs in one process; start it without torchrun or --launcher")
    check_config(cfg, cross_validated=bool(folds))


def _on_fold(cfg: Config, fold: tuple[int, int]) -> Config:
    """A part of each training set stands in for its test set. No test set is scored."""
    sources = {
        source.name: dict(dataset=dict(fold=fold), splits=sorted({*source.splits, "test"}))
        if "train" in source.splits
        else None
        for source in read_sources(cfg)
    }
    return overlaid(cfg, dict(sources=sources))


def _prepared(cfg: Config, baseline: Config | None) -> Config:
    with naming_mistakes(cfg, "sources"):
        cfg = fitted_to_data(cfg)
    check_procedure(cfg)
    if baseline is None:
        check_test_sets(cfg)
        return cfg
    check_variant(cfg, baseline)
    return with_updates_of(cfg, updates_by_task(baseline))


def _check_sharing_trains(cfg: Config) -> None:
    """Frozen layers are alike in both streams already, so the row would repeat the baseline's."""
    backbone = build_in_own_scope(MODELS, cfg.model.backbone)
    stream = backbone.streams[backbone.shared_from]
    shared = [
        stream.get_submodule(name) for name in stream.layers_of(slice(backbone.shared_blocks))
    ]
    if shared and not any(w.requires_grad for layer in shared for w in layer.parameters()):
        raise InputError("it would share only frozen layers")

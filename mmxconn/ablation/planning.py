"""Turns a config and its variants into runs, and checks them all before the first trains."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from mmengine.config import Config
from mmengine.logging import print_log

from mmxconn.ablation.equal_updates import updates_by_task, with_updates_of
from mmxconn.ablation.fairness import NEEDS_BOTH_TASKS, check_config, check_variant
from mmxconn.ablation.test_sets import check_test_sets
from mmxconn.ablation.variant_files import BASELINE
from mmxconn.compat.config_trees import merged
from mmxconn.config.expanding import with_variant
from mmxconn.config.plan import Launch, Plan
from mmxconn.config.resolving import plan_training, read_launch
from mmxconn.config.sources import Source, read_sources
from mmxconn.errors import InputError
from mmxconn.names import file_stem
from mmxconn.registry import MODELS, build_in_own_scope
from mmxconn.training.fingerprint import fingerprint
from mmxconn.training.record import Record
from mmxconn.training.run import check_run
from mmxconn.training.steps.step import Run

MAX_REPEATS = 100


@dataclass(frozen=True)
class Study:
    repeats: dict[str, dict[str, Plan]]  # by seed or fold, then by variant
    left_out: dict[str, str]  # the variants that don't fit the config, each with the reason
    is_cross_validation: bool


def plan_study(
    launch: Launch,
    variants: Mapping[str, dict],
    *,
    optional: Collection[str],
    seeds: int,
    folds: int | None,
) -> Study:
    """With `folds`, there is one repeat for each of those in place of `seeds`."""
    _check_study(launch, seeds, folds)
    first_seed = (launch.config.get("randomness") or {}).get("seed") or 0
    repeats: dict[str, dict[str, Plan]] = {}
    plans, left_out = _variant_plans(launch, variants, optional, (0, folds) if folds else None)
    for index in range(folds or seeds):
        if folds and index:  # what is measured on the data differs from fold to fold
            suitable = {name: variants[name] for name in plans}
            plans, _ = _variant_plans(launch, suitable, (), (index, folds))
        label = f"fold_{index}_of_{folds}" if folds else f"seed_{first_seed + index}"
        repeats[label] = {}
        for name, plan in plans.items():
            plan = _replanned(plan, dict(randomness=dict(seed=first_seed + index)))
            folder = launch.work_dir / label / f"{file_stem(name)}-{fingerprint(plan.network)}"
            config = {**plan.config, "work_dir": str(folder)}
            repeats[label][name] = replace(plan, config=config, work_dir=folder, resume=True)
    return Study(repeats, left_out, is_cross_validation=bool(folds))


def _replanned(plan: Plan, changes: dict) -> Plan:
    return plan_training(replace(plan, config=merged(plan.config, changes)), plan.measured)


def _variant_plans(
    launch: Launch,
    variants: Mapping[str, dict],
    optional: Collection[str],
    fold: tuple[int, int] | None,
) -> tuple[dict[str, Plan], dict[str, str]]:
    """The checked plans, and the reason for each `optional` variant that was left out."""
    plans: dict[str, Plan] = {}
    left_out = {}
    # The config's own length sets the updates, so that its row is the run that `train` makes.
    as_it_is = plan_training(_on_fold(launch, fold) if fold else launch)
    for name, variant in variants.items():
        if as_it_is.completion and "completion" not in variant:  # so a row changes one thing
            variant = {**variant, "completion": dict(enabled=False)}
        try:
            cfg = with_variant(
                Config(launch.config, filename=launch.origin, cfg_text="\n"), variant
            )
            own = read_launch(cfg)
            plan = plan_training(_on_fold(own, fold) if fold else own)
            plan = _checked(plan, plans.get(BASELINE), updates_by_task(as_it_is.network))
            if name in optional:
                _check_sharing_trains(plan)
            plans[name] = plan
        except InputError as error:
            if name == BASELINE:
                raise
            if name not in optional:
                raise InputError(f"the variant {name}: {error}") from error
            left_out[name] = str(error)
            print_log(f"Leaving out {name}: {error}", "current", logging.WARNING)
    return plans, left_out


def _check_study(launch: Launch, seeds: int, folds: int | None) -> None:
    if not 1 <= seeds <= MAX_REPEATS or (folds is not None and not 2 <= folds <= MAX_REPEATS):
        raise InputError(
            f"a study takes 1 to {MAX_REPEATS} seeds or 2 to {MAX_REPEATS} folds, "
            f"got {seeds if folds is None else folds}"
        )
    if launch.launcher != "none":
        raise InputError("a study runs in one process; start it without torchrun or --launcher")
    if not launch.has_sources:
        raise InputError(f"{launch.origin}: {NEEDS_BOTH_TASKS}")
    check_config(plan_training(launch), cross_validated=bool(folds))


def _on_fold(launch: Launch, fold: tuple[int, int]) -> Launch:
    """A part of each training set stands in for its test set. No test set is scored.

    A test-only source stays if its fold is that of a trained one: more truth for the same images.
    """
    sources = read_sources(launch.config, launch.origin)
    trained = [_fold_images(source, fold) for source in sources if "train" in source.splits]
    changes = {
        source.name: dict(dataset=dict(fold=fold), splits=sorted({*source.splits, "test"}))
        if "train" in source.splits or _fold_images(source, fold) in filter(None, trained)
        else None
        for source in sources
    }
    return replace(launch, config=merged(launch.config, dict(sources=changes)))


def _fold_images(source: Source, fold: tuple[int, int]) -> set[int]:
    with suppress(InputError):  # it may have no training set to cut
        return set(source.frames("test", fold=fold).image_digests().tolist())
    return set()


def _checked(plan: Plan, baseline: Plan | None, updates: dict[str, int]) -> Plan:
    check_run(Run(plan=plan, record=Record(work_dir=plan.work_dir), resumed=None))
    if baseline is None:
        check_test_sets(plan.network, plan.origin)
        if updates_by_task(plan.network) == updates:
            return plan
    else:
        check_variant(plan, baseline)
    config = with_updates_of(plan, updates)
    return plan_training(replace(plan, config=config), plan.measured)


def _check_sharing_trains(plan: Plan) -> None:
    """Frozen layers are alike in both streams already, so the row would repeat the baseline's."""
    backbone = build_in_own_scope(MODELS, plan.network.model["backbone"])
    stream = backbone.streams[backbone.shared_from]
    shared = [
        stream.get_submodule(name) for name in stream.layers_of(slice(backbone.shared_blocks))
    ]
    if shared and not any(w.requires_grad for layer in shared for w in layer.parameters()):
        raise InputError("it would share only frozen layers")

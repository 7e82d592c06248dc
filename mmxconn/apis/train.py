"""The paper's procedure: detector alone, segmenter alone, then both joined."""

import copy
import gc
import glob
import logging
import secrets
from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.logging import print_log

from mmxconn.apis.config_files import expanded
from mmxconn.config.derive import model_tasks, single_task_config
from mmxconn.config.fitting import fitted_to_data
from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.engine.distributed import join_process_group, on_main_process
from mmxconn.engine.work_dir import (
    FINAL,
    exclusive,
    first_readable,
    resumable_checkpoints,
    set_aside_earlier_run,
)
from mmxconn.errors import InputError
from mmxconn.training.checks import check_run, check_start, naming_mistakes
from mmxconn.training.fingerprint import fingerprint
from mmxconn.training.runners import training_runner, without_pretrained

_STEP_KEYS = {"checkpoint", "custom_hooks", "load_from", "param_scheduler", "source_defaults"}


def train(cfg: Config, *, reuse_from: Sequence[Path] = ()) -> Path:
    """Train as `cfg` says, and return the work dir. A stock config is a single step.

    Finished single-task steps are taken from the work dirs beside this one, and from those in the
    folders `reuse_from`.
    """
    join_process_group(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg", {}))
    cfg = expanded(cfg) if "sources" in cfg else cfg
    work_dir, is_joint = Path(cfg.work_dir), "sources" in cfg
    resumes = cfg.get("resume") and on_main_process(lambda: resumable_checkpoints(work_dir))
    start = cfg.get("resume_from") or (not resumes and cfg.get("load_from"))
    if start and "://" not in start:
        on_main_process(lambda: check_start(start, resumed=bool(cfg.get("resume_from"))))
    if is_joint:
        _check_step_entries(cfg)
        resumed = cfg.get("resume_from") or (resumes and resumes[0])
        with naming_mistakes(cfg, "sources"):
            cfg = fitted_to_data(cfg, resumed or None)
    cfg = copy.deepcopy(cfg)
    steps = {} if resumes or start else single_task_steps(cfg)
    if is_joint:
        on_main_process(lambda: check_run(cfg, steps))
    with exclusive(work_dir):
        # Resuming a named checkpoint leaves the run that came after it, which is kept too.
        if not cfg.get("resume") or cfg.get("resume_from"):
            _start_afresh(cfg, steps)
        if is_joint:
            _settle_seed(cfg, steps)
        if not resumes or cfg.get("resume_from"):
            on_main_process(lambda: _save_config(cfg))
        cfg.single_task_checkpoints = {
            task: str(step if isinstance(step, Path) else _trained(step, task, reuse_from))
            for task, step in steps.items()
        }
        if resumes or set(steps) >= set(model_tasks(cfg)):
            without_pretrained(cfg.model.backbone)
        training_runner(cfg).train()
    return work_dir


def check_procedure(cfg: Config) -> None:
    """Raise now what `train` would raise before its first step. `cfg` is fitted to its data."""
    _check_step_entries(cfg)
    check_run(cfg, single_task_steps(cfg))


def _settle_seed(cfg: Config, steps: dict[str, Config | Path]) -> None:
    """One seed for all ranks and restarts. Each step derives every rank's own from it."""

    def drawn_seed() -> int:
        path = Path(cfg.work_dir, "seed.txt")
        if cfg.get("resume_from"):
            path.write_text(str(int(open_checkpoint(cfg.resume_from)["meta"]["seed"])))
        elif not (cfg.get("resume") and path.exists()):
            path.write_text(str(secrets.randbits(31)))
        return int(path.read_text())

    seed = None
    for each in [cfg, *(step for step in steps.values() if isinstance(step, Config))]:
        randomness = each.setdefault("randomness", {})
        randomness.pop("diff_rank_seed", None)
        if randomness.get("seed") is None:
            seed = on_main_process(drawn_seed) if seed is None else seed
            each.randomness["seed"] = seed


def _start_afresh(cfg: Config, steps: dict[str, Config | Path]) -> None:
    keep = Path(cfg.resume_from) if cfg.get("resume_from") else None
    moved = on_main_process(
        lambda: set_aside_earlier_run(Path(cfg.work_dir), _config_name(cfg), keep)
    )
    # The new run may start from one of those checkpoints.
    if cfg.get("load_from"):
        cfg.load_from = str(moved.get(Path(cfg.load_from).resolve(), cfg.load_from))
    for task, step in steps.items():
        if isinstance(step, Path):
            steps[task] = moved.get(step.resolve(), step)


def _check_step_entries(cfg: Config) -> None:
    for task, entry in (cfg.get("single_task") or {}).items():
        if task not in ("det", "seg") or not isinstance(entry, dict | None):
            raise InputError(
                f"{cfg.filename}: single_task has {task}={entry!r}; expected det and seg, each "
                "like dict(checkpoint='my.pth') or dict(train_cfg=dict(max_iters=1000))"
            )
        if unknown := set(entry or ()) - set(cfg) - _STEP_KEYS:
            raise InputError(
                f"{cfg.filename}: single_task.{task} has {sorted(unknown)}; it takes `checkpoint`, "
                "and the config's top-level keys such as `train_cfg`"
            )


def single_task_steps(cfg: Config) -> dict[str, Config | Path]:
    """For each task that has one: the step's config, or the checkpoint that takes its place."""
    return {
        task: Path(entry.checkpoint) if entry.get("checkpoint") else single_task_config(cfg, task)
        for task, entry in (cfg.get("single_task") or {}).items()
        if entry is not None and task in model_tasks(cfg)
    }


def _config_name(cfg: Config) -> str:
    return Path(cfg.filename or "config.py").name


def _save_config(cfg: Config) -> None:
    path = Path(cfg.work_dir, _config_name(cfg))
    if not (cfg.filename and path.exists() and path.samefile(cfg.filename)):
        saved = copy.deepcopy(cfg)
        saved.update(dict(resume=False, resume_from=None))
        saved.dump(str(path))


def _trained(cfg: Config, task: str, reuse_from: Sequence[Path]) -> Path:
    """The step's final weights: those of an identical step if there is one, or else new ones."""
    work_dir = Path(cfg.work_dir)
    step = Path("single_task", f"{task}-{on_main_process(lambda: fingerprint(cfg))}")
    if finished := on_main_process(lambda: _finished(work_dir, step, reuse_from)):
        print_log(f"Reusing the {task} step: {finished}", "current")
        return finished
    others = [
        path.name for path in work_dir.glob(f"single_task/{task}-*") if path.name != step.name
    ]
    if others and not (work_dir / step).exists():
        message = (
            f"Not using {', '.join(others)}: the settings, the data, the precision or the number "
            "of processes differ."
        )
        print_log(message, "current", logging.WARNING)
    print_log(f"Training the {task} step in {work_dir / step}", "current")
    cfg.work_dir = str(work_dir / step)
    if not cfg.get("resume"):
        on_main_process(lambda: set_aside_earlier_run(work_dir / step))
    training_runner(cfg).train()
    gc.collect()  # a runner is a reference cycle, which holds the model and the optimiser
    return work_dir / step / FINAL


def _finished(work_dir: Path, step: Path, reuse_from: Sequence[Path]) -> Path | None:
    """Neighbouring work dirs are only read, so runs side by side can't disturb each other."""
    own = work_dir / step / FINAL
    found = [own] * own.exists()
    for folder in (work_dir.absolute().parent, *reuse_from):
        pattern = Path(glob.escape(str(folder)), "*", step, FINAL)
        found += sorted(map(Path, glob.glob(str(pattern))))
    return first_readable(found)

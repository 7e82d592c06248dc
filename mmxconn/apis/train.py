"""The paper's procedure: detector alone, segmenter alone, then both joined."""

import copy
import gc
import glob
import logging
from pathlib import Path

from mmengine.config import Config
from mmengine.logging import print_log

from mmxconn.apis.derive import for_inference, model_tasks, single_task_config, used_sources
from mmxconn.apis.fingerprint import fingerprint
from mmxconn.apis.fitting import fitted_to_data
from mmxconn.apis.runners import training_runner, without_pretrained
from mmxconn.datasets import IntervalSwitchSampler, MultiSourceDataset
from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.engine.distributed import join_process_group, on_main_process
from mmxconn.engine.work_dir import FINAL, exclusive, periodic_checkpoints, set_aside_earlier_run
from mmxconn.errors import InputError
from mmxconn.models.detectors.joining import load_single_task
from mmxconn.registry import MODELS, build_in_own_scope


def train(cfg: Config) -> Path:
    """Train as `cfg` says, and return the work dir. A stock config is a single step."""
    cfg = fitted_to_data(cfg) if "sources" in cfg else copy.deepcopy(cfg)
    work_dir = Path(cfg.work_dir)
    join_process_group(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg", {}))
    resumes = cfg.get("resume") and on_main_process(lambda: periodic_checkpoints(work_dir))
    has_own_start = resumes or cfg.get("load_from") or cfg.get("resume_from")
    steps = {} if has_own_start else _single_task_steps(cfg)
    if "sources" in cfg:
        on_main_process(lambda: _check_inputs(cfg, steps))
    with exclusive(work_dir):
        if not cfg.get("resume"):
            _start_afresh(cfg, steps)
        on_main_process(lambda: _save_config(cfg))
        cfg.single_task_checkpoints = {
            task: str(step if isinstance(step, Path) else _trained(step, task))
            for task, step in steps.items()
        }
        if resumes or set(steps) >= set(model_tasks(cfg)):
            without_pretrained(cfg.model.backbone)
        training_runner(cfg).train()
    return work_dir


def _start_afresh(cfg: Config, steps: dict[str, Config | Path]) -> None:
    moved = on_main_process(lambda: set_aside_earlier_run(Path(cfg.work_dir), _config_name(cfg)))
    # The new run may start from one of those checkpoints.
    if cfg.get("load_from"):
        cfg.load_from = str(moved.get(Path(cfg.load_from).resolve(), cfg.load_from))
    for task, step in steps.items():
        if isinstance(step, Path):
            steps[task] = moved.get(step.resolve(), step)


def _single_task_steps(cfg: Config) -> dict[str, Config | Path]:
    """For each task that has one: the step's config, or the checkpoint that takes its place."""
    entries = cfg.get("single_task") or {}
    if unknown := set(entries) - {"det", "seg"}:
        raise InputError(f"{cfg.filename}: single_task takes det and seg, got {sorted(unknown)}")
    return {
        task: Path(entry.checkpoint) if entry.get("checkpoint") else single_task_config(cfg, task)
        for task, entry in entries.items()
        if entry is not None and task in model_tasks(cfg)
    }


def _check_inputs(cfg: Config, steps: dict[str, Config | Path]) -> None:
    """Fail now over what a later step would fail over in a few hours."""
    datasets = {source.name: source.build("train") for source in used_sources(cfg, "train")}
    if not steps:
        return
    IntervalSwitchSampler(
        dataset=MultiSourceDataset(datasets=datasets),
        batch_sizes={source.name: source.batch_size for source in used_sources(cfg, "train")},
        interval=cfg.train_cfg.get("interval"),
    )
    model = build_in_own_scope(MODELS, for_inference(cfg).model)
    for task, step in steps.items():
        if isinstance(step, Path):
            load_single_task(model, task, step)


def _config_name(cfg: Config) -> str:
    return Path(cfg.filename or "config.py").name


def _save_config(cfg: Config) -> None:
    path = Path(cfg.work_dir, _config_name(cfg))
    if not (cfg.filename and path.exists() and path.samefile(cfg.filename)):
        saved = copy.deepcopy(cfg)
        saved.update(dict(resume=False, resume_from=None))
        saved.dump(str(path))


def _trained(cfg: Config, task: str) -> Path:
    """The step's final weights: those of an identical step if there is one, or else new ones."""
    work_dir = Path(cfg.work_dir)
    step = Path("single_task", f"{task}-{on_main_process(lambda: fingerprint(cfg))}")
    if finished := on_main_process(lambda: _finished(work_dir, step)):
        print_log(f"Reusing the {task} step: {finished}", "current")
        return finished
    print_log(f"Training the {task} step in {work_dir / step}", "current")
    cfg.work_dir = str(work_dir / step)
    if not cfg.get("resume"):
        on_main_process(lambda: set_aside_earlier_run(work_dir / step))
    training_runner(cfg).train()
    gc.collect()  # a runner is a reference cycle, which holds the model and the optimiser
    return work_dir / step / FINAL


def _finished(work_dir: Path, step: Path) -> Path | None:
    """Neighbouring work dirs are only read, so runs side by side can't disturb each other."""
    neighbours = Path(glob.escape(str(work_dir.absolute().parent)), "*", step, FINAL)
    own = work_dir / step / FINAL
    for path in [own] * own.exists() + sorted(map(Path, glob.glob(str(neighbours)))):
        try:
            open_checkpoint(path)
        except InputError as error:
            print_log(f"Not reusing {error}", "current", logging.WARNING)
        else:
            return path
    return None

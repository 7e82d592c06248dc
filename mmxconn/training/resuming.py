"""Plans a run so that `--resume` goes on with what it had: its seed, scales, anchors and steps."""

import logging
from dataclasses import replace
from pathlib import Path

from mmengine.logging import print_log

from mmxconn.config.decisive import LENGTH, changed_settings, flattened, note_replaced_settings
from mmxconn.config.measuring import stored_measurements
from mmxconn.config.plan import TEACHER, Launch, Measured, Network
from mmxconn.config.resolving import plan_training
from mmxconn.console.log import tell
from mmxconn.engine.checkpoints import read_meta
from mmxconn.engine.work_dir import newest_good_checkpoint
from mmxconn.errors import InputError
from mmxconn.training.record import Record, changed_frames, frames_of
from mmxconn.training.steps.step import Run

# More changes than both of these make it other data, and not the same with a few files mended.
_FEW_FRAMES, _SMALL_SHARE = 10, 0.1
_WAYS_ON = "Start without --resume, or name a checkpoint after --resume to go on all the same."


def resumed_checkpoint(launch: Launch) -> Path | None:
    if not launch.resume:
        return None
    path = launch.resume_from or newest_good_checkpoint(launch.work_dir)
    if path and not read_meta(path)["is_resumable"]:
        raise InputError(
            f"{path}: holds weights only. Resume an iter_N.pth, or start from this with load_from."
        )
    if not path and (earlier := [each.name for each in launch.work_dir.glob("earlier_*")]):
        tell(f"To go on from {max(earlier)}, name its iter_N.pth after --resume.")
    return Path(path) if path else None


def plan_run(launch: Launch) -> Run:
    """Reads the data, and changes nothing in the work dir."""
    record, resumed = Record.read(launch.work_dir), resumed_checkpoint(launch)
    if resumed:
        meta = read_meta(resumed)
        # A run that began in format 1 did so before a base config had `completion`.
        if meta.get("unrecorded") and "completion.enabled" not in meta.get("settings", ()):
            launch = replace(launch, config={**launch.config, "completion": None})
        # Only the record has the patches' sides and the steps' lengths.
        sizes = Measured(
            patch_sides=record.measured.get("patch_sides", {}),
            lengths=record.measured.get("lengths", {}),
        )
        plan = plan_training(launch, stored_measurements(meta, resumed) | sizes)
        plan = plan.seeded(meta["seed"])
        _check_settings(launch, resumed, meta.get("settings"), flattened(plan.network.settings))
    elif launch.resume and record.seed is not None:
        plan = plan_training(launch, record.measured).seeded(record.seed)
        if begun := list(filter(record.begun, plan.networks)):
            plan = plan_training(launch, _measured_for(begun, record.measured)).seeded(record.seed)
        else:  # it was another run, or had not begun
            plan, record = plan_training(launch), Record(work_dir=launch.work_dir)
    else:
        plan, record = plan_training(launch), Record(work_dir=launch.work_dir)
    note_replaced_settings(launch.config, plan.config)
    frames = frames_of(plan)
    for source in frames.keys() & record.frames.keys():
        _check_frames(launch, source, record.frames[source], frames[source])
    record.frames, record.measured = frames, plan.measured
    return Run(plan=plan, record=record, resumed=resumed)


def _measured_for(begun: list[Network], measured: Measured) -> Measured:
    """The other steps' sources or classes may have changed since, so theirs is measured anew."""
    names, kept = {network.name for network in begun}, measured.copy()
    kept["scales"] = {k: v for network in begun for k, v in network.source_scales.items()}
    sides, lengths = measured.get("patch_sides", {}), measured.get("lengths", {})
    kept["patch_sides"] = {k: v for k, v in sides.items() if k in kept["scales"]}
    kept["lengths"] = {k: v for k, v in lengths.items() if k in names or TEACHER in names}
    if not names & {"det", TEACHER}:
        kept.pop("anchors", None)
    if not names & {"seg", TEACHER}:
        kept.pop("class_weights", None)
    return kept


def _check_settings(launch: Launch, path: Path, old: dict | None, new: dict[str, str]) -> None:
    changes = changed_settings(old or new, new)
    if set(changes) - {LENGTH} and not launch.resume_from:
        some = "; ".join(list(changes.values())[:8])
        raise InputError(f"{path} is from a run with other settings: {some}. {_WAYS_ON}")
    if changes:
        message = f"Going on with new settings: {'; '.join(changes.values())}"
        print_log(message, "current", logging.WARNING)


def _check_frames(launch: Launch, source: str, old: dict[str, str], new: dict[str, str]) -> None:
    count, words = changed_frames(old, new)
    message = f"The images of {source} differ from those that the run had: {words}."
    if count > max(_FEW_FRAMES, _SMALL_SHARE * len(old)) and not launch.resume_from:
        raise InputError(f"{launch.work_dir}: {message} That is more than a few. {_WAYS_ON}")
    if count:
        print_log(f"{message} Going on with them as they are now.", "current", logging.WARNING)

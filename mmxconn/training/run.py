"""Checks a run, claims its work dir, and carries out its steps."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmengine.dist import barrier
from mmengine.logging import print_log

from mmxconn.atomic import atomic_write
from mmxconn.config.plan import Launch, Plan
from mmxconn.config.text import as_text
from mmxconn.console.layout import listed
from mmxconn.console.log import tell
from mmxconn.console.progress import stage
from mmxconn.engine.distributed import join_process_group, on_main_process
from mmxconn.engine.work_dir import exclusive, set_aside_earlier_run
from mmxconn.names import printable
from mmxconn.training.checks import check_data, checked_model
from mmxconn.training.opening import describe_network, describe_source, parameter_count
from mmxconn.training.steps import steps_of
from mmxconn.training.steps.joined import JoinedStep
from mmxconn.training.steps.step import Run, Step

_NO_SAM = (
    "SAM is not installed, or can't be downloaded, so boxes give no outlines; the other labels are "
    "completed. To install it, run pip install '.[sam]' in mmxconn's folder. Without a network, "
    "set `completion.sam` to a folder with a copy of it."
)


def check_run(run: Run) -> int:
    """Fails now over what a later step would fail over in a few hours.

    Returns the last network's number of parameters.
    """
    check_data(run.plan.network, run.plan.origin)
    model = checked_model(run.plan.network, run.plan.origin)
    for step in steps_of(run):
        step.check(run, model)
    return parameter_count(model)


def train_run(run: Run) -> None:
    with up_to_last_step(run) as last:
        _carry_out(last, run)


@contextmanager
def up_to_last_step(run: Run) -> Iterator[JoinedStep]:
    """Yields the last step once all that it needs is done."""
    # Every rank lists and checks by itself, so that none waits in a collective for another's.
    parameters = check_run(run)
    sources = [describe_source(each) for each in run.plan.network.sources]
    with claimed_work_dir(run.plan) as run.moved:
        run.record.seed = on_main_process(lambda: _seed(run.plan))
        run.plan = run.plan.seeded(run.record.seed)
        on_main_process(run.record.write)
        on_main_process(lambda: save_config(run.plan, run.moved))
        if not run.is_announced:
            _announce(run, sources, parameters)
        if run.plan.completion and run.plan.completion.lacks_sam:
            print_log(_NO_SAM, "current", logging.WARNING)
        for step in steps_of(run)[:-1]:
            run.results[step.name] = _carry_out(step, run)
        yield JoinedStep.of(run)


def _seed(plan: Plan) -> int:
    return secrets.randbits(31) if plan.network.seed is None else plan.network.seed


@contextmanager
def claimed_work_dir(launch: Launch) -> Iterator[dict[Path, Path]]:
    """Keeps other runs out, and yields where an earlier run's checkpoints were moved to."""
    join_process_group(launch.launcher, (launch.config.get("env_cfg") or {}).get("dist_cfg", {}))
    barrier()  # all ranks have read the work dir
    with exclusive(launch.work_dir):
        # Resuming a named checkpoint leaves the run that came after it, which is kept too.
        if launch.resume and not launch.resume_from:
            yield {}
        else:
            keep = Path(launch.resume_from) if launch.resume_from else None
            name = saved_config_path(launch).name
            yield on_main_process(lambda: set_aside_earlier_run(launch.work_dir, name, keep))


def save_config(launch: Launch, moved: dict[Path, Path]) -> None:
    path, config = saved_config_path(launch), dict(launch.config)
    if path.exists() and Path(launch.origin).exists() and path.samefile(launch.origin):
        return  # it is the user's file

    def located(checkpoint: str | None) -> str | None:
        return checkpoint and str(moved.get(Path(checkpoint).resolve(), checkpoint))

    if config.get("load_from"):
        config["load_from"] = located(config["load_from"])
    if moved and config.get("single_task"):
        config["single_task"] = {
            task: entry and {**entry, "checkpoint": located(entry.get("checkpoint"))}
            for task, entry in config["single_task"].items()
        }
    with atomic_write(path) as file:
        file.write(as_text(config).encode())


def saved_config_path(launch: Launch) -> Path:
    return launch.work_dir / f"{Path(launch.origin).stem}.py"


def _announce(run: Run, sources: list[str], parameters: int) -> None:
    tell("\n".join([*sources, describe_network(run.plan.network, parameters), "Steps"]))
    steps = enumerate(steps_of(run), start=1)
    tell(listed({f"{number} {step.name}": step.describe(run) for number, step in steps}, "  "))
    tell()


def _carry_out(step: Step, run: Run) -> Path:
    names = [each.name for each in steps_of(run)]
    place = f"{names.index(step.name) + 1} of {len(names)}"
    tell(printable(f"Step {place}: {step.describe(run)}"), "bold")
    with stage(f"step {place}"):
        return step.carry_out(run)

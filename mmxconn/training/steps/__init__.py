"""The steps of a run. A new kind of step is a module here, and an entry in `steps_of`."""

from graphlib import TopologicalSorter

from mmxconn.config.plan import JOINED
from mmxconn.training.steps.joined import JoinedStep
from mmxconn.training.steps.labels import label_steps
from mmxconn.training.steps.one_task import single_task_steps
from mmxconn.training.steps.step import Run, Step


def steps_of(run: Run) -> list[Step]:
    """The joined step and what it needs, each step after those that it needs."""
    steps = {
        step.name: step
        for step in [*label_steps(run), *single_task_steps(run.plan), JoinedStep.of(run)]
    }
    needs: dict[str, tuple[str, ...]] = {}
    wanted = [JOINED]
    for name in wanted:
        needs[name] = steps[name].needs
        wanted += needs[name]
    as_listed = {name: needs[name] for name in steps if name in needs}
    return [steps[name] for name in TopologicalSorter(as_listed).static_order()]

"""Shows what a config comes to."""

from mmengine.config import Config

from mmxconn.config.resolving import plan_training, read_launch
from mmxconn.config.text import as_text
from mmxconn.datasets.contents import files_checked_once


@files_checked_once()
def resolved_config(cfg: Config) -> str:
    """The config file that training would save: everything inherited, overridden and measured."""
    launch = read_launch(cfg)
    if not launch.has_sources:
        return as_text(launch.config)
    plan = plan_training(launch)
    # `repr` keeps a line break in a class name from ending the comment.
    notes = [f"# {task} classes: {list(names)!r}\n" for task, names in plan.network.classes.items()]
    return "".join(notes) + as_text(plan.config)

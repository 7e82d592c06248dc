"""Shortcuts from a config to its plan."""

from mmxconn.config.resolving import plan_training, read_launch
from mmxconn.registry import MODELS
from mmxconn.training.fingerprint import fingerprint
from mmxconn.training.runners import training_runner


def plan_of(cfg):
    return plan_training(read_launch(cfg))


def model_of(cfg):
    return MODELS.build(plan_of(cfg).network.model)


def step_hashes(cfg):
    return {task: fingerprint(network) for task, network in plan_of(cfg).single_task.items()}


def joined_runner(cfg):
    """Of the last step alone, from a random start."""
    plan = plan_of(cfg)
    return training_runner(plan, plan.network, plan.work_dir)

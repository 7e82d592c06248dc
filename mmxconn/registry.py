"""Children of mmengine's registries. Upstream's types take a prefix: `mmdet.RPNHead`."""

from typing import Any

from mmengine import registry as root
from mmengine.registry import Registry


def _child(parent: Registry, *locations: str) -> Registry:
    # A registry with no location makes mmengine look for a `register_all_modules` function.
    return Registry(
        parent.name, parent=parent, scope="mmxconn", locations=list(locations or ["mmxconn"])
    )


MODELS = _child(root.MODELS, "mmxconn.models")
TASK_UTILS = _child(root.TASK_UTILS, "mmxconn.compat.assigner")
DATASETS = _child(root.DATASETS, "mmxconn.datasets.registered")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "mmxconn.datasets.sampling.sampler")
TRANSFORMS = _child(root.TRANSFORMS, "mmxconn.datasets.transforms")
METRICS = _child(root.METRICS, "mmxconn.evaluation.metrics")
LOOPS = _child(root.LOOPS, "mmxconn.engine")
HOOKS = _child(root.HOOKS, "mmxconn.engine")
LOG_PROCESSORS = _child(root.LOG_PROCESSORS, "mmxconn.engine")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "mmxconn.compat.loss_scaling")

# Nothing is registered in these, but mmengine warns of each that the default scope lacks.
EVALUATOR = _child(root.EVALUATOR)
FUNCTIONS = _child(root.FUNCTIONS)
MODEL_WRAPPERS = _child(root.MODEL_WRAPPERS)
OPTIMIZERS = _child(root.OPTIMIZERS)
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS)
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS)
VISBACKENDS = _child(root.VISBACKENDS)
VISUALIZERS = _child(root.VISUALIZERS)
WEIGHT_INITIALIZERS = _child(root.WEIGHT_INITIALIZERS)


def build_in_own_scope(registry: Registry, cfg: dict, **defaults: Any) -> Any:
    """Build `cfg` so that the types nested in it are looked up where its own type is.

    Upstream's classes name their default parts without a prefix, and mmdet and mmseg share names.
    """
    scope, _ = Registry.split_scope_key(cfg["type"]) if isinstance(cfg["type"], str) else (None, "")
    return registry.build({**defaults, **cfg, "_scope_": scope or cfg.get("_scope_") or "mmxconn"})

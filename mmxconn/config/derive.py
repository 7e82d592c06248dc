"""Derives what mmengine runs from a joint config, after inheritance and `--cfg-options`."""

from collections.abc import Collection
from statistics import geometric_mean

from mmengine.config import Config

from mmxconn.apis.config_files import overlaid
from mmxconn.config.sources import Source, read_sources
from mmxconn.datasets.scales import only_scale
from mmxconn.datasets.statistics import balanced_class_weights
from mmxconn.errors import InputError
from mmxconn.models.detectors.multi_task import TASK_PARTS

_MAIN_HEAD = {"det": "rpn_head", "seg": "decode_head"}
_HEADLINE_SCORE = {"det": "miss_rate", "seg": "mIoU"}
_WIRING = (
    *("connect", "connected_stages", "connection", "connect_into", "dense"),
    *("shared_blocks", "shared_stages", "shared_from"),
)


def model_tasks(cfg: Config) -> list[str]:
    # Any other model is one of mmdet's.
    return [task for task, head in _MAIN_HEAD.items() if cfg.model.get(head)] or ["det"]


def tuned_tasks(cfg: Config) -> list[str]:
    """Those whose losses this step trains on."""
    return list(cfg.train_cfg.get("tasks") or model_tasks(cfg))


def has_rpn_alone(cfg: Config) -> bool:
    """Such a detector has no classes."""
    is_rpn = str((cfg.model.get("rpn_head") or {}).get("type")).endswith("RPNHead")
    return is_rpn and not cfg.model.get("roi_head")


def used_sources(cfg: Config, split: str) -> list[Source]:
    tasks = set(model_tasks(cfg))
    return [s for s in read_sources(cfg) if split in s.splits and tasks.intersection(s.tasks)]


def tuned_sources(cfg: Config) -> list[Source]:
    return [s for s in used_sources(cfg, "train") if set(s.tasks) & set(tuned_tasks(cfg))]


def single_task_config(cfg: Config, task: str) -> Config:
    """The joint config without the other task, under the changes in `single_task[task]`."""
    changes = dict(cfg.single_task[task])
    changes.pop("checkpoint", None)
    single = overlaid(cfg, {"single_task": None})
    (other,) = set(TASK_PARTS) - {task}
    unused = [*TASK_PARTS[other], "seg_weight"]
    for key in unused + (["train_cfg", "test_cfg"] if other == "det" else []):
        single.model.pop(key, None)
    rates = (single.optim_wrapper.get("paramwise_cfg") or {}).get("custom_keys", {})
    for part in (*TASK_PARTS[other], "connections"):
        rates.pop(part, None)
    if single.optim_wrapper.get("paramwise_cfg") == dict(custom_keys={}):
        del single.optim_wrapper["paramwise_cfg"]  # so that it is the same step as one without
    single.train_cfg.pop("tasks", None)
    single.model.backbone[other] = None
    for key in _WIRING:
        single.model.backbone.pop(key, None)
    if len(used_sources(single, "train")) == 1:
        single.train_cfg.pop("interval", None)
    return overlaid(single, changes)


def for_training(cfg: Config) -> Config:
    sources = tuned_sources(cfg)
    if not sources:
        raise InputError(f"{cfg.filename}: no source has labels for {tuned_tasks(cfg)} to train on")
    cfg = _with_model_fitted(cfg)
    cfg.train_dataloader = dict(
        dataset=dict(
            type="mmxconn.MultiSourceDataset",
            datasets={source.name: source.dataset_cfg("train") for source in sources},
        ),
        batch_sizes={source.name: source.batch_size for source in sources},
        positive_shares={source.name: source.positive_share for source in sources},
        num_workers=cfg.get("num_workers", 0),
    )
    _add_evaluation(cfg, "val", "mmxconn.MultiTaskValLoop")
    cfg.default_hooks.sampler_seed = None  # it reshuffles by epoch, and there are no epochs
    if cfg.default_hooks.pop("curves", True):
        cfg.default_hooks.curves = dict(type="mmxconn.TrainingCurvesHook")
    best = cfg.default_hooks.checkpoint.pop("best", {})
    defaults = {
        task: f"{source.name}/{_HEADLINE_SCORE[task]}"
        for source in reversed(used_sources(cfg, "val"))
        for task in source.tasks
    }
    tasks = model_tasks(cfg)
    cfg.default_hooks.checkpoint.best = {t: k for t, k in (defaults | best).items() if t in tasks}
    loss = _pixel_loss(cfg)
    if loss.get("class_weight") == "balanced":
        datasets = [source.build("train") for source in sources if "seg" in source.tasks]
        loss["class_weight"] = balanced_class_weights(datasets) if datasets else None
    return cfg


def for_inference(cfg: Config) -> Config:
    """A copy whose model can be built without reading any training data."""
    cfg = _with_model_fitted(cfg)
    if _pixel_loss(cfg).get("class_weight") == "balanced":
        _pixel_loss(cfg)["class_weight"] = None
    return cfg


def for_testing(cfg: Config) -> Config:
    cfg = for_inference(cfg)
    cfg.default_hooks.pop("curves", None)
    _add_evaluation(cfg, "test", "mmxconn.MultiTaskTestLoop")
    if cfg.get("test_cfg") is None:
        raise InputError(f"{cfg.filename}: no source has both a test split and `metrics`")
    return cfg


def _pixel_loss(cfg: Config) -> dict:
    loss = (cfg.model.get("decode_head") or {}).get("loss_decode")
    return loss if isinstance(loss, dict) else {}


def _add_evaluation(cfg: Config, split: str, loop: str) -> None:
    metrics = {s.name: s.metrics_by_task(model_tasks(cfg)) for s in used_sources(cfg, split)}
    sources = [source for source in used_sources(cfg, split) if metrics[source.name]]
    if not sources:
        return
    cfg[f"{split}_dataloader"] = {
        source.name: dict(
            dataset=source.dataset_cfg(split),
            batch_size=source.test_batch_size,
            num_workers=cfg.get("num_workers", 0),
        )
        for source in sources
    }
    cfg[f"{split}_evaluator"] = {source.name: metrics[source.name] for source in sources}
    cfg[f"{split}_cfg"] = dict(type=loop)


def _with_model_fitted(cfg: Config) -> Config:
    """A copy whose heads have the data's classes, and whose checkpoints say which they are."""
    cfg = overlaid(cfg, {})
    classes, palettes, scales = {}, {}, {}
    for task in model_tasks(cfg):
        sources = [source for source in read_sources(cfg) if task in source.tasks]
        if not sources:
            continue
        names = {source.name: source.classes(task) for source in sources}
        if len(set(names.values())) > 1:
            raise InputError(f"{cfg.filename}: the {task} sources' classes differ: {names}")
        classes[task], scales[task] = sources[0].classes(task), sources[0].scale
        palettes[task] = sources[0].palette(task)
        _fit_head(cfg, task, classes[task])
    cfg.checkpoint_meta = dict(
        classes=classes,
        palettes=palettes,
        scales=scales,
        image_scales={task: only_scale(scale) for task, scale in scales.items()},
        pixel_range=(0, 65535),
        inference_scale=cfg.get("inference_scale") or _middle(scales.values()),
        source_scales={source.name: source.scale for source in used_sources(cfg, "train")},
    )
    return cfg


def _middle(scales: Collection[float]) -> float:
    """One pass has one scale. This one is equally far, as a factor, from both tasks' own."""
    return float(f"{geometric_mean(scales or [1]):.3g}")


def _fit_head(cfg: Config, task: str, classes: tuple[str, ...]) -> None:
    if task == "seg":
        head = cfg.model.decode_head
    elif roi_head := cfg.model.get("roi_head"):
        head = roi_head.get("bbox_head", roi_head)
    else:
        head = cfg.model.rpn_head
    for each in head if isinstance(head, list) else [head]:  # Cascade R-CNN has several
        if each.setdefault("num_classes", len(classes)) != len(classes):
            raise InputError(
                f"{cfg.filename}: {each.type} has num_classes={each.num_classes}, but the data has "
                f"{len(classes)}: {', '.join(classes)}"
            )

"""Fills in the settings that follow from the data: scales, anchors, and which heads there are.

Training reads them off the training set. Testing takes them from the checkpoint, since weights mean
nothing with other anchors or at another scale.
"""

from pathlib import Path

import numpy as np
from mmengine.config import Config

from mmxconn.apis.config_files import overlaid
from mmxconn.config.derive import has_rpn_alone, model_tasks, single_task_config, used_sources
from mmxconn.config.sources import AUTO, Source, read_sources
from mmxconn.datasets.anchors import fit_anchors
from mmxconn.datasets.statistics import box_sizes
from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.errors import InputError

_LONGEST_SHORT_SIDE = 1024
_SMALL_BOX_SIDE = 32  # below two cells of stride 16


def fitted_to_data(cfg: Config, resumed: Path | None = None, **dataset_options: bool) -> Config:
    """`resumed` stands in for the checkpoint that the run started from, which may be gone."""
    cfg = _with_heads_for_the_sources(cfg)
    trained = used_sources(cfg, "train")
    for source in trained:
        if source.scale == AUTO:
            cfg.sources[source.name].scale = _fit_scale(source, **dataset_options)
    _fill_scales(cfg, {}, {t: s.scale for s in used_sources(cfg, "train")[::-1] for t in s.tasks})
    if _anchors(cfg).get("scales") == AUTO:
        det_step = (cfg.get("single_task") or {}).get("det") or {}
        if start := cfg.get("load_from") or det_step.get("checkpoint"):
            _take_anchors(cfg, open_checkpoint(resumed or start)["meta"], resumed or start)
        else:
            _fit_anchors(cfg, **dataset_options)
    return _with_roi_head_if_needed(cfg)


def fitted_to_checkpoint(cfg: Config, checkpoint: str | Path) -> Config:
    cfg = _with_heads_for_the_sources(cfg)
    meta = open_checkpoint(checkpoint)["meta"]
    for source in used_sources(cfg, "test"):
        for task in set(source.tasks) & set(meta.get("classes", ())):
            if source.classes(task) != tuple(meta["classes"][task]):
                raise InputError(
                    f"{checkpoint}: trained on the classes {list(meta['classes'][task])}, but the "
                    f"source {source.name} has {list(source.classes(task))}"
                )
    _fill_scales(cfg, meta.get("source_scales", {}), meta.get("scales", {}))
    if _anchors(cfg).get("scales") == AUTO:
        _take_anchors(cfg, meta, checkpoint)
    return _with_roi_head_if_needed(cfg)


def _with_heads_for_the_sources(cfg: Config) -> Config:
    """With one kind of label there is one network, and nothing to join."""
    labelled = {task for source in read_sources(cfg) for task in source.tasks}
    if len(model_tasks(cfg)) == 2 and len(labelled) == 1:
        (task,) = labelled
        step = (cfg.get("single_task") or {}).get(task) or {}
        single = single_task_config(overlaid(cfg, dict(single_task={task: step})), task)
        if step.get("checkpoint"):
            single.single_task = {task: dict(checkpoint=step["checkpoint"])}
        return single
    return overlaid(cfg, {})


def _fill_scales(cfg: Config, by_source: dict[str, float], by_task: dict[str, float]) -> None:
    for source in read_sources(cfg):
        if source.scale == AUTO:
            scale = by_source.get(source.name) or by_task.get(source.tasks[0], 1.0)
            cfg.sources[source.name].scale = float(scale)


def _fit_scale(source: Source, **dataset_options: bool) -> float:
    """The largest scale, up to 1, at which nine boxes in ten fit into a patch."""
    dataset = source.build("train", pipeline=[], **dataset_options)
    if len(sizes := box_sizes(dataset)) and source.patches:
        scale = 0.9 / np.quantile((sizes / source.patches["size"]).max(axis=1), 0.9)
    else:
        sides = [min(f["width"], f["height"]) for f in dataset.frames() if "width" in f]
        scale = _LONGEST_SHORT_SIDE / np.median(sides or [_LONGEST_SHORT_SIDE])
    return float(f"{min(scale, 1.0):.2g}")


def _anchors(cfg: Config) -> dict:
    return (cfg.model.get("rpn_head") or {}).get("anchor_generator", {})


def _fit_anchors(cfg: Config, **dataset_options: bool) -> None:
    sources = [source for source in used_sources(cfg, "train") if "det" in source.tasks]
    sizes = [box_sizes(s.build("train", **dataset_options)) * s.scale for s in sources]
    if not sum(map(len, sizes)):
        raise InputError(f"{cfg.filename}: the training data has no box to fit anchors to")
    if len(_anchors(cfg)["strides"]) > 1:
        raise InputError(
            f"{cfg.filename}: scales='auto' fits anchors to one map; with several, give "
            "model.rpn_head.anchor_generator its scales and ratios"
        )
    pooled = np.concatenate(sizes)
    is_small = np.median(np.sqrt(pooled.prod(axis=1))) < _SMALL_BOX_SIDE
    if is_small and _anchors(cfg)["strides"] == [16]:
        _detect_at_stride_8(cfg)
    sides, ratios = fit_anchors(pooled, (sources[0].patches or {}).get("zoom", (1, 1)))
    (stride,) = _anchors(cfg)["strides"]
    scales = [side / stride for side in sides]
    _anchors(cfg).update(base_sizes=[stride], scales=scales, ratios=ratios, center_offset=0.5)


def _take_anchors(cfg: Config, meta: dict, checkpoint: str | Path) -> None:
    model = meta.get("model", {})
    if not model.get("rpn_head"):
        raise InputError(
            f"{checkpoint}: doesn't say which anchors it was trained with; set them in "
            "model.rpn_head.anchor_generator"
        )
    stored = model["rpn_head"]["anchor_generator"]
    # Numbers only: a `type` taken from a checkpoint would let it choose what code runs.
    for key in ("strides", "base_sizes", "scales", "ratios", "center_offset"):
        _anchors(cfg).pop(key, None)
        if key in stored:
            _anchors(cfg)[key] = np.array(stored[key], int if key == "strides" else float).tolist()
    if (model["backbone"].get("det") or {}).get("dilated"):
        _detect_at_stride_8(cfg)


def _detect_at_stride_8(cfg: Config) -> None:
    cfg.model.backbone.setdefault("det", {})["dilated"] = True
    _anchors(cfg)["strides"] = [8]
    if head := cfg.model.get("roi_head"):
        head.get("bbox_roi_extractor", head)["featmap_strides"] = [8]


def _with_roi_head_if_needed(cfg: Config) -> Config:
    """`RPNHead` knows one class. The config's `multi_class` says what is added for several."""
    counts = [len(source.classes("det")) for source in read_sources(cfg) if "det" in source.tasks]
    if max(counts, default=1) == 1 or not has_rpn_alone(cfg) or not cfg.get("multi_class"):
        return cfg
    cfg = overlaid(cfg, cfg.multi_class.to_dict())
    cfg.model.roi_head.setdefault("in_channels", cfg.model.rpn_head.in_channels)
    cfg.model.roi_head.setdefault("featmap_strides", _anchors(cfg)["strides"])
    return cfg

"""The settings that a run's weights depend on."""

from typing import Any

from mmengine.config import Config

from mmxconn.config.derive import used_sources

# Every setting counts unless it is listed here, so that a new one can't be overlooked.
_WITHOUT_EFFECT = {
    *("work_dir", "resume", "resume_from", "launcher", "num_workers", "data_root"),
    *("log_level", "log_processor", "visualizer", "experiment_name", "inference_scale"),
    *("source_defaults", "multi_class"),  # by now these are part of the sources and the model
}
# Where things lie, and what a run may change when it goes on elsewhere.
_FREE_ON_RESUME = {
    *("pretrained", "checkpoint", "load_from", "single_task_checkpoints", "env_cfg", "precision"),
    *("images", "boxes", "masks", "only", "val_interval"),
}


def effective_settings(cfg: Config) -> dict[str, Any]:
    settings = {key: value for key, value in cfg.to_dict().items() if key not in _WITHOUT_EFFECT}
    settings["train_cfg"].pop("val_interval", None)
    for hook in ("logger", "checkpoint", "curves"):
        settings["default_hooks"].pop(hook, None)
    if not settings["model"].get("roi_head"):  # a cascade calibrates with the test's settings
        settings["model"].pop("test_cfg", None)
    settings["model"].pop("tiling", None)
    settings["sources"] = {
        source.name: dict(
            dataset={k: v for k, v in source.dataset_cfg("train").items() if k != "data_root"},
            batch_size=source.batch_size,
            positive_share=source.positive_share,
            # A list, because the order of a dict's keys can decide this and is not compared.
            classes=[source.classes(task) for task in source.tasks],
        )
        for source in used_sources(cfg, "train")
    }
    settings["source_order"] = list(settings["sources"])
    return settings


def settings_to_resume(cfg: Config) -> dict[str, str]:
    """By dotted name, as text. A checkpoint keeps them, so that another run can't resume it."""
    return _flattened(effective_settings(cfg), "")


def _flattened(value: Any, name: str) -> dict[str, str]:
    if isinstance(value, dict):
        children = [(key, item) for key, item in value.items() if key not in _FREE_ON_RESUME]
    elif isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        children = list(enumerate(value))
    else:
        return {} if value is None else {name[1:]: repr(value).replace("(", "[").replace(")", "]")}
    return {k: v for key, item in children for k, v in _flattened(item, f"{name}.{key}").items()}

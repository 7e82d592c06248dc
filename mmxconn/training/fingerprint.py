"""Names a training step, or a test, by everything that its result depends on."""

import copy
import hashlib
import json
from pathlib import Path

from mmengine.dist import get_world_size

from mmxconn.compat.config_trees import nested_dicts
from mmxconn.compat.devices import choose_device
from mmxconn.config.plan import Network
from mmxconn.datasets.contents import file_digests
from mmxconn.datasets.formats.file_names import files_in
from mmxconn.models.precision import compute_dtype
from mmxconn.training.evaluating import loop_settings
from mmxconn.version import __version__


def fingerprint(network: Network) -> str:
    """Paths and dates play no part, so a dataset may be moved."""
    settings = copy.deepcopy(network.settings)
    dtype = compute_dtype(settings["model"].pop("precision", "auto"), choose_device(None))
    # Held-out frames count too: a cascade head calibrates on them.
    data: list = [
        list(source.frames(split).frame_digests().items())
        for source in network.sources_of("train")
        for split in ("train", "val")
        if split in source.splits
    ]
    data += [list(each) for each in network.kept_frames.items()]
    return short_digest([settings, __version__, get_world_size(), dtype], data)


def scoring_fingerprint(network: Network, checkpoint: Path) -> str:
    data = [list(s.frames("test").frame_digests().items()) for s in network.sources_of("test")]
    settings = [dict(checkpoint=checkpoint), network.model, loop_settings(network, "test")]
    return short_digest([*settings, __version__], data)


def short_digest(settings: list, data: list) -> str:
    """Local files that `settings` name count by their content."""
    settings = copy.deepcopy(settings)
    for each in nested_dicts(settings):
        for key in ("pretrained", "checkpoint", "load_from", "ann_file"):
            if isinstance(each.get(key), str | Path) and Path(each[key]).is_file():
                each[key] = int(file_digests([str(each[key])], Path(each[key]).parent)[0])
        if isinstance(each.get("sam"), str) and (folder := Path(each["sam"])).is_dir():
            each["sam"] = file_digests(list(map(str, files_in(folder))), folder).tolist()
    text = json.dumps([settings, data], sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:12]

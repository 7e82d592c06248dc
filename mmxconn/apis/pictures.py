"""Pictures of both predictions on test frames."""

from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from PIL import Image

from mmxconn.apis.derive import for_inference, used_sources
from mmxconn.apis.sources import file_stem
from mmxconn.models import MultiTaskDetector
from mmxconn.visualization.overlay import draw_boxes, draw_label_map

_MIN_SCORE = 0.5


@torch.no_grad()
def save_pictures(model: MultiTaskDetector, cfg: Config, folder: Path, count: int) -> None:
    """Save `count` evenly spaced frames of each test set, each beside its predictions."""
    datasets = {source.name: source.build("test") for source in used_sources(cfg, "test")}
    meta = for_inference(cfg).checkpoint_meta
    folder.mkdir(parents=True, exist_ok=True)
    for name, dataset in datasets.items():
        for index in np.unique(np.linspace(0, len(dataset) - 1, count).astype(int)).tolist():
            (sample,) = model.eval().test_step(pseudo_collate([dataset[index]]))
            drawn = image = dataset.load_frame(index)["img"]
            if "seg" in meta.classes:
                label_map = sample.pred_sem_seg.data[0].cpu().numpy()
                drawn = draw_label_map(drawn, label_map, meta.palettes.seg)
            if "det" in meta.classes:
                found = sample.pred_instances[sample.pred_instances.scores >= _MIN_SCORE].numpy()
                captions = [
                    f"{meta.classes.det[label]} {score:.2f}"
                    for label, score in zip(found.labels, found.scores, strict=True)
                ]
                drawn = draw_boxes(drawn, found.bboxes, captions)
            picture = Image.fromarray(np.hstack([image, drawn])[..., ::-1])
            picture.save(folder / f"{file_stem(name)}_{index:05}.jpg", quality=90)

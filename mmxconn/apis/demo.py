"""The whole procedure on drawn scenes, with no dataset and no download."""

from pathlib import Path

from tabulate import tabulate

from mmxconn.apis.config_files import load_config
from mmxconn.apis.inferencer import MultiTaskInferencer
from mmxconn.apis.predict import PredictJob
from mmxconn.apis.test import test
from mmxconn.apis.train import train
from mmxconn.compat.devices import choose_device
from mmxconn.datasets.synthetic.files import write_caltech, write_cityscapes
from mmxconn.engine.work_dir import FINAL

_PICTURES = 12
_SHOWN = {
    "caltech/miss_rate": "Pedestrian miss rate (lower is better)",
    "cityscapes/mIoU": "Mean IoU",
    "cityscapes/person_IoU": "Person IoU",
    "cityscapes/person_detection_rate": "Person Detection Rate",
}


def run_demo(config: Path, work_dir: Path, device: str | None = None) -> str:
    """Draw the data, train, test, and return the report."""
    choose_device(device)  # a wrong name fails before the drawing
    data, pictures = work_dir / "synthetic_data", work_dir / "predictions"
    print(f"Drawing synthetic street scenes in {data}", flush=True)
    write_caltech(data / "caltech", train_scenes=50, test_scenes=8)
    write_cityscapes(data / "cityscapes", frames_per_city=30)
    cfg = load_config(config, {"data_root": str(data), "device": device}, work_dir)
    train(cfg)
    scores = test(cfg, work_dir / FINAL)
    unseen = sorted((data / "cityscapes/leftImg8bit/val").glob("*/*.png"))[:_PICTURES]
    inferencer = MultiTaskInferencer(work_dir / FINAL, device=device)
    PredictJob(inferencer=inferencer, out_dir=pictures).run(unseen)
    rows = [(title, scores[key]) for key, title in _SHOWN.items()]
    return (
        f"\n{tabulate(rows, ['Score on unseen scenes', '%'], floatfmt='.1f')}\n\n"
        "The data is synthetic: these scores show that both tasks are learnt, and say nothing of\n"
        f"real photographs. Pictures of the predictions are in {pictures / 'overlays'}"
    )

"""The whole procedure on drawn scenes, with no dataset and no download."""

from pathlib import Path

from mmxconn.apis.config_files import load_config
from mmxconn.apis.inferencer import MultiTaskInferencer
from mmxconn.apis.predict import PredictJob
from mmxconn.apis.test import test
from mmxconn.apis.train import train
from mmxconn.compat.devices import choose_device
from mmxconn.console.layout import listed, table
from mmxconn.console.lines import say
from mmxconn.console.log import nothing_told
from mmxconn.datasets.synthetic.files import write_caltech, write_cityscapes
from mmxconn.engine.work_dir import FINAL
from mmxconn.names import printable
from mmxconn.training.closing import TESTED_FILES, TRAINED_FILES

_PICTURES = 12
_SHOWN = {
    "caltech/miss_rate": "pedestrian miss rate (lower is better)",
    "cityscapes/mIoU": "mean IoU",
    "cityscapes/person_IoU": "person IoU",
    "cityscapes/person_detection_rate": "person Detection Rate",
}


def run_demo(config: Path, work_dir: Path, device: str | None = None) -> str:
    """Draw the data, train, test, and return the report."""
    choose_device(device)  # a wrong name fails before the drawing
    data, pictures = work_dir / "synthetic_data", work_dir / "predictions"
    say(printable(f"Drawing synthetic street scenes in {data}"))
    write_caltech(data / "caltech", train_scenes=50, test_scenes=8)
    write_cityscapes(data / "cityscapes", frames_per_city=30)
    cfg = load_config(config, {"data_root": str(data), "device": device}, work_dir)
    train(cfg, summary=False)
    with nothing_told():
        scores = test(cfg, work_dir / FINAL)
    unseen = sorted((data / "cityscapes/leftImg8bit/val").glob("*/*.png"))[:_PICTURES]
    # These scenes show people at the size that the detector learnt, and it would shrink them.
    inferencer = MultiTaskInferencer(work_dir / FINAL, scale=1.0, device=device)
    say(f"\nPredicting on {len(unseen)} unseen scenes", "bold")
    PredictJob(inferencer=inferencer, out_dir=pictures).run(unseen)
    rows = [
        [f"{key.partition('/')[0]}: {title}", f"{scores[key]:.1f}"] for key, title in _SHOWN.items()
    ]
    files = {
        "predictions/overlays": "pictures of the predictions",
        "report.html": TESTED_FILES["report.html"],
        "training.png": TRAINED_FILES["training.png"],
        FINAL: "the weights",
    }
    return (
        f"\n{table(['Score on unseen scenes', '%'], rows)}\n\n"
        "The data is synthetic: these scores show that both tasks are learnt, and say nothing of\n"
        f"real photographs.\n\nFiles in {printable(str(work_dir))}\n{listed(files, '  ')}"
    )

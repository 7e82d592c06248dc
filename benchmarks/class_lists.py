"""What it costs when each source labels only some of the classes.

BCCD's `trainval` is cut into three sources that each label one class, and CamVid's `train` into two
that each label half of the classes. Both are scored on their fully labelled test sets, against the
same sources with all their labels, and against a merge that takes the unlabelled as background.

With --added-class, a detector of two of BCCD's classes learns the third from a new source.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean, stdev

from mmengine.config import Config
from tabulate import tabulate

from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test
from mmxconn.apis.train import train
from mmxconn.datasets.base import data_folder

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "xconn" / "own_data_fast.py"
FULL, PARTIAL, NAIVE = LABELS = ("full", "partial", "naive")
_CELLS = ["RBC", "WBC", "Platelets"]
_STREET = [
    *["sky", "building", "pole", "road", "pavement", "tree", "sign", "fence", "car", "person"],
    "rider",
    "void",
]
_SCORE = {"bccd": "test/AP50", "camvid": "test/mIoU"}
_ITERATIONS = dict(bccd=1400, camvid=1000)


def _listed(names: list[str], path: Path) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text("\n".join(names))
    return str(path.absolute())


def bccd_sources(labels: str, folder: Path, held_out: bool) -> dict:
    files = dict(data_root="BCCD", images="JPEGImages", boxes="Annotations")
    trained, tested = ("train", "val") if held_out else ("trainval", "test")
    names = (data_folder() / f"BCCD/ImageSets/Main/{trained}.txt").read_text().split()
    sources = {}
    for index, own in enumerate(_CELLS):
        others = [] if labels == FULL else [name for name in _CELLS if name != own]
        only = _listed(names[index::3], folder / f"{own}.txt")
        sources[own] = dict(
            dataset=dict(files, only=only, box_classes=_CELLS, background=others),
            absent=others if labels == NAIVE else [],
            scale=0.75,
            batch_size=2,
            patches=dict(size=(192, 192), count=1),
        )
    only = f"ImageSets/Main/{tested}.txt"
    return {**sources, "test": dict(dataset=dict(files, only=only, box_classes=_CELLS))}


def camvid_sources(labels: str, folder: Path, held_out: bool) -> dict:
    files: dict = dict(data_root="CamVid", images="train", masks="trainannot", mask_classes=_STREET)
    files.update(merge=dict(rider="person"), ignore=["void"])
    names = sorted(path.stem for path in (data_folder() / "CamVid/train").iterdir())
    tested = dict(files, images="val", masks="valannot")
    if held_out:
        video = [name for name in names if name.startswith("0006R0")]
        tested = dict(files, only=_listed(video, folder / "held_out.txt"))
        names = [name for name in names if name not in video]
    sources = {}
    for index in range(2):
        others = [] if labels == FULL else _STREET[:10][1 - index :: 2]
        merge = dict.fromkeys(others, "background")
        merge["rider"] = merge.get("person", "person")
        only = _listed(names[index::2], folder / f"half_{index}.txt")
        sources[f"half_{index}"] = dict(
            dataset=dict(files, only=only, merge=merge),
            stands_for=dict(background="unlabelled") if labels == NAIVE else {},
            scale=1.0,
            batch_size=3,
            patches=dict(size=(192, 160), count=1, zoom=(0.8, 1.4)),
        )
    return {**sources, "test": dict(dataset=tested)}


def config(data: str, labels: str, seed: int, args: argparse.Namespace) -> Config:
    folder = args.work_dir / ("held_out" if args.held_out else "test")
    make_sources = bccd_sources if data == "bccd" else camvid_sources
    sources = make_sources(labels, folder / "lists", args.held_out)
    for name, source in sources.items():
        source["dataset"].update(test_share=int(name == "test"), val_share=0)
        source["splits"] = ["test" if name == "test" else "train"]
    options = {
        "sources": sources,
        "train_cfg.max_iters": args.max_iters or _ITERATIONS[data],
        "randomness.seed": seed,
        "num_workers": 0,
        "default_hooks": dict(curves=False, checkpoint=dict(interval=10**6)),
    }
    return load_config(CONFIG, options, folder / f"{data}_{labels}_seed_{seed}")


def scores_of(cfg: Config) -> dict[str, float]:
    """A finished run is not repeated."""
    if not (scores := Path(cfg.work_dir, "scores.json")).exists():
        test(cfg, train(cfg) / "final.pth")
    return json.loads(scores.read_text())


def added_class(seed: int, args: argparse.Namespace) -> list[list]:
    *old, new = _CELLS
    before, after = (config("bccd", PARTIAL, seed, args) for _ in range(2))
    before.work_dir, after.work_dir = f"{before.work_dir}_before", f"{after.work_dir}_after"
    before.sources[new] = None
    before.sources.test.dataset.background = [new]
    for cfg in (before, after):
        for name in old:  # the first two sources label both of the old classes
            cfg.sources[name].dataset.background = [new]
    after.load_from = f"{before.work_dir}/final.pth"
    after.train_cfg.max_iters //= 2
    return [
        [seed, name, *map(scores_of(cfg).get, [f"test/{cell}_AP50" for cell in _CELLS])]
        for name, cfg in (("before", before), ("after", after))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=list(_SCORE), default=list(_SCORE))
    parser.add_argument("--labels", nargs="+", choices=LABELS, default=LABELS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--max-iters", type=int, help=f"of a run (default: {_ITERATIONS})")
    parser.add_argument("--held-out", action="store_true", help="score a part of the training data")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs", "class_lists"))
    parser.add_argument("--added-class", action="store_true")
    args = parser.parse_args()
    if args.added_class:
        rows = [row for seed in args.seeds for row in added_class(seed, args)]
        print(tabulate(rows, ["Seed", "AP50", *_CELLS], floatfmt=".1f"))
        return
    rows = []
    for data in args.data:
        for labels in args.labels:
            scores = [
                scores_of(config(data, labels, seed, args))[_SCORE[data]] for seed in args.seeds
            ]
            spread = stdev(scores) if len(scores) > 1 else None
            rows.append([data, _SCORE[data], labels, fmean(scores), spread])
    print(tabulate(rows, ["Data", "Score", "Labels", "Mean", "Deviation"], floatfmt=".1f"))


if __name__ == "__main__":
    main()

"""Predict boxes and label maps for images, folders, videos and .seq files."""

import argparse
from pathlib import Path

from mmxconn.collector import quick_imports
from mmxconn.console.lines import say
from mmxconn.console.tool import as_tool
from mmxconn.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a .pth checkpoint or an exported .onnx")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT")
    parser.add_argument("--out-dir", type=Path, default=Path("predictions"))
    parser.add_argument("--task", choices=["det", "seg"], help="only this one (default: both)")
    parser.add_argument("--scale", type=float, help="for all tasks, in place of each one's own")
    parser.add_argument("--min-score", type=float, help="in place of each class's threshold")
    parser.add_argument("--no-overlays", action="store_true", help="save boxes and labels only")
    parser.add_argument("--save-coco", action="store_true", help="also COCO's list of results")
    parser.add_argument("--coco-ids", type=Path, metavar="FILE", help="that, with this file's ids")
    parser.add_argument("--save-yolo", action="store_true", help="also YOLO's text files")
    parser.add_argument("--yolo-scores", action="store_true", help="that, with each box's score")
    parser.add_argument("--batch-size", type=int, help="default: 8 on a GPU, else 1")
    parser.add_argument("--device", help="such as cpu or cuda:1")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16", "fp16"])
    parser.add_argument(
        "--engine",
        choices=["onnxruntime", "openvino"],
        help="for an exported file (default: OpenVINO, if it is installed)",
    )
    parser.add_argument("--trust", action="store_true", help="build any type that the file names")
    args = parser.parse_args()

    with as_tool():
        with quick_imports():  # of OpenCV and torch, which --help should not wait for
            from mmxconn.apis.inferencer import MultiTaskInferencer
            from mmxconn.apis.predict import PredictJob

            names = ("scale", "device", "precision", "trust", "engine")
            options = {name: getattr(args, name) for name in names}
            inferencer = MultiTaskInferencer(args.checkpoint, **options)
        failures = PredictJob(
            inferencer=inferencer,
            out_dir=args.out_dir,
            tasks=args.task and [args.task],
            min_score=args.min_score,
            overlays=not args.no_overlays,
            save_coco=args.save_coco,
            coco_ids=args.coco_ids,
            save_yolo=args.save_yolo,
            yolo_scores=args.yolo_scores,
            batch_size=args.batch_size,
        ).run(args.inputs)
        say(f"The results are in {args.out_dir}")
        if failures:
            raise InputError("\n  ".join([f"{len(failures)} of the inputs failed:", *failures]))


if __name__ == "__main__":
    main()

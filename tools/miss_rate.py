"""Score detectors' result files by log-average miss rate, as the official evaluators do."""

import argparse
from pathlib import Path

from mmxconn.console.tool import as_tool


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "ground_truth",
        metavar="GROUND_TRUTH",
        type=Path,
        help="Caltech's annotations folder or zip (.vbb or bbGt text), CityPersons' .mat or JSON, "
        "or COCO JSON",
    )
    parser.add_argument(
        "detections",
        metavar="DETECTIONS",
        type=Path,
        nargs="+",
        help="a folder or zip of setSS/VNNN.txt files, or a COCO results JSON",
    )
    parser.add_argument(
        "--subset",
        metavar="NAME",
        nargs="+",
        action="extend",
        default=[],
        help="Reasonable, All, heavy, ... (default: all of the protocol's)",
    )
    parser.add_argument(
        "--json", action="store_true", help="print only {detections: {subset: percent}}"
    )
    parser.add_argument("--plot", metavar="FILE", type=Path, help="save the figure (png, pdf, svg)")
    parser.add_argument("--record", metavar="FILE", type=Path, help="save the full result as JSON")
    parser.add_argument(
        "--bootstrap",
        metavar="RESAMPLES",
        type=int,
        nargs="?",
        const=1000,
        help="add 95%% intervals, and paired ones for each detector less the first (1000 resamples "
        "unless given)",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the bootstrap (default: 0)")
    parser.add_argument(
        "--protocol",
        choices=("caltech", "citypersons", "plain"),
        help="(default: told from the ground truth)",
    )
    for option, text in (
        ("--height", "a subset of your own, named 'custom', in pixels; HIGH may be inf"),
        ("--visibility", "the visible share of that subset's boxes"),
        ("--fppi", "the range of the reference points (default: 0.01 1)"),
    ):
        parser.add_argument(option, metavar=("LOW", "HIGH"), type=float, nargs=2, help=text)
    parser.add_argument("--classes", metavar="NAME", nargs="+", help="score only these categories")
    parser.add_argument(
        "--padded",
        metavar="NAME",
        nargs="+",
        default=[],
        help="shrink these detections' heights by 100/128, as the Caltech toolbox does for HOG",
    )
    args = parser.parse_args()
    if args.json and args.bootstrap is not None and args.record is None:
        parser.error("--json prints only miss rates; add --record FILE for --bootstrap's intervals")
    return args


def main() -> None:
    args = parse_args()
    from mmxconn.apis.score_results import report_results

    custom = {name: getattr(args, name) for name in ("height", "visibility") if getattr(args, name)}
    with as_tool():
        report = report_results(
            args.ground_truth,
            args.detections,
            as_json=args.json,
            plot=args.plot,
            record=args.record,
            protocol=args.protocol,
            subsets=[*args.subset, custom] if custom else args.subset,
            classes=args.classes,
            fppi_range=args.fppi,
            padded=args.padded,
            resamples=args.bootstrap,
            seed=args.seed,
        )
    print(report)


if __name__ == "__main__":
    main()

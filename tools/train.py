"""Train a model. A joint config runs three steps: detector, segmenter, then both joined."""

from mmxconn.apis.command_line import (
    apply_resume,
    config_from,
    config_parser,
    limit_iterations,
    turn_on_mixed_precision,
)
from mmxconn.collector import quick_imports
from mmxconn.console.tool import as_tool


def main() -> None:
    parser = config_parser(__doc__)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="go on from a checkpoint (default: the newest in the work dir)",
    )
    parser.add_argument("--max-iters", type=int, help="the length of every step, for a trial run")
    parser.add_argument(
        "--amp",
        action="store_true",
        help="mixed precision for a stock config on a GPU; the project's configs have it already",
    )
    args = parser.parse_args()
    with as_tool():
        cfg = config_from(args)
        apply_resume(cfg, args.resume)
        if args.amp:
            turn_on_mixed_precision(cfg)
        if args.max_iters is not None:
            limit_iterations(cfg, args.max_iters)

        with quick_imports():  # of torch, which --help should not wait for
            from mmxconn.apis.train import train

        train(cfg)


if __name__ == "__main__":
    main()

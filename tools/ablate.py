"""Did joint training help? Train and test a config's variants, against single-task networks.

Run it again to go on where it stopped. Finished runs are reused, also with more seeds or variants.
"""

from mmxconn.ablation.variant_files import shipped_variants
from mmxconn.apis.command_line import config_from, config_parser, limit_iterations
from mmxconn.collector import quick_imports
from mmxconn.console.layout import wrapped
from mmxconn.console.lines import say
from mmxconn.console.tool import as_tool


def main() -> None:
    parser = config_parser(__doc__)
    parser.add_argument(
        "--variants",
        nargs="+",
        metavar="NAME",
        help="files of your own, or some of: " + ", ".join(shipped_variants()) + ". "
        "single_task always runs. Default: the rows of the paper's tables, and the completed "
        "ones if the config has completion.",
    )
    repeats = parser.add_mutually_exclusive_group()
    repeats.add_argument("--seeds", type=int, default=3, help="runs of each variant (default: 3)")
    repeats.add_argument(
        "--folds",
        type=int,
        help="cross-validate on the training data, to choose settings without the test sets",
    )
    parser.add_argument("--max-iters", type=int, help="the length of every step, for a trial run")
    args = parser.parse_args()
    with as_tool():
        cfg = config_from(args)
        if args.max_iters is not None:
            limit_iterations(cfg, args.max_iters)

        with quick_imports():  # of torch, which --help should not wait for
            from mmxconn.apis.ablate import ablate

        report = ablate(cfg, args.variants, seeds=args.seeds, folds=args.folds)
        say(f"\n{wrapped(report.read_text(encoding='utf-8'))}")
        say(f"\nSaved as {report}, and as HTML and CSV.")


if __name__ == "__main__":
    main()

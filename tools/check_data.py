"""Read every sample of a config's datasets, and report counts, box sizes and faults."""

import sys
from pathlib import Path

from mmxconn.apis.command_line import config_from, config_parser
from mmxconn.collector import quick_imports
from mmxconn.console.commands import say_next
from mmxconn.console.lines import say
from mmxconn.console.tool import as_tool


def main() -> None:
    args = config_parser(__doc__).parse_args()
    with as_tool():
        cfg = config_from(args)

        with quick_imports():  # of torch, which --help should not wait for
            from mmxconn.apis.check_data import check_data

        report = check_data(cfg)
    say(f"\n{report}")
    if report.faults:
        sys.exit(1)
    flags = sys.argv[1:]
    flags.remove(args.config)
    say_next("train", Path(args.config), *flags)


if __name__ == "__main__":
    main()

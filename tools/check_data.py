"""Read every sample of a config's datasets, and report counts, box sizes and faults."""

import sys

from mmxconn.apis.command_line import config_from, config_parser
from mmxconn.collector import quick_imports
from mmxconn.console.tool import as_tool


def main() -> None:
    args = config_parser(__doc__).parse_args()
    with as_tool():
        cfg = config_from(args)

        with quick_imports():  # of torch, which --help should not wait for
            from mmxconn.apis.check_data import check_data

        report = check_data(cfg)
    print(report)
    sys.exit(1 if report.faults else 0)


if __name__ == "__main__":
    main()

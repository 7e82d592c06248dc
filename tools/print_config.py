"""Print a config with everything inherited, overridden and measured from the data."""

import sys
from contextlib import redirect_stdout

from mmxconn.apis.command_line import config_from, config_parser
from mmxconn.console.tool import as_tool


def main() -> None:
    args = config_parser(__doc__).parse_args()
    with as_tool(), redirect_stdout(sys.stderr):  # the output is the config alone
        cfg = config_from(args)

        from mmxconn.apis.print_config import resolved_config  # loads torch, which --help needn't

        text = resolved_config(cfg)
    print(text, end="")


if __name__ == "__main__":
    main()

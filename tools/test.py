"""Score a checkpoint on a config's test sets."""

from mmxconn.apis.command_line import config_from, config_parser
from mmxconn.errors import exit_on_input_error


def main() -> None:
    parser = config_parser(__doc__)
    parser.add_argument("checkpoint", help="a checkpoint file, such as work_dirs/CONFIG/final.pth")
    parser.add_argument("--show-dir", help="save each frame's truth beside its prediction here")
    args = parser.parse_args()
    with exit_on_input_error():
        cfg = config_from(args)

        from mmxconn.apis.test import test  # loads torch, which --help should not wait for

        test(cfg, args.checkpoint, show_dir=args.show_dir)


if __name__ == "__main__":
    main()

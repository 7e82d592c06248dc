"""Score a checkpoint or an exported file on a config's test sets."""

from mmxconn.apis.command_line import config_from, config_parser
from mmxconn.collector import quick_imports
from mmxconn.console.tool import as_tool


def main() -> None:
    parser = config_parser(__doc__)
    parser.add_argument("checkpoint", help="such as work_dirs/CONFIG/final.pth, or a .onnx")
    parser.add_argument("--show-dir", help="save each frame's truth beside its prediction here")
    parser.add_argument(
        "--include-trained", action="store_true", help="also score images that it has trained on"
    )
    args = parser.parse_args()
    with as_tool():
        cfg = config_from(args)

        with quick_imports():  # of torch, which --help should not wait for
            from mmxconn.apis.test import test

        test(cfg, args.checkpoint, show_dir=args.show_dir, include_trained=args.include_trained)


if __name__ == "__main__":
    main()

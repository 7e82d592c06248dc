"""Export a checkpoint as one ONNX file, from an image of any size to its boxes and label map."""

import argparse
from pathlib import Path

from mmxconn.console.commands import say_next
from mmxconn.console.lines import say
from mmxconn.console.tool import as_tool


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--out", type=Path, default=Path("model.onnx"))
    parser.add_argument(
        "--int8",
        type=Path,
        nargs="+",
        default=(),
        metavar="IMAGES",
        help="quantise, calibrating on these images or folders of them",
    )
    parser.add_argument("--scale", type=float, help="for all tasks, in place of each one's own")
    parser.add_argument("--trust", action="store_true", help="build any type that the file names")
    args = parser.parse_args()

    with as_tool():
        from mmxconn.apis.export import export  # loads torch, which --help should not wait for

        say(f"Exporting {args.checkpoint} in {'int8' if args.int8 else 'fp32'}", "bold")
        options = dict(scale=args.scale, int8_images=args.int8, trust=args.trust)
        say(export(args.checkpoint, args.out, **options))
        say(f"Saved {args.out}, {args.out.stat().st_size / 1e6:.1f} MB")
        say_next("predict", args.out, args.int8[0] if args.int8 else "YOUR_IMAGES")


if __name__ == "__main__":
    main()

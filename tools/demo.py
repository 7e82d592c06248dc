"""Train and test a narrow model on synthetic street scenes. Needs no dataset and no download."""

import argparse
from pathlib import Path

from mmxconn.console.commands import say_next
from mmxconn.console.lines import say
from mmxconn.console.tool import as_tool

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "xconn" / "synthetic_streets.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs", "demo"))
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    args = parser.parse_args()

    with as_tool():
        from mmxconn.apis.demo import run_demo  # loads torch, which --help should not wait for

        say(run_demo(CONFIG, args.work_dir, args.device))
        say_next("test", args.work_dir / CONFIG.name, args.work_dir / "final.pth")


if __name__ == "__main__":
    main()

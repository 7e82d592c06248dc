"""Train and test a narrow model on synthetic street scenes. Needs no dataset and no download."""

import argparse
from pathlib import Path

from mmxconn.console.tool import as_tool

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "xconn" / "synthetic_streets.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs", "demo"))
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    args = parser.parse_args()

    from mmxconn.apis.demo import run_demo  # loads torch, which --help should not wait for

    with as_tool():
        print(run_demo(CONFIG, args.work_dir, args.device))


if __name__ == "__main__":
    main()

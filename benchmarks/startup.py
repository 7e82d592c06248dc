"""Time `tools/train.py` from its launch to its first iteration, and print a Markdown table.

The data is drawn here, in COCO's format, once. Every image is a different file, but by default
far smaller than a photo, so reading a real set's bytes for the first time takes longer. Linux only.
"""

import argparse
import io
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]
WIDTH, HEIGHT, CLASSES = 640, 480, 80
BOXES_PER_IMAGE = 7.3
OUTLINE_POINTS = 24  # gives 118,000 images 440 MB of JSON, as in COCO
MARK = "FIRST ITERATION"

CONFIG = """_base_ = "mmxconn::xconn/own_data.py"
data_root = {root!r}
names = [f"class{{number}}" for number in range({classes})]
photos = dict(images="images", boxes="boxes.json", box_classes=names)
sources = dict(photos=dict(dataset=photos))
model = dict(backbone=dict(pretrained=None))
num_workers = 2
custom_imports = dict(imports=["startup_hook"])
custom_hooks = [dict(type="mmengine.StartupHook")]
"""
HOOK = f"""import time
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class StartupHook(Hook):
    def before_train_iter(self, *args, **kwargs):
        print("\\n{MARK}", flush=True)
        time.sleep(600)
"""


def write_dataset(root: Path, count: int, image_kb: int) -> None:
    random = np.random.default_rng(0)
    (root / "images").mkdir(parents=True, exist_ok=True)
    photos = []
    for _ in range(50):
        colours = Image.fromarray(random.integers(0, 256, (3, 4, 3), np.uint8))
        colours.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST).save(
            content := io.BytesIO(), "JPEG"
        )
        photos.append(content.getvalue().ljust(image_kb * 1000, b"\0"))
    names = [f"{number:012}.jpg" for number in range(count)]
    for name, photo in zip(names, random.integers(0, len(photos), count), strict=True):
        # Decoders skip what follows the picture.
        (root / "images" / name).write_bytes(photos[photo] + name.encode())
    images = [
        dict(id=n, file_name=name, width=WIDTH, height=HEIGHT) for n, name in enumerate(names)
    ]
    classes = [dict(id=number, name=f"class{number}") for number in range(CLASSES)]
    outlines = random.uniform(0, HEIGHT, (1000, 1, 2 * OUTLINE_POINTS)).round(2).tolist()
    texts = [json.dumps(outline) for outline in outlines]
    total = round(count * BOXES_PER_IMAGE)
    boxes = random.uniform([0, 0, 20, 20], [400, 280, 200, 200], (total, 4)).round(2).tolist()
    owners = random.integers(0, [count, CLASSES], (total, 2)).tolist()
    with (root / "boxes.partial").open("w") as file:
        file.write(json.dumps(dict(images=images, categories=classes))[:-1] + ', "annotations": [')
        for number, (box, (image, label)) in enumerate(zip(boxes, owners, strict=True)):
            file.write(
                f'{"," * (number > 0)}{{"segmentation": {texts[number % len(texts)]}, "area": '
                f'{box[2] * box[3]:.2f}, "iscrowd": 0, "image_id": {image}, "bbox": {box}, '
                f'"category_id": {label}, "id": {number}}}'
            )
        file.write("]}")
    (root / "boxes.partial").rename(root / "boxes.json")


def megabytes(pid: int | str, file: str, *fields: str) -> float:
    rows = (line.split() for line in Path(f"/proc/{pid}/{file}").read_text().splitlines())
    return sum(int(row[1]) for row in rows if row[0].rstrip(":") in fields) * 1024 / 1e6


def start(checkout: Path, scratch: Path, timeout: float) -> list:
    """Seconds, CPU seconds and peak MB of the main process, and its workers' most private MB."""
    command: list = [
        checkout / ".venv/bin/python",
        checkout / "tools/train.py",
        scratch / "config.py",
    ]
    command += ["--work-dir", tempfile.mkdtemp(dir=scratch)]
    settings = dict(MMXCONN_CACHE=str(scratch / "cache"), PYTHONPATH=str(scratch))
    log, began = scratch / "log", time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, cwd=scratch, env=os.environ | settings,
            start_new_session=True,
        )  # fmt: skip
    try:
        while MARK not in log.read_text() and time.perf_counter() - began < timeout:
            if process.poll() is not None:
                raise SystemExit(f"{checkout} failed:\n{log.read_text()[-3000:]}")
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        private = [megabytes(pid, "smaps_rollup", "Private_Dirty") for pid in children]
        return [
            f"{'over ' * (seconds >= timeout)}{seconds:.1f}",
            f"{sum(map(int, ticks)) / os.sysconf('SC_CLK_TCK'):.1f}",
            f"{megabytes(process.pid, 'status', 'VmHWM'):,.0f}",
            f"{max(private):,.0f}" if private else "",
        ]
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="where the drawn datasets are kept")
    parser.add_argument("--images", type=int, nargs="+", default=[20_000, 118_000])
    parser.add_argument("--image-kb", type=int, default=0, help="pad images; COCO's have 160")
    parser.add_argument("--against", type=Path, help="another checkout, with a .venv")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each start")
    args = parser.parse_args()
    checkouts = [ROOT, args.against.resolve()] if args.against else [ROOT]
    rows: list[list] = []
    for count in args.images:
        root = args.data.resolve() / f"{count}_images_{args.image_kb}_kb"
        if not (root / "boxes.json").exists():
            write_dataset(root, count, args.image_kb)
        size = f"{count:,} images, {(root / 'boxes.json').stat().st_size / 1e6:.0f} MB of JSON"
        for checkout in checkouts:
            with tempfile.TemporaryDirectory() as folder:
                scratch = Path(folder)
                (scratch / "config.py").write_text(CONFIG.format(root=str(root), classes=CLASSES))
                (scratch / "startup_hook.py").write_text(HOOK)
                for which in ("first", "second"):
                    rows.append([size, checkout, which, *start(checkout, scratch, args.timeout)])
                    if rows[-1][3].startswith("over"):
                        break
    header = ["Data", "Checkout", "Start", "Seconds", "CPU seconds", "Peak MB", "A worker's own MB"]
    print(tabulate(rows, header, "github", disable_numparse=True))


if __name__ == "__main__":
    main()

"""What a run or a test says at its end: the scores, the files and the next command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process

from mmxconn.config.plan import Launch, Plan
from mmxconn.console.commands import command
from mmxconn.console.layout import listed
from mmxconn.console.log import tell
from mmxconn.console.scores import headlines, score_tables
from mmxconn.datasets.base import FrameDataset
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.checkpoints import read_meta
from mmxconn.engine.work_dir import FINAL, resumable_checkpoints
from mmxconn.evaluation.thresholds import DEFAULT_THRESHOLD
from mmxconn.names import printable
from mmxconn.training.evaluating import scored_sources
from mmxconn.training.opening import tested_datasets
from mmxconn.training.run import saved_config_path

TRAINED_FILES = {
    FINAL: "the weights at the end",
    "best_det.pth": "the weights with the best box score",
    "best_seg.pth": "the weights with the best mask score",
    "training.png": "the losses and scores of all steps",
}
_NO_THRESHOLDS = (
    f"none, so boxes count from a score of {DEFAULT_THRESHOLD}; "
    "choosing them takes held-out images (val_share), with boxes that the model finds"
)
TESTED_FILES = {
    "report.html": "curves, mistakes and the worst images",
    "scores.json": "these scores",
}


def tell_trained(launch: Launch, scores: Mapping[str, Any], log: Path | None) -> None:
    """`scores` are the last validation's."""
    if not is_main_process():
        return
    folder, config = launch.work_dir, saved_config_path(launch)
    sources = launch.network.source_names if isinstance(launch, Plan) else ()
    if lines := headlines(scores, sources):
        _tell_section("Validation scores", listed(lines, "  "))
    else:
        tell("\nNo validation scores: nothing was held out or found, or the run had finished.")
    if isinstance(launch, Plan):
        weights, can_test = [folder / FINAL], bool(scored_sources(launch.network, "test"))
        files = {folder / name: text for name, text in TRAINED_FILES.items()}
        if "det" in launch.network.tasks:
            thresholds = read_meta(folder / FINAL).get("thresholds", {})
            each = ", ".join(f"{name} {value:.3f}" for name, value in thresholds.items())
            tell(listed({"Thresholds": each or _NO_THRESHOLDS}, most_lines=3))
    else:
        weights = resumable_checkpoints(folder)[-1:]
        can_test = bool(launch.config.get("test_dataloader"))
        files = dict.fromkeys(weights, "the latest weights")
        files |= dict.fromkeys(folder.glob("best_*.pth"), "the weights with the best score")
    files[config] = "the config, complete"
    _tell_files(folder, files | ({log: "the full log"} if log else {}))
    if weights and can_test:
        # The user's own file may name another work dir; the copy names this one.
        is_copy = Path(launch.origin).resolve() != config.resolve()
        flags: list[str | Path] = [] if is_copy else ["--work-dir", folder]
        tell_next("test", config, weights[0], *flags)
    elif weights and launch.has_sources:
        tell_next("predict", weights[0], "YOUR_IMAGES")


def modified_times(folder: Path) -> dict[str, int]:
    """By name. Checkpoints are left out, since a run may be training beside the test."""
    files = (path for path in folder.glob("[!.]*") if ".pth" not in path.name and path.is_file())
    return {path.name: path.stat().st_mtime_ns for path in files} if is_main_process() else {}


def tell_tested(
    runner: MultiTaskRunner,
    checkpoint: str | Path,
    scores: Mapping[str, Any],
    before: Mapping[str, int],
    show_dir: str | Path | None,
) -> None:
    """`before` has the work dir's `modified_times`, by which the test's own files are told."""
    datasets = tested_datasets(runner)
    tell()
    tell(score_tables(scores, {name: _classes(each) for name, each in datasets.items()}))
    folder = Path(runner.cfg.work_dir)
    new = [name for name, time in modified_times(folder).items() if before.get(name) != time]
    files = {folder / name: TESTED_FILES.get(name, "") for name in sorted(new, reverse=True)}
    if show_dir:
        files[Path(show_dir)] = "each image's labels beside its prediction"
    _tell_files(folder, files | {Path(runner.logger.log_file): "the full log"})
    if datasets and Path(checkpoint).is_file():
        example = next(iter(datasets.values())).get_data_info(0)["img_path"]
        tell_next("predict", Path(checkpoint), Path(example))


def tell_next(tool: str, *arguments: str | Path) -> None:
    _tell_section("Next", f"  {command(tool, *arguments)}")


def _classes(frames: FrameDataset) -> Sequence[str]:
    return list(dict.fromkeys(name for task in frames.tasks for name in frames.classes(task)))


def _tell_files(folder: Path, files: Mapping[Path, str]) -> None:
    def name(path: Path) -> str:
        inside = path.absolute().is_relative_to(folder.absolute())
        return str(path.absolute().relative_to(folder.absolute()) if inside else path.absolute())

    present = {name(path): text for path, text in files.items() if path.exists()}
    _tell_section(printable(f"Files in {folder}"), listed(present, "  "))


def _tell_section(title: str, text: str) -> None:
    tell(f"\n{title}", "bold")
    tell(text)

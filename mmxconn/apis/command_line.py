"""The flags that `train` and `test` share. mim runs `train.py -h` first, so this loads no torch."""

import argparse
import os
import sys

from mmengine.config import Config, DictAction

from mmxconn.apis.config_files import load_config
from mmxconn.compat.mim_arguments import gpus_given_to_mim_test
from mmxconn.errors import InputError


def config_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("config", help="a config file")
    parser.add_argument("--work-dir", help="for logs and checkpoints (default: work_dirs/CONFIG)")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=DictAction,
        metavar="KEY=VALUE",
        help="override settings, as in model.precision=fp32 data_root=/datasets",
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    # `mim train` hands its own --gpus on only if the help mentions it.
    parser.add_argument("--gpus", type=int, help="0 is the CPU; more than 1 needs a launcher")
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="pytorch" if "TORCHELASTIC_RUN_ID" in os.environ else "none",
        help="how the processes were started (default: pytorch under torchrun, else none)",
    )
    parser.add_argument("--local-rank", "--local_rank", default="0", help=argparse.SUPPRESS)
    return parser


def config_from(args: argparse.Namespace) -> Config:
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    cfg = load_config(args.config, args.cfg_options, args.work_dir)
    cfg.launcher = args.launcher
    cfg.device = _device(args, cfg.get("device"))
    if cfg.device == "cpu":  # torch's optimisers would start up a GPU that they can see
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    return cfg


def _device(args: argparse.Namespace, configured: str | None) -> str | None:
    gpus = gpus_given_to_mim_test() if args.gpus is None else args.gpus
    if args.launcher == "none" and gpus not in (None, 0, 1):
        raise InputError(
            f"--gpus {gpus} needs a launcher to start a process for each GPU. Add `--launcher "
            f"pytorch` to `mim train` or `mim test`, or run `torchrun --nproc-per-node {gpus} "
            f"{sys.argv[0]} {args.config} ...`"
        )
    device = "cpu" if gpus == 0 else args.device or configured
    if args.launcher != "none" and ":" in str(device):
        raise InputError(
            f"device {device!r} is one GPU, but a launcher gives each process its own. "
            "Choose them with CUDA_VISIBLE_DEVICES."
        )
    return device


def apply_resume(cfg: Config, resume: str | None) -> None:
    """`resume` is a checkpoint, `auto` for the work dir's newest, or None to follow the config."""
    if resume is None and cfg.get("resume"):
        resume = cfg.get("load_from") or "auto"
    cfg.resume = resume is not None
    if resume not in (None, "auto"):
        cfg.resume_from = resume


def turn_on_mixed_precision(cfg: Config) -> None:
    if "sources" not in cfg:
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    elif cfg.model.get("precision") == "fp32":
        cfg.model.precision = "auto"


def limit_iterations(cfg: Config, max_iters: int) -> None:
    """Make each step of the procedure `max_iters` long."""
    if "max_iters" not in cfg.train_cfg:
        raise InputError(
            f"{cfg.filename}: counts epochs; set train_cfg.max_epochs, not --max-iters"
        )
    cfg.train_cfg.max_iters = max_iters
    for step in (cfg.get("single_task") or {}).values():
        if step is not None:
            step.setdefault("train_cfg", {})["max_iters"] = max_iters

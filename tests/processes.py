"""Runs the scripts in tools/ as real processes, without paying for torch's import each time."""

import json
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

from tests.tiny_model import REPO

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("mmxconn.apis.train", "mmxconn.apis.test", "mmxconn.datasets.transforms"),
        *("mmxconn.datasets.registered", "mmseg.models", "mmseg.evaluation", "torch._dynamo"),
    ]
)


def _main(script, arguments, environment, log):
    os.setsid()  # so that a fault can signal the whole job, as a terminal or scheduler does
    os.environ.update(environment)
    with open(log, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    # Undo what being a multiprocessing child has changed.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


class Tool:
    def __init__(self, name, *arguments, **environment):
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115 (lives as long as the object)
        environment = {**os.environ, **{key: str(value) for key, value in environment.items()}}
        job = (str(REPO / "tools" / f"{name}.py"), list(map(str, arguments)), environment)
        self._process = _FORKS.Process(target=_main, args=(*job, self._log.name))
        self._process.start()

    def wait(self, *expected_codes):
        """The output, once the process has ended with one of the codes (by default 0)."""
        self._process.join(300)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        output = self._log.read()
        assert self._process.exitcode in (expected_codes or (0,)), (self._process.exitcode, output)
        return output


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def assert_same_weights(path, other):
    torch.testing.assert_close(weights(path), weights(other), atol=0, rtol=0)


def notes(folder, topic, rank=0):
    lines = Path(folder, f"{topic}_{rank}.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))

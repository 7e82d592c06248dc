"""A transform that notes what the process that runs it has to work with."""

import multiprocessing
import sys
import threading
from pathlib import Path

from mmengine.registry import TRANSFORMS, DefaultScope


@TRANSFORMS.register_module(force=True)
class WorkerProbe:
    def __init__(self, path):
        self.path = path

    def __setstate__(self, state):
        # As NumPy's BLAS does on import. Such a thread can be the one that receives a signal.
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        vars(self).update(state)

    def __call__(self, results):
        method, scope = multiprocessing.get_start_method(), DefaultScope.get_current_instance()
        Path(self.path).write_text(
            f"{method} {scope.scope_name} {'tests.engine.faults' in sys.modules}"
        )
        return results

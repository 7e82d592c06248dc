"""What every script in `tools/` runs inside."""

import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mmxconn.console.lines import complain, is_first_process
from mmxconn.errors import InputError

# torch.cuda stays out: its warnings say why a GPU isn't used.
_UPSTREAM = r"(torch(?!\.cuda$)|torchvision|mmengine|mmcv|mmdet|mmseg|timm|transformers)(\.|$)"
_SECONDS_FOR_THE_FIRST = 5


@contextmanager
def as_tool() -> Iterator[None]:
    """A mistake or Ctrl-C ends the program with a message alone: a traceback would bury it.

    Libraries' warnings are hidden, unless PYTHONWARNINGS or `-W` asks for them.
    """
    if not sys.warnoptions:
        warnings.filterwarnings("ignore", module=_UPSTREAM)
        warnings.filterwarnings("ignore", category=FutureWarning)
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # read as torch is imported
    try:
        yield
    except InputError as error:
        if not is_first_process():
            # If the first process has the same error, the launcher ends this one meanwhile.
            time.sleep(_SECONDS_FOR_THE_FIRST)
        complain(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        if is_first_process():
            complain("Stopped.", style="")
        sys.exit(130)

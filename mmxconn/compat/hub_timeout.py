"""huggingface_hub's HTTP client raises OverflowError for a timeout of more than 24 days.

People set such a value to mean "never", and every download on a new connection then fails.
"""

import os

_DAY = 24 * 3600


def cap_hub_timeouts() -> None:
    """The hub reads them when it is imported."""
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if (seconds := os.environ.get(name, "")).isdecimal() and int(seconds) > _DAY:
            os.environ[name] = str(_DAY)

import os
from pathlib import Path

import pytest

import mmxconn  # noqa: F401 (lets tests import mmdet and mmseg on mmcv-lite)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMXCONN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MMXCONN_DATA"):
        pytest.skip("MMXCONN_DATA does not name a folder of real data")
    return Path(os.environ["MMXCONN_DATA"]).resolve()

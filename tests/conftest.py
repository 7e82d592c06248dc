import os
from pathlib import Path

import pytest
from mmengine.logging import MMLogger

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


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    """A data root with a few drawn scenes in the formats of Caltech and Cityscapes."""
    from mmxconn.datasets.synthetic.files import write_caltech, write_cityscapes

    root = tmp_path_factory.mktemp("streets")
    write_caltech(root / "caltech", train_scenes=10, test_scenes=1)
    write_cityscapes(root / "cityscapes", frames_per_city=3)
    return root


@pytest.fixture(scope="session")
def tiny_config(streets, tmp_path_factory):
    """A user's config file: it inherits from the installed package, and trains in a second."""
    path = tmp_path_factory.mktemp("config") / "tiny.py"
    text = Path(__file__).with_name("tiny_config.py").read_text(encoding="utf-8")
    path.write_text(f"{text}\ndata_root = {str(streets)!r}\n", encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def faulty_config(tiny_config):
    path = tiny_config.with_name("faulty.py")
    path.write_text(
        '_base_ = "tiny.py"\n'
        'custom_imports = dict(imports=["tests.engine.faults"])\n'
        'custom_hooks = [dict(type="FaultHook")]\n'
    )
    return path


@pytest.fixture
def logged(monkeypatch):
    """Returns what mmengine has logged since the last call. Its loggers keep an earlier stdout."""
    lines = []
    handle = MMLogger.callHandlers

    def noting(logger, record):
        lines.append(record.getMessage())
        handle(logger, record)

    def read():
        text, lines[:] = "\n".join(lines), []
        return text

    monkeypatch.setattr(MMLogger, "callHandlers", noting)
    return read

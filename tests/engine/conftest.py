import pytest


@pytest.fixture(scope="session")
def faulty_config(tiny_config):
    path = tiny_config.with_name("faulty.py")
    path.write_text(
        '_base_ = "tiny.py"\n'
        'custom_imports = dict(imports=["tests.engine.faults"])\n'
        'custom_hooks = [dict(type="FaultHook")]\n'
    )
    return path

import pytest
from mmengine.registry import DefaultScope


def current():
    return DefaultScope.get_current_instance().scope_name


def test_nested_scopes_are_left_in_order_even_by_an_error():
    with DefaultScope.overwrite_default_scope("mmdet"):
        with pytest.raises(KeyError), DefaultScope.overwrite_default_scope("mmseg"):
            assert current() == "mmseg"
            DefaultScope.get_instance("a runner's", scope_name="mmxconn")
            with DefaultScope.overwrite_default_scope("mmdet"):
                assert current() == "mmdet"
            with DefaultScope.overwrite_default_scope(None):
                assert current() == "mmxconn"
            raise KeyError
        assert current() == "mmdet"
        assert not DefaultScope.check_instance_created("a runner's")


def test_a_switch_copies_no_scope():
    with DefaultScope.overwrite_default_scope("mmdet"):
        scope = DefaultScope.get_current_instance()
        with DefaultScope.overwrite_default_scope("mmseg"):
            pass
        assert DefaultScope.get_current_instance() is scope

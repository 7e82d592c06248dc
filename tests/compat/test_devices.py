import pytest
import torch
from mmengine.device import get_device
from mmengine.runner import log_processor

from mmxconn.compat.devices import choose_device, running_on
from mmxconn.errors import InputError


@pytest.fixture
def two_gpus(monkeypatch):
    """Returns a list that holds the index of the current GPU."""
    current = [0]

    def exchange(index):
        previous, current[0] = current[0], index
        return previous

    monkeypatch.setattr("mmengine.device.utils.DEVICE", "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "_exchange_device", exchange)
    monkeypatch.setattr(torch.cuda, "_maybe_exchange_device", exchange)
    return current


@pytest.mark.parametrize("found, chosen", [("cpu", "cpu"), ("cuda", "cuda"), ("mps", "cpu")])
def test_the_default_is_a_gpu_but_not_apples(monkeypatch, found, chosen):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", found)
    with running_on(choose_device(None)):
        assert get_device() == chosen
    assert get_device() == found


@pytest.mark.parametrize("name", ["gpu", "0", "", "cuda:2", "cuda:-1", "meta", "xla"])
def test_a_device_that_is_not_there_is_refused_with_those_that_are(two_gpus, name):
    with pytest.raises(InputError, match=f"'{name}' is not available.*cpu, cuda, cuda:0, cuda:1"):
        choose_device(name)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_does_not_become_the_cpu():
    with pytest.raises(InputError, match="'cuda' is not available"):
        choose_device("cuda")


def test_the_cpu_of_a_machine_with_gpus(two_gpus):
    with running_on(choose_device("cpu")):
        assert get_device() == choose_device(None).type == "cpu"
        assert not log_processor.is_cuda_available()
    assert log_processor.is_cuda_available()


def test_the_second_gpu_becomes_the_current_one(two_gpus):
    with running_on(choose_device("cuda:1")):
        assert (get_device(), two_gpus) == ("cuda", [1])
    assert two_gpus == [0]


def test_the_gpu_that_a_launcher_selects_stays_selected(two_gpus):
    with running_on(choose_device(None)):
        two_gpus[0] = 1
    assert two_gpus == [1]

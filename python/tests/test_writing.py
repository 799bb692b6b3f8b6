"""Which targets may be written, and that their libraries learn of it."""

import ctypes as c
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import doorbell
from standins import ON_REAL_GPU, Interface, OldDlpack

ONES = np.ones(4, "u1")


class Unversioned:
    def __init__(self):
        self.items = np.zeros(4, "u1")

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, stream=None):
        return self.items.__dlpack__()


class Foreign(OldDlpack):
    """Its capsule has no deleter, so nothing tells who made it."""

    def __dlpack__(self, *, stream):
        capsule = super().__dlpack__(stream=stream)
        signature = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", c.pythonapi))(capsule, b"dltensor")
        c.c_void_p.from_address(tensor + 56).value = None
        return capsule


def test_an_unversioned_capsule_is_only_read(tmp_path):
    host, device = Unversioned(), Foreign(4)
    ONES.tofile(tmp_path / "ones")
    for write, source, target in [
        (doorbell.download, doorbell.upload(ONES, Interface(4)), host),
        (doorbell.upload, ONES, device),
        (doorbell.load, tmp_path / "ones", device),
    ]:
        with pytest.raises(ValueError, match="read-only"):
            write(source, target)
    assert not doorbell.download(device).any()
    assert not doorbell.upload(host, Interface(4)).get().any()


def test_it_is_written_if_the_array_says_so_in_another_way():
    class Both(Foreign, Interface):
        pass

    class Buffer(bytearray):
        __dlpack_device__ = Unversioned.__dlpack_device__

        def __dlpack__(self, stream=None):
            return np.frombuffer(self, "u1").__dlpack__()

    assert doorbell.download(doorbell.upload(ONES, Both(4)), Buffer(4)) == bytes(ONES)


def test_an_immutable_arrow_array_is_left_alone():
    pyarrow = pytest.importorskip("pyarrow")
    array = pyarrow.array([0, 0, 0, 0], pyarrow.uint8())
    with pytest.raises(ValueError, match="read-only"):
        doorbell.download(doorbell.upload(ONES, Interface(4)), array)
    assert not doorbell.upload(array, Interface(4)).get().any()


def test_each_write_into_an_old_tensor_raises_its_version(monkeypatch):
    tensor_type, written = type("Tensor", (Unversioned,), {"__module__": "torch"}), []
    forward_ad = SimpleNamespace(unpack_dual=lambda _: SimpleNamespace(tangent=None))
    graph = SimpleNamespace(increment_version=written.append)
    torch = SimpleNamespace(
        Tensor=tensor_type,
        is_neg=lambda _: False,
        cuda=SimpleNamespace(is_initialized=lambda: False),
        autograd=SimpleNamespace(forward_ad=forward_ad, graph=graph),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    source, target = tensor_type(), tensor_type()
    source.items[:] = 5
    doorbell.download(doorbell.upload(source, Interface(4)), target)
    assert written == [target] and (target.items == 5).all()


@pytest.mark.skipif(not ON_REAL_GPU, reason="needs a GPU")
@pytest.mark.parametrize("way", ["upload", "view", "load", "download"])
def test_autograd_refuses_a_saved_tensor_that_was_overwritten(way, tmp_path):
    torch = pytest.importorskip("torch")
    device = "cpu" if way == "download" else "cuda"
    weights, buffer = torch.ones(4, device=device, requires_grad=True), torch.ones(4, device=device)
    loss, tens = (weights * buffer).sum(), np.full(4, 10, "f4")
    tens.tofile(tmp_path / "tens")
    {
        "upload": lambda: doorbell.upload(tens, buffer),
        "view": lambda: doorbell.upload(tens[2:], buffer[2:].detach()),
        "load": lambda: doorbell.load(tmp_path / "tens", buffer),
        "download": lambda: doorbell.download(torch.from_numpy(tens).cuda(), buffer),
    }[way]()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.skipif(not ON_REAL_GPU, reason="needs a GPU")
def test_inference_tensors_are_written_and_dual_ones_are_not():
    torch = pytest.importorskip("torch")
    with torch.inference_mode():
        assert doorbell.upload(ONES, torch.zeros(4, dtype=torch.uint8, device="cuda")).all()
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(*torch.zeros(2, 4, device="cuda").clone())
        with pytest.raises(BufferError, match="tangent"):
            doorbell.upload(np.ones(4, "f4"), dual)


@pytest.mark.skipif(not ON_REAL_GPU, reason="needs a GPU")
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_wrapper_around_a_known_library_is_written(library):
    module = pytest.importorskip(library)
    inner = module.zeros(
        4, dtype=module.uint8, **({"device": "cuda"} if library == "torch" else {})
    )
    wrapper = SimpleNamespace(
        __dlpack_device__=inner.__dlpack_device__,
        __dlpack__=lambda stream: inner.__dlpack__(stream=stream),
    )
    doorbell.upload(ONES, wrapper)
    assert inner.all()

"""The frameworks that results can belong to: the real ones on a GPU, or else a stand-in."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from doorbell._item_types import numpy_type
from doorbell._place import GpuPlace, Overlap
from standins import ON_REAL_GPU, Interface, call, current

NAMES = ["torch", "cupy", "jax"] if ON_REAL_GPU else ["stand-in"]


def get(name, monkeypatch):
    """`name` is for `framework=`, `Array` is the class, and `values` reads one without doorbell."""
    if name == "stand-in":
        monkeypatch.setitem(sys.modules, "doorbell._cupy", sys.modules[__name__])
        return SimpleNamespace(name="cupy", Array=Interface, values=_values, address=_address)
    module = pytest.importorskip(name)
    Array, values, address = {
        "torch": lambda: (module.Tensor, _tensors_values, module.Tensor.data_ptr),
        "cupy": lambda: (module.ndarray, module.asnumpy, lambda array: array.data.ptr),
        "jax": lambda: (module.Array, np.asarray, None),
    }[name]()
    return SimpleNamespace(name=name, Array=Array, values=values, address=address)


def _tensors_values(tensor):
    assert tensor.is_cuda
    dtype = numpy_type(str(tensor.dtype).removeprefix("torch."))
    flat = tensor.cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
    return flat.numpy().view(dtype).reshape(tensor.shape)


def _address(array):
    return array.address


def _values(array):
    whole = array.base.get() if isinstance(array, View) else array.get()
    like, offset = array.like, array.address - getattr(array, "base", array).address
    return np.ndarray(like.shape, like.dtype, whole.reshape(-1).view("u1"), offset, array.strides)


class View(Interface):
    def __init__(self, base, offset, like):
        self.base, self.address, self.stream = base, base.address + offset, base.stream
        self.like = np.empty(like.shape, numpy_type(like.dtype))
        self.strides, self.device, self.read_only = like.strides, base.device, False


class OnGpu(GpuPlace):
    def __init__(self, device):
        self.device = device or 0

    def empty(self, shape, dtype):
        array = Interface(shape, numpy_type(dtype), device=self.device)
        with current(self.device):
            call("cuStreamSynchronize", array.stream)
        return array

    view = staticmethod(View)

    def addresses(self, arrays):
        return [array.address for array in arrays]

    def overlap(self):
        return Overlap(self)

"""As much of CuPy as a flow block needs, for the fake driver."""

import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from standins import call

_local = threading.local()


class Stream:
    def __init__(self, ptr=1, owner=None):
        self.ptr, self.owner = ptr, owner

    @classmethod
    def from_external(cls, stream):
        return cls(stream.__cuda_stream__()[1], stream)

    def synchronize(self):
        pass

    def __enter__(self):
        _local.stream = self

    def __exit__(self, *_):
        del _local.stream


def get_current_stream():
    return getattr(_local, "stream", Stream())


class ndarray:
    def __init__(self, shape, dtype, data):
        self.shape, self.dtype, self.data = shape, np.dtype(dtype), data
        self.nbytes = int(np.prod(shape)) * self.dtype.itemsize
        assert self.nbytes <= data.mem.size - data.offset

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, part):
        start, stop, _ = part.indices(len(self))
        data = MemoryPointer(self.data.mem, self.data.offset + start * self.nbytes // len(self))
        return ndarray((stop - start, *self.shape[1:]), self.dtype, data)

    def get(self):
        out, stream = np.empty(self.shape, self.dtype), get_current_stream().ptr
        call("cuMemcpyDtoHAsync_v2", out.ctypes.data, self.data.ptr, self.nbytes, stream)
        call("cuStreamSynchronize", stream)
        return out

    def copy(self):
        return ndarray(self.shape, self.dtype, MemoryPointer(UnownedMemory(0, self.nbytes), 0))


def copyto(target, source):
    assert (target.shape, target.dtype) == (source.shape, source.dtype)
    stream = get_current_stream().ptr
    call("cuMemcpyDtoDAsync_v2", target.data.ptr, source.data.ptr, source.nbytes, stream)


def UnownedMemory(ptr, size, owner=None, device=0):
    return SimpleNamespace(ptr=ptr, size=size, owner=owner)


def MemoryPointer(mem, offset):
    return SimpleNamespace(mem=mem, offset=offset, ptr=mem.ptr + offset)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda stream: None)


cuda = SimpleNamespace(
    Device=nullcontext,
    MemoryPointer=MemoryPointer,
    Stream=Stream,
    UnownedMemory=UnownedMemory,
    get_current_stream=get_current_stream,
    runtime=SimpleNamespace(getDevice=lambda: 0),
)

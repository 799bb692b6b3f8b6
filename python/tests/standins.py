"""Arrays that speak DLPack or `__cuda_array_interface__`, on the driver alone.

They need neither CuPy nor PyTorch, so they run on the fake driver as well as on a real one.
"""

import ctypes as c
import functools
import os
import weakref
from contextlib import contextmanager

import numpy as np

ON_REAL_GPU = os.environ.get("DOORBELL_TEST_GPU") == "1"


@functools.cache
def driver():
    library = c.CDLL(os.environ.get("DOORBELL_LIBCUDA") or "libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


def call(name, *args):
    words = [c.c_uint64(arg) if isinstance(arg, int) else arg for arg in args]
    assert (code := getattr(driver(), name)(*words)) == 0, f"{name} gave {code}"


def make(name, *args):
    made = c.c_uint64()
    call(name, c.byref(made), *args)
    return made.value


def fake(command):
    driver().fake_control.restype = c.c_char_p
    return driver().fake_control(command.encode()).decode()


@functools.cache
def context(device):
    return make("cuDevicePrimaryCtxRetain", device)


@contextmanager
def current(device):
    wanted, before = context(device), make("cuCtxGetCurrent")
    call("cuCtxSetCurrent", wanted)
    try:
        yield
    finally:
        call("cuCtxSetCurrent", before)


def memory_type(address):
    """1 for pinned memory, 2 for the device's, and 0 for what the driver does not know."""
    kind = c.c_uint()
    answers = (c.c_void_p * 1)(c.addressof(kind))
    with current(0):
        call("cuPointerGetAttributes", 1, (c.c_int * 1)(2), answers, address)
    return kind.value


def free(device, address, stream):
    with current(device):
        call("cuStreamSynchronize", stream)
        call("cuMemFree_v2", address)
        call("cuStreamDestroy_v2", stream)


class DeviceArray:
    """Zeros, with a non-blocking stream of their own that plays the framework's current one."""

    def __init__(self, shape, dtype=np.uint8, *, strides=None, device=0, read_only=False):
        self.like = np.empty(shape, dtype)
        self.nbytes = self.like.nbytes
        self.strides, self.device, self.read_only = strides, device, read_only
        with current(device):
            self.address = make("cuMemAlloc_v2", max(self.like.nbytes, 1))
            self.stream = make("cuStreamCreateWithPriority", 1, 0)
        weakref.finalize(self, free, device, self.address, self.stream).atexit = False
        self.fill_later(0)

    def fill_later(self, byte):
        """Queues a fill. The fake runs it only when something waits for it."""
        with current(self.device):
            call("cuMemsetD8Async", self.address, byte, max(self.like.nbytes, 1), self.stream)

    def get(self):
        out = np.empty_like(self.like)
        with current(self.device):
            if out.nbytes:
                call("cuMemcpyDtoHAsync_v2", out.ctypes.data, self.address, out.nbytes, self.stream)
            call("cuStreamSynchronize", self.stream)
        return out


class Interface(DeviceArray):
    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.like.shape,
            "typestr": self.like.dtype.str,
            "descr": self.like.dtype.descr,
            "strides": self.strides,
            "data": (self.address if self.like.size else 0, self.read_only),
            "stream": self.stream,
        }


class Dlpack(DeviceArray):
    """Has NumPy export an array at the device's address, and then corrects the device in it."""

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream, max_version=None):
        with current(self.device):
            event = make("cuEventCreate", 2)
            call("cuEventRecord", event, self.stream)
            call("cuStreamWaitEvent", stream, event, 0)
            call("cuEventDestroy_v2", event)
        memory = (c.c_char * (self.like.nbytes * 2)).from_address(self.address)
        view = np.ndarray(self.like.shape, self.like.dtype, memory, strides=self.strides)
        view.flags.writeable = not self.read_only
        capsule = view.__dlpack__(max_version=max_version)
        name, offset = (b"dltensor_versioned", 40) if max_version else (b"dltensor", 8)
        pointer_of = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
            ("PyCapsule_GetPointer", c.pythonapi)
        )
        (c.c_int32 * 2).from_address(pointer_of(capsule, name) + offset)[:] = 2, self.device
        return capsule


class OldDlpack(Dlpack):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


def random_array(shape, dtype=np.uint8, seed=0):
    size = np.empty(shape, dtype).nbytes
    data = bytearray(np.random.default_rng(seed).bytes(size))
    return np.frombuffer(data, dtype).reshape(shape)

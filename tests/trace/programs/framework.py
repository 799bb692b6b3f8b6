"""Stands in for a framework. A test installs it as `torch`."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

driver = ctypes.CDLL("libcuda.so.1")
context, module, kernel = c_void_p(), c_void_p(), c_void_p()
ARGUMENTS = (kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)


def attach():
    assert driver.cuCtxSetCurrent(context) == 0


def launch():
    assert driver.cuLaunchKernel(*ARGUMENTS) == 0


def backward():
    launch()
    ctypes.CDLL("./autograd.so").launch_on_own_thread(context, kernel)


def churn():
    memory = c_void_p()
    assert driver.cuMemAlloc_v2(byref(memory), c_size_t(1 << 20)) == 0
    assert driver.cuCtxSynchronize() == 0
    # Through the preloaded library that makes it slow.
    assert ctypes.CDLL(None).cuMemFree_v2(memory) == 0


assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
attach()
assert driver.cuModuleLoadDataEx(byref(module), b".version 6.3 .entry empty()", 0, None, None) == 0
assert driver.cuModuleGetFunction(byref(kernel), module, b"empty") == 0

"""pinned_empty."""

import numpy as np
import pytest

import doorbell
from standins import Interface, call, current, memory_type


@pytest.mark.parametrize(
    "arguments",
    [
        (5,),
        ((),),
        (0, "f4"),
        (np.int64(3), bool),
        (np.array(3), "S"),
        (np.array([2, 3]), "M8[s]"),
        ([2, 3], "i2", "F"),
        (3, ("i2", 2)),
        (2, [("x", "f4"), ("n", "u1")]),
        ((3, 1 << 20), "f4"),
    ],
)
def test_it_is_numpy_empty_in_pinned_memory(arguments):
    ours, theirs = doorbell.pinned_empty(*arguments), np.empty(*arguments)
    assert (type(ours), ours.shape, ours.dtype) == (np.ndarray, theirs.shape, theirs.dtype)
    assert ours.flags.writeable and ours.flags.aligned
    if ours.size:
        assert ours.strides == theirs.strides
        assert memory_type(ours.ctypes.data) == memory_type(ours.ctypes.data + ours.nbytes - 1) == 1


def test_the_last_view_frees_it():
    view = doorbell.pinned_empty(4 << 20, "u1")[100:].view("i4")
    view[:] = 3
    address = view.ctypes.data
    assert memory_type(address) == 1
    del view
    assert memory_type(address) == 0


@pytest.mark.parametrize("size", [100, 4 << 20])
def test_a_copy_that_another_library_queued_outlives_the_array(size):
    pinned, array = doorbell.pinned_empty(size, "u1"), Interface(size)
    pinned[:] = 3
    with current(0):
        call("cuMemcpyHtoDAsync_v2", array.address, pinned.ctypes.data, size, array.stream)
    del pinned
    assert (array.get() == 3).all()


@pytest.mark.fake
def test_memory_that_the_gpu_may_still_be_using_is_not_freed(program):
    code = """
        addresses = [doorbell.pinned_empty(100, "u1").ctypes.data for _ in range(2)]
        print(*map(memory_type, addresses))
    """
    assert program(code, FAKE_CUDA_FAIL="cuCtxSynchronize 0 1 999").split() == ["1", "0"]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"shape": -1}, ValueError),
        ({"shape": (-1, -1)}, ValueError),
        ({"shape": 1.5}, TypeError),
        ({"shape": (1 << 40, 1 << 40)}, ValueError),
        ({"shape": 1 << 50}, MemoryError),
        ({"shape": 1, "dtype": object}, TypeError),
        ({"shape": 1, "order": "X"}, ValueError),
        ({"shape": 1, "device": 99}, ValueError),
        ({"shape": 1, "device": -1}, ValueError),
    ],
)
def test_bad_arguments_raise(arguments, error):
    with pytest.raises(error):
        doorbell.pinned_empty(**arguments)


@pytest.mark.fake
@pytest.mark.parametrize("size", [100, 4 << 20])
def test_it_outlives_a_copy_that_is_queued_on_another_gpu(program, size):
    code = f"""
        pinned, array = doorbell.pinned_empty({size}, "u1", device=0), Interface({size}, device=1)
        pinned[:] = 3
        with current(1):
            call("cuMemcpyHtoDAsync_v2", array.address, pinned.ctypes.data, {size}, array.stream)
        del pinned
        assert (array.get() == 3).all()
    """
    program(code, "two-gpus")


@pytest.mark.fake
def test_freeing_it_opens_no_other_gpu(program):
    code = """
        fake("log")
        doorbell.pinned_empty(100, "u1")
        print(fake("log").split().count("cuCtxSynchronize"))
    """
    assert program(code, "two-gpus") == "1\n"


@pytest.mark.fake
def test_on_wsl2_the_device_sees_it_at_its_host_address(program):
    code = """
        pinned = doorbell.pinned_empty(4 << 20, "u1")
        with current(0):
            assert make("cuMemHostGetDevicePointer_v2", pinned.ctypes.data, 0) == pinned.ctypes.data
    """
    program(code, "wsl2")

"""upload and download."""

import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import doorbell
from standins import Dlpack, Interface, OldDlpack, fake, make, random_array

MIB = 1 << 20
every_protocol = pytest.mark.parametrize("Array", [Dlpack, OldDlpack, Interface])


@every_protocol
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (5, 1, 7), (3 * MIB + 1,)])
@pytest.mark.parametrize("dtype", ["u1", "?", "f2", "i4", "c8"])
def test_bytes_arrive_both_ways(Array, shape, dtype):
    source, target = random_array(shape, dtype), Array(shape, dtype)
    assert doorbell.upload(source, target) is target
    assert target.get().tobytes() == source.tobytes()
    back = np.zeros(shape, dtype)
    assert doorbell.download(target, back) is back
    new = doorbell.download(target)
    assert (new.shape, new.dtype) == (shape, dtype)
    assert back.tobytes() == new.tobytes() == source.tobytes()


@every_protocol
@pytest.mark.parametrize("size", [100, 2 * MIB])
def test_copies_follow_the_arrays_stream(Array, size):
    array = Array(size)
    array.fill_later(7)
    assert (doorbell.download(array) == 7).all()
    array.fill_later(8)
    doorbell.upload(np.full(size, 9, np.uint8), array)
    assert (array.get() == 9).all()


@every_protocol
def test_any_order_of_axes_copies_if_both_have_it(Array):
    source = random_array((2, 3, 4), "i4").transpose(1, 2, 0)
    target = Array(source.shape, "i4", strides=source.strides)
    doorbell.upload(source, target)
    assert np.array_equal(doorbell.download(target), source)
    with pytest.raises(ValueError, match="stores its axes in the order"):
        doorbell.upload(np.ascontiguousarray(source), target)


def test_the_host_side_may_be_a_buffer_or_speak_dlpack():
    class HostTensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    array, buffer, tensor = doorbell.upload(b"abc", Dlpack(3)), bytearray(3), np.zeros(3, "u1")
    doorbell.download(array, buffer)
    doorbell.download(array, HostTensor(tensor))
    assert buffer == tensor.tobytes() == b"abc"


def test_padding_between_fields_is_no_field():
    padded = np.dtype([("flag", "u1"), ("x", "f8")], align=True)
    source = random_array(5, padded)
    found = doorbell.download(doorbell.upload(source, Interface(5, padded)))
    assert found.dtype == padded and found.tobytes() == source.tobytes()


def test_records_copy_and_their_fields_must_agree():
    point = np.dtype([("x", "f4"), ("n", "i4")])
    source = random_array(5, point)
    assert doorbell.upload(source, Interface(5, point)).get().tobytes() == source.tobytes()
    with pytest.raises(TypeError, match="Nothing is converted"):
        doorbell.upload(source, Interface(5, [("x", "i4"), ("n", "f4")]))


@every_protocol
@pytest.mark.parametrize(
    ("host", "error", "words"),
    [
        (np.ones(5, "f4"), ValueError, "has shape"),
        (np.ones((2, 2), "f4"), ValueError, "has shape"),
        (np.ones(4, "i4"), TypeError, "int32"),
        (np.ones(4, np.dtype("f4").newbyteorder()), TypeError, "Nothing is converted"),
        (np.ones(4, object), TypeError, "Python objects"),
        (np.ones(8, "f4")[::2], ValueError, "not contiguous"),
        (np.ones(4, "f4")[::-1], ValueError, "not contiguous"),
        (np.ma.ones(4, "f4"), TypeError, "mask"),
        ([1.0] * 4, TypeError, "builtins.list"),
    ],
)
def test_a_wrong_host_array_is_refused_and_nothing_is_written(Array, host, error, words):
    array = Array(4, "f4")
    with pytest.raises(error, match=words):
        doorbell.upload(host, array)
    with pytest.raises(error, match=words):
        doorbell.download(array, host)
    assert not array.get().any() and np.all(host)


@every_protocol
def test_a_wrong_gpu_array_is_refused(Array):
    host = np.ones(4, "f4")
    for strides in [(8,), (0,)]:
        with pytest.raises(ValueError, match="target is not contiguous"):
            doorbell.upload(host, Array(4, "f4", strides=strides))
    with pytest.raises(TypeError, match="target must be on a CUDA device"):
        doorbell.upload(host, host.copy())
    with pytest.raises(TypeError, match="source must be in host memory"):
        doorbell.upload(Array(4, "f4"), Array(4, "f4"))


@pytest.mark.parametrize("Array", [Dlpack, Interface])
def test_read_only_memory_is_a_source_and_never_a_target(Array):
    frozen = Array(3, read_only=True)
    assert not doorbell.download(frozen).any()
    with pytest.raises(ValueError, match="read-only"):
        doorbell.upload(b"abc", frozen)
    for target in [b"abc", np.frombuffer(b"abc", "u1")]:
        with pytest.raises(ValueError, match="read-only"):
            doorbell.download(Array(3), target)


def test_an_address_that_is_no_gpus_is_refused():
    array, host = Interface(8), np.zeros(8, "u1")
    array.get()
    array.address = host.ctypes.data
    with pytest.raises(ValueError, match="no GPU's memory"):
        doorbell.upload(np.ones(8, "u1"), array)


def test_a_stream_that_is_being_captured_is_an_error(program):
    program("""
        array = Interface(4 << 20)
        doorbell.download(array)
        with current(0):
            call("cuStreamBeginCapture_v2", array.stream, 2)
        with pytest.raises(doorbell.Error, match="CAPTURE"):
            doorbell.download(array)
    """)


def test_the_callers_context_stays_current():
    array = Dlpack(2 * MIB)
    before = make("cuCtxGetCurrent")
    doorbell.download(array)
    assert make("cuCtxGetCurrent") == before


def test_a_call_is_named_documented_and_pickled_as_a_function_is():
    assert list(inspect.signature(doorbell.upload).parameters) == ["source", "target"]
    assert doorbell.upload.__name__ == "upload" and "Copies" in doorbell.upload.__doc__
    assert pickle.loads(pickle.dumps(doorbell.upload)) is doorbell.upload


def test_no_reference_is_kept():
    host, array = np.zeros(4, "u1"), Interface(4)
    before = sys.getrefcount(host), sys.getrefcount(array)
    doorbell.upload(host, array)
    doorbell.download(array, host)
    assert (sys.getrefcount(host), sys.getrefcount(array)) == before


def test_threads_copy_at_once():
    def round_trip(seed):
        source = random_array(3 * MIB, seed=seed)
        return np.array_equal(doorbell.download(doorbell.upload(source, Dlpack(3 * MIB))), source)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trip, range(12)))


@pytest.mark.parametrize("copy", ["upload", "download", "load"])
def test_a_copy_that_waits_lets_other_threads_run(program, copy):
    """The stream is held until another thread, which needs the GIL, releases it."""
    program(f"""
        import threading
        array, host, gate = Interface(4), np.zeros(4, "u1"), doorbell.pinned_empty(1, "u4")
        doorbell.upload(host, array)
        gate[0] = 0
        with current(0):
            seen_at = make("cuMemHostGetDevicePointer_v2", gate.ctypes.data, 0)
            call("cuStreamWaitValue32_v2", array.stream, seen_at, 1, 0)
        threading.Timer(0.2, gate.fill, [1]).start()
        arguments = dict(upload=(host, array), download=(array, host), load=("/dev/zero", array))
        doorbell.{copy}(*arguments["{copy}"])
        assert gate[0] == 1
    """)


@pytest.mark.fake
def test_pinned_memory_goes_in_one_dma():
    host, array = doorbell.pinned_empty(8 * MIB, "u1"), Interface(8 * MIB)
    doorbell.upload(host, array)
    fake("log")
    doorbell.upload(host, array)
    assert [name for name in fake("log").split() if "Memcpy" in name] == ["cuMemcpyHtoDAsync_v2"]


@pytest.mark.fake
def test_a_driver_failure_is_an_exception_and_the_next_copy_works():
    source, array = random_array(4 * MIB), Interface(4 * MIB)
    fake("fail cuMemcpyHtoD 0 1 1")
    with pytest.raises(doorbell.Error, match="cuMemcpyHtoDAsync failed"):
        doorbell.upload(source, array)
    assert np.array_equal(doorbell.upload(source, array).get(), source)


@pytest.mark.fake
@pytest.mark.parametrize("profile", ["two-gpus", "wsl2", "nano", "orin"])
def test_other_machines(program, profile):
    code = f"""
        source = doorbell.pinned_empty(3 << 20, "u1")
        source[:] = random_array(3 << 20)
        for Array in Dlpack, Interface:
            array = Array(3 << 20, device={int(profile == "two-gpus")})
            assert np.array_equal(doorbell.download(doorbell.upload(source, array)), source)
    """
    program(code, profile)


@pytest.mark.fake
def test_without_a_driver_it_imports_and_then_says_what_is_missing(program):
    code = """
        with pytest.raises(doorbell.Error) as caught:
            doorbell.pinned_empty(1)
        print(caught.value)
    """
    assert "Install the NVIDIA driver" in program(code, DOORBELL_LIBCUDA="/nonexistent.so")
    assert "NO_DEVICE" in program(code, "no-device")

"""upload_async and download_async."""

import gc
import weakref

import numpy as np
import pytest

import doorbell
from standins import Dlpack, Interface, fake, random_array


@pytest.mark.parametrize("Array", [Dlpack, Interface])
@pytest.mark.parametrize("size", [0, 100, 3 << 20])
def test_copies_take_their_place_in_the_stream(Array, size):
    source, array = random_array(size), Array(size)
    array.fill_later(1)
    up = doorbell.upload_async(source, array)
    down = doorbell.download_async(array)
    array.fill_later(2)
    assert np.array_equal(down.wait(), source) and down.wait() is down.wait()
    assert up.wait() is array and up.is_done() and (array.get() == 2).all()


@pytest.mark.parametrize("empty", ["np.empty", "doorbell.pinned_empty"])
def test_they_return_while_the_stream_is_held(program, empty):
    program(f"""
        array, gate = Interface(2 << 20), doorbell.pinned_empty(1, "u4")
        source, back = {empty}(2 << 20, "u1"), {empty}(2 << 20, "u1")
        doorbell.upload_async(source, array).wait()
        gate[0], source[:], back[:] = 0, 7, 0
        with current(0):
            seen_at = make("cuMemHostGetDevicePointer_v2", gate.ctypes.data, 0)
            call("cuStreamWaitValue32_v2", array.stream, seen_at, 1, 0)
        tickets = doorbell.upload_async(source, array), doorbell.download_async(array, back)
        held = not any(ticket.is_done() for ticket in tickets) and not back.any()
        gate[0] = 1
        assert held and (tickets[1].wait() == 7).all()
    """)


def test_a_dropped_ticket_keeps_its_source_until_a_later_call_finds_it_done():
    source, array = random_array(2 << 20).copy(), Interface(2 << 20)
    alive = weakref.ref(source)
    doorbell.upload_async(source, array)
    del source
    gc.collect()
    assert alive() is not None and np.array_equal(array.get(), random_array(2 << 20))
    while alive() is not None:
        doorbell.download_async(array).wait()


def test_a_program_may_end_with_copies_queued(program):
    program("doorbell.download_async(Interface(8 << 20))")


def test_mistakes_raise_at_once():
    with pytest.raises(ValueError, match="has shape"):
        doorbell.upload_async(np.ones(3, "u1"), Interface(4))
    with pytest.raises(ValueError, match="read-only"):
        doorbell.download_async(Interface(3), b"abc")


@pytest.mark.fake
def test_a_copy_that_cannot_be_queued_raises_and_the_next_works():
    source, array = random_array(4 << 20), Interface(4 << 20)
    fake("fail cuMemcpyHtoD 0 1 1")
    with pytest.raises(doorbell.Error, match="cuMemcpyHtoDAsync failed"):
        doorbell.upload_async(source, array)
    assert np.array_equal(doorbell.upload_async(source, array).wait().get(), source)

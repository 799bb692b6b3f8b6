"""A forked child raises, and never hangs."""

import threading

import numpy as np
import pytest

import doorbell
from forking import in_child
from standins import Dlpack, Interface


def test_every_call_raises_while_other_threads_hold_the_locks():
    host, arrays = np.zeros(4 << 20, "u1"), [Dlpack(4 << 20), Interface(4 << 20)]
    pinned, stop = [doorbell.pinned_empty(4 << 20, "u1")], threading.Event()

    def copy():
        while not stop.is_set():
            doorbell.upload(host, arrays[1])

    def child():
        for array in arrays:
            for function, *arguments in [
                (doorbell.upload, pinned[0], array),
                (doorbell.download, array),
                (doorbell.load, "/dev/zero", array),
                (doorbell.pinned_empty, 1),
                (doorbell.upload_async, pinned[0], array),
                (doorbell.to_device, host),
                (doorbell.to_host, array),
                (next, doorbell.prefetch([host])),
            ]:
                with pytest.raises(doorbell.Error, match="forked child"):
                    function(*arguments)
        del arguments
        pinned.clear()

    threads = [threading.Thread(target=copy) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(3):
            in_child(child)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    pinned[0][:] = 5
    assert (doorbell.upload(pinned[0], arrays[0]).get() == 5).all()


def test_a_child_may_use_the_gpu_if_its_parent_has_not(program):
    program("""
        from forking import in_child
        in_child(lambda: doorbell.pinned_empty(1))
    """)


def test_a_child_can_exit_normally(program):
    program("""
        import os, signal, sys
        pinned, array = doorbell.pinned_empty(4 << 20, "u1"), Dlpack(4 << 20)
        doorbell.upload(pinned, array)
        if os.fork() == 0:
            signal.alarm(20)
            sys.exit(0)
        assert os.wait()[1] == 0
    """)

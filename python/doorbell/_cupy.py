"""CuPy's arrays, streams and memory pool."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cupy

from ._item_types import ItemType, numpy_type
from ._layout import Layout
from ._place import GpuPlace, Overlap

ARRAY = cupy.ndarray
HAS_STREAMS = True


def current_stream(device: int) -> int:
    return int(cupy.cuda.get_current_stream(device).ptr)


def layout(array: Any) -> Layout:
    data, strides = array.data, None if array.flags.c_contiguous else array.strides
    after = data.device_id, current_stream(data.device_id)
    return Layout(data.ptr, array.shape, strides, array.dtype, array.itemsize, True, array, *after)


def compact(array: Any) -> Any:
    with array.device:
        return array.copy("C")


class OnGpu(GpuPlace):
    def __init__(self, device: int | None) -> None:
        self.device = cupy.cuda.runtime.getDevice() if device is None else device
        if self.device >= (count := cupy.cuda.runtime.getDeviceCount()):
            raise ValueError(f"there is no device {device}: CuPy sees {count}")

    def empty(self, shape: tuple[int, ...], dtype: ItemType) -> Any:
        with cupy.cuda.Device(self.device):
            return cupy.empty(shape, numpy_type(dtype))

    def view(self, buffer: Any, offset: int, like: Layout) -> Any:
        return cupy.ndarray(like.shape, numpy_type(like.dtype), buffer.data + offset, like.strides)

    def addresses(self, arrays: Sequence[Any]) -> list[int]:
        return [array.data.ptr for array in arrays]

    def stream(self) -> int:
        return current_stream(self.device)

    def adopt(self, leaf: Any) -> Any:
        if not isinstance(leaf, cupy.ndarray):
            return super().adopt(leaf)
        with cupy.cuda.Device(self.device):
            return cupy.asarray(leaf)

    def overlap(self) -> Overlap:
        return _Overlap(self)


@functools.cache
def _side_stream(device: int) -> Any:
    """There is one, since the pool caches memory for each stream that has had any."""
    with cupy.cuda.Device(device):
        return cupy.cuda.Stream(non_blocking=True)


class _Lease:
    """What the arrays over some memory refer to, and so the last of them drops."""


class _Overlap(Overlap):
    """CuPy's pool gives freed memory to the next array in the stream that it was allocated in.

    So the side stream waits for the consumer's before memory goes back.
    """

    def __init__(self, place: OnGpu) -> None:
        super().__init__(place)
        self._device, self._side = place.device, _side_stream(place.device)
        self._allocate = cupy.cuda.get_allocator()
        self._first = cupy.cuda.get_current_stream(place.device)
        self._consumers = {self._first.ptr: self._first}

    def adopt_thread(self) -> None:
        cupy.cuda.Device(self._device).use()
        self._first.use()

    @contextmanager
    def aside(self) -> Iterator[None]:
        with cupy.cuda.Device(self._device), self._side, cupy.cuda.using_allocator(self._lease):
            yield

    def hand_over(self, arrays: Sequence[Any]) -> None:
        stream = cupy.cuda.get_current_stream(self._device)
        self._consumers = {**self._consumers, stream.ptr: stream}

    def mark(self) -> Callable[[], object]:
        wait: Callable[[], object] = self._record(
            cupy.cuda.get_current_stream(self._device)
        ).synchronize
        return wait

    def _record(self, stream: Any) -> Any:
        with cupy.cuda.Device(self._device):
            return stream.record(cupy.cuda.Event(block=True, disable_timing=True))

    def _lease(self, size: int) -> Any:
        memory, lease = self._allocate(size), _Lease()
        if size == 0:
            return memory
        weakref.finalize(lease, self._give_back, memory).atexit = False
        leased = cupy.cuda.UnownedMemory(memory.ptr, size, lease, self._device)
        return cupy.cuda.MemoryPointer(leased, 0)

    def _give_back(self, _memory: object) -> None:
        for stream in self._consumers.values():
            self._side.wait_event(self._record(stream))

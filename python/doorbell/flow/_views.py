"""Making arrays of a block's windows, and calling its code. The runtime's threads call these."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._pinned import host_bytes
from ._port import Port

Work = Callable[..., object]


class OnGpu:
    """Gives `work` CuPy arrays, with the block's stream current."""

    def __init__(self, work: Work, ports: Sequence[Port], device: int) -> None:
        import cupy

        self._cupy, self._work, self._ports, self._device = cupy, work, ports, device
        self._streams: dict[int, Any] = {}
        self.rings: Sequence[object] = ()
        # What the caller has queued, such as a filter's taps, is ready when the block first works.
        with cupy.cuda.Device(device):
            cupy.cuda.get_current_stream().synchronize()

    def add_stream(self, stream: _native.Stream) -> None:
        cuda = self._cupy.cuda
        if hasattr(cuda.Stream, "from_external"):
            wrapped = cuda.Stream.from_external(stream)
        else:
            wrapped = cuda.ExternalStream(stream.handle, self._device)
            wrapped.owner = stream
        self._streams[stream.handle] = wrapped

    def work(self, windows: Sequence[tuple[int, int]], stream: int) -> None:
        """Each window is an address and a number of items."""
        cupy, views = self._cupy, []
        for (address, items), port, ring in zip(windows, self._ports, self.rings, strict=True):
            dtype = port.dtype
            memory = cupy.cuda.UnownedMemory(address, items * dtype.itemsize, ring, self._device)
            pointer = cupy.cuda.MemoryPointer(memory, 0)
            views.append(cupy.ndarray((items, *dtype.shape), dtype.base, pointer))
        with self._streams[stream]:
            result = self._work(*views)
        # `lambda x, y: x * 2` would pass on whatever the ring held. `out=y` returns a view.
        if isinstance(result, cupy.ndarray) and not any(
            result.data.mem is view.data.mem for view in views
        ):
            raise TypeError("work returned a new array; write into the output, as in y[:] = ...")

    def close(self) -> None:
        """CuPy caches temporary arrays by stream, and would keep those of ours for good."""
        with self._cupy.cuda.Device(self._device):
            for stream in self._streams.values():
                self._cupy.get_default_memory_pool().free_all_blocks(stream)


class OnCpu:
    """Gives `work` NumPy arrays, of which the inputs are read-only."""

    def __init__(self, work: Work, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._work, self._ports, self._inputs = work, [*inputs, *outputs], len(inputs)
        self.rings: Sequence[object] = ()

    def work(self, windows: Sequence[tuple[int, int]]) -> int | None:
        """Each window is an address and a size. Gives how many items the only output has."""
        views = []
        for index, (address, size) in enumerate(windows):
            dtype = self._ports[index].dtype
            memory = host_bytes(address, size, self.rings[index], index >= self._inputs)
            views.append(memory.view(dtype.base).reshape(-1, *dtype.shape))
        result: Any = self._work(*views)
        outputs = views[self._inputs :]
        if result is None or not outputs or any(result is view for view in outputs):
            return None
        if len(outputs) > 1 or not isinstance(result, int | np.integer):
            raise TypeError(
                "work must write into its outputs, and return None or, if it has only one, the "
                "number of items in it"
            )
        if not 0 <= result <= len(outputs[0]):
            raise ValueError(f"work gave {result} items, with room for {len(outputs[0])}")
        return operator.index(result)

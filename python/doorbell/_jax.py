"""JAX's arrays. They are immutable, so the module writes only to new ones that nobody has seen."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from ._arrays import on_gpu, on_host, own_stream
from ._item_types import ItemType, numpy_type
from ._layout import Layout
from ._place import GpuPlace, Overlap

HAS_STREAMS = False

Kind = tuple[tuple[int, ...], np.dtype[Any]]


def layout(array: Any) -> Layout | None:
    """None unless it is on one device, in C order, and its items are numbers of whole bytes."""
    if len(devices := array.devices()) > 1 or not isinstance(array.dtype, np.dtype):
        return None
    if next(iter(devices)).platform == "cpu":
        return on_host(np.asarray(array), "array")
    if jax.dtypes.itemsize_bits(array.dtype) < 8:
        return None
    return found if (found := on_gpu(array, "array")).is_in_c_order() else None


@functools.cache
def _zeros(device: Any) -> Any:
    """Each call of a compiled function gives a new buffer, of which JAX has no copy on the host."""
    if device is None:
        return jax.jit(jax.numpy.zeros, static_argnums=(0, 1))
    sharding = jax.sharding.SingleDeviceSharding(device)
    return jax.jit(jax.numpy.zeros, static_argnums=(0, 1), out_shardings=sharding)


class OnGpu(GpuPlace):
    has_views = False

    def __init__(self, device: int | None) -> None:
        gpus = {gpu.local_hardware_id: gpu for gpu in jax.local_devices(backend="gpu")}
        if device is not None and device not in gpus:
            raise ValueError(f"there is no device {device}: JAX sees {len(gpus)}")
        # As with `device_put`, arrays are committed only to a device that was named.
        self.named = None if device is None else gpus[device]
        default = jax.config.jax_default_device
        self.gpu = self.named or (default if default in gpus.values() else gpus[min(gpus)])
        self.device = self.gpu.local_hardware_id
        self.spares: list[Any] = []
        self.made: Counter[Kind] = Counter()

    def empty(self, shape: tuple[int, ...], dtype: ItemType) -> Any:
        kind = shape, numpy_type(dtype)
        self.made[kind] += 1
        for index, spare in enumerate(self.spares):
            if (spare.shape, spare.dtype) == kind:
                return self.spares.pop(index)
        return self.zeros(kind)

    def zeros(self, kind: Kind) -> Any:
        if jax.dtypes.itemsize_bits(kind[1]) < 8:
            raise TypeError(f"JAX packs items of {kind[1]}; use jax.device_put")
        with jax.default_device(self.gpu):
            return _zeros(self.named)(*kind)

    def addresses(self, arrays: Sequence[Any]) -> list[int]:
        return [array.unsafe_buffer_pointer() for array in jax.block_until_ready(list(arrays))]

    def stream(self) -> int:
        return own_stream(self.device)

    def stored_type(self, dtype: ItemType) -> ItemType:
        stored: ItemType = jax.dtypes.canonicalize_dtype(numpy_type(dtype))
        return stored

    def adopt(self, leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return super().adopt(leaf)
        is_on_host = all(device.platform == "cpu" for device in leaf.devices())
        return jax.device_put(leaf, self.gpu) if self.named or is_on_host else leaf

    def overlap(self) -> Overlap:
        return _Overlap(self)


class _Overlap(Overlap):
    """JAX makes an array in the one stream that it computes in, behind all that is queued there.

    So arrays like a batch's own are made for the next, before the consumer can queue work on it.
    """

    place: OnGpu

    @contextmanager
    def aside(self) -> Iterator[None]:
        self.place.made.clear()
        yield
        self.place.spares = [self.place.zeros(kind) for kind in self.place.made.elements()]

"""NumPy arrays in pinned memory."""

import math
import operator
import sys
from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._frameworks import choose_device
from ._layout import dtype_name


class _Memory:
    """Shows NumPy some bytes. Every array over them refers to this, and so to their owner."""

    def __init__(self, address: int, size: int, owner: object, writable: bool) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "shape": (size,),
            "typestr": "|u1",
        }


def host_bytes(address: int, size: int, owner: object, writable: bool = True) -> NDArray[np.uint8]:
    return np.asarray(_Memory(address, size, owner, writable))


def pinned_empty(
    shape: SupportsIndex | Iterable[SupportsIndex],
    dtype: DTypeLike = float,
    order: Literal["C", "F"] = "C",
    *,
    device: int | None = None,
) -> NDArray[Any]:
    """`numpy.empty` in pinned memory, which is freed with the last view of it.

    Every GPU and library sees it as pinned. It lies near `device`, by default the current one.
    """
    _native.check_process()
    given: Any = shape if np.iterable(shape) else [shape]
    lengths = [operator.index(length) for length in given]
    if any(length < 0 for length in lengths):
        raise ValueError("negative dimensions are not allowed")
    # NumPy checks the order, and settles types such as "S" and (int16, 2).
    sample = np.empty(0, dtype, order)
    dtype_name(sample.dtype)
    lengths += sample.shape[1:]
    size = math.prod(lengths) * sample.itemsize
    if size > sys.maxsize:
        raise ValueError(f"an array of {size} bytes is more than an address space holds")
    memory = _native.Pinned(choose_device(device), max(size, 1))
    buffer = host_bytes(memory.address, size, memory)
    return np.ndarray(lengths, sample.dtype, buffer, order=order)

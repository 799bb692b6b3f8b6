"""Arrays in pinned memory."""

import math
import operator
import sys
from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._compiling import untraced
from ._frameworks import choose_device
from ._item_types import dtype_name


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


Shape = SupportsIndex | Iterable[SupportsIndex]
Order = Literal["C", "F"]


@overload
def pinned_empty(
    shape: Shape, dtype: DTypeLike = float, order: Order = "C", *, device: int | None = None
) -> NDArray[Any]: ...
@overload
def pinned_empty(
    shape: Shape, dtype: object, order: Order = "C", *, device: int | None = None
) -> Any: ...
@untraced
def pinned_empty(
    shape: Shape, dtype: Any = float, order: Order = "C", *, device: int | None = None
) -> Any:
    """`numpy.empty` in pinned memory, which is freed with the last view of it.

    Every GPU and library sees it as pinned. It lies near `device`, by default the current one.
    With a type of PyTorch's, the result is a tensor.
    """
    _native.check_process()
    if (torch := sys.modules.get("torch")) and type(dtype).__module__ == "torch":
        stand_in = "complex128" if dtype.itemsize == 16 else f"int{8 * dtype.itemsize}"
        return torch.from_numpy(pinned_empty(shape, stand_in, order, device=device)).view(dtype)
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

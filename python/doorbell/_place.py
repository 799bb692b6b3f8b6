"""What the module needs of a framework, to make arrays of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ._frameworks import is_tensor
from ._item_types import ItemType, numpy_type
from ._layout import HOST, Layout


class Place(ABC):
    """One framework's arrays on one GPU, or on the host."""

    device: int
    has_views = True
    """Without them, arrays are in C order and share no memory."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: ItemType) -> Any:
        """An array in C order."""

    def view(self, buffer: Any, offset: int, like: Layout) -> Any:
        """An array over a buffer of bytes, with the shape, strides and type of `like`."""
        raise TypeError("this framework's arrays have no views")

    @abstractmethod
    def addresses(self, arrays: Sequence[Any]) -> list[int]:
        """Where its new arrays are. They may be written behind the work in `stream()`."""

    def stream(self) -> int:
        return 0

    def has_type(self, name: str) -> bool:
        """Whether it has a type that only some frameworks and versions have."""
        return False

    def stored_type(self, dtype: ItemType) -> ItemType:
        """What the framework converts a type to, when it is given an array of it."""
        return dtype

    def adopt(self, leaf: Any) -> Any:
        """What becomes of a leaf whose bytes the module does not copy."""
        return leaf


class GpuPlace(Place):
    def adopt(self, leaf: Any) -> Any:
        if hasattr(type(leaf), "to") and not (is_tensor(leaf) and leaf.is_cuda):
            raise TypeError(
                f"only PyTorch can move this {type(leaf).__name__}, by its own `to`. For another "
                "framework, pass dense tensors of no subclass that require no gradient."
            )
        return leaf

    @abstractmethod
    def overlap(self) -> "Overlap":
        """Called by the thread that will use the arrays."""


class Overlap:
    """Lets a worker thread fill arrays while the GPU runs the work of a consumer thread."""

    def __init__(self, place: GpuPlace) -> None:
        self.place = place

    def adopt_thread(self) -> None:
        """Gives the worker the consumer's device and stream, for the GPU work of the iterable."""

    def as_consumer(self) -> AbstractContextManager[object]:
        """Within it, the worker has the modes that the consumer had, such as `no_grad`."""
        return nullcontext()

    def aside(self) -> AbstractContextManager[object]:
        """Within it, the worker's arrays are made and filled apart from the consumer's work."""
        return nullcontext()

    def hand_over(self, arrays: Sequence[Any]) -> None:
        """Keeps their memory from being used again before the consumer's work on it has ended."""

    def mark(self) -> Callable[[], object]:
        """Gives a function that waits for all that the consumer has queued so far."""
        return lambda: None


class NumPyPlace(Place):
    device = HOST

    def empty(self, shape: tuple[int, ...], dtype: ItemType) -> Any:
        return np.empty(shape, numpy_type(dtype))

    def view(self, buffer: Any, offset: int, like: Layout) -> Any:
        return np.ndarray(like.shape, numpy_type(like.dtype), buffer, offset, like.strides)

    def addresses(self, arrays: Sequence[Any]) -> list[int]:
        return [array.ctypes.data for array in arrays]

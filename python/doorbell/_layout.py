"""Where an array's items lie, and whether one run of bytes copies them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ._item_types import ItemType, are_same

HOST = -1


@dataclass(slots=True)
class Layout:
    address: int
    shape: tuple[int, ...]
    strides: Sequence[int] | None
    """In bytes. None is C order."""
    dtype: ItemType
    itemsize: int
    writable: bool
    owner: object
    """Keeps the memory alive."""
    device: int = HOST
    stream: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def after(self) -> tuple[int, int]:
        """The device, and the stream that a copy must follow."""
        return self.device, self.stream

    def axes(self, role: str) -> list[int]:
        """The axes longer than 1, outermost first. It raises if items leave gaps or overlap."""
        if (axes := self._dense_axes()) is None:
            raise ValueError(
                f"the {role} is not contiguous: it has shape {self.shape} and strides "
                f"{tuple(self.strides or ())} in bytes. Use ascontiguousarray() or contiguous()."
            )
        return axes

    def is_dense(self) -> bool:
        """Whether the items fill one run of bytes, in any order of axes."""
        return self.strides is None or self._dense_axes() is not None

    def is_in_c_order(self) -> bool:
        if self.strides is None:
            return True
        return (axes := self._dense_axes()) is not None and axes == sorted(axes)

    def _dense_axes(self) -> list[int] | None:
        axes = [axis for axis, length in enumerate(self.shape) if length > 1]
        if self.strides is None or self.size == 0:
            return axes
        axes.sort(key=self.strides.__getitem__, reverse=True)
        step = self.itemsize
        for axis in reversed(axes):
            if self.strides[axis] != step:
                return None
            step *= self.shape[axis]
        return axes

    def end(self) -> int | None:
        """The address past the last item, if every library could make this view of a buffer."""
        if self.size == 0 or self.address % self.itemsize:
            return None
        if self.strides is None:
            return self.address + self.size
        if any(step < 0 or step % self.itemsize for step in self.strides):
            return None
        steps = zip(self.shape, self.strides, strict=True)
        return self.address + sum((length - 1) * step for length, step in steps) + self.itemsize


def check_writable(target: Layout) -> None:
    if not target.writable:
        raise ValueError("the target is read-only, or its library does not say that it is not")


def check_alike(source: Layout, target: Layout) -> None:
    """Raises unless copying the source's bytes gives the target the source's values."""
    check_writable(target)
    if not are_same(source.dtype, target.dtype):
        raise TypeError(
            f"the source holds {source.dtype} and the target {target.dtype}. "
            "Nothing is converted: cast one, or view() it as the other's type."
        )
    if source.shape != target.shape:
        raise ValueError(f"the source has shape {source.shape} and the target {target.shape}")
    if (ours := source.axes("source")) != (theirs := target.axes("target")):
        raise ValueError(
            f"the source stores its axes in the order {ours} and the target in {theirs}. "
            "Make both C-contiguous."
        )

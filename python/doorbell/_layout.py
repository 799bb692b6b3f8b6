"""Where an array's items lie, and whether one run of bytes copies them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(slots=True)
class Layout:
    address: int
    shape: tuple[int, ...]
    strides: Sequence[int] | None
    """In bytes. None is C order."""
    dtype: str
    itemsize: int
    writable: bool
    owner: object
    """Keeps the memory alive."""
    device: int = -1
    stream: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def axes(self, role: str) -> list[int]:
        """The axes longer than 1, outermost first. It raises if items leave gaps or overlap."""
        axes = [axis for axis, length in enumerate(self.shape) if length > 1]
        if self.strides is None or self.size == 0:
            return axes
        axes.sort(key=self.strides.__getitem__, reverse=True)
        step = self.itemsize
        for axis in reversed(axes):
            if self.strides[axis] != step:
                raise ValueError(
                    f"the {role} is not contiguous: it has shape {self.shape} and strides "
                    f"{tuple(self.strides)} in bytes. Use ascontiguousarray() or contiguous()."
                )
            step *= self.shape[axis]
        return axes


def check_writable(target: Layout) -> None:
    if not target.writable:
        raise ValueError("the target is read-only, or its library does not say that it is not")


def check_alike(source: Layout, target: Layout) -> None:
    """Raises unless copying the source's bytes gives the target the source's values."""
    check_writable(target)
    if source.dtype != target.dtype:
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


@functools.lru_cache(maxsize=256)
def dtype_name(dtype: np.dtype[Any]) -> str:
    """The name by which types are compared. One of the other byte order has another name."""
    if dtype.hasobject:
        raise TypeError(f"items of type {dtype} refer to Python objects, which a GPU cannot use")
    return str(dtype)

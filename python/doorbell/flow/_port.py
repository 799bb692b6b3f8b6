"""A port's type and rate."""

import operator

import numpy as np
from numpy.typing import DTypeLike

from .._item_types import dtype_name


def count(value: int, what: str, least: int = 0) -> int:
    if not least <= operator.index(value) < 1 << 63:
        raise ValueError(f"{what} must be from {least} to 2**63 - 1, and is {value}")
    return operator.index(value)


class Port:
    """An input or output that moves `per_step` items in each step.

    An input's array starts with the `history` items before the new ones, which are zeros at first.
    An item may be an array, such as a frame: with `(numpy.uint8, (480, 640))` the arrays have three
    axes. Where a port is wanted, a dtype alone stands for one item a step.
    """

    def __init__(self, dtype: DTypeLike, per_step: int = 1, history: int = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.per_step, self.history = count(per_step, "per_step", 1), count(history, "history")
        self._item = (_item_name(self.dtype), count(self.dtype.itemsize, "an item's size", 1))

    def __repr__(self) -> str:
        return f"Port({self.dtype!r}, per_step={self.per_step}, history={self.history})"


def _item_name(dtype: DTypeLike) -> str:
    """The Rust library's name for a type, by which ports are matched: f32, cf32, ci16."""
    whole = np.dtype(dtype)
    base, name = whole.base, dtype_name(whole.base)
    if base.isnative and base.kind in "iuf":
        name = f"{base.kind}{8 * base.itemsize}"
    elif base.isnative and base.kind == "c":
        name = f"cf{4 * base.itemsize}"
    if base.kind in "iu" and whole.shape == (2,):
        return f"c{name}"
    return name + (str(list(whole.shape)) if whole.shape else "")

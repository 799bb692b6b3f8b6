"""The types of arrays' items, across libraries."""

import functools
from typing import Any

import numpy as np

ItemType = np.dtype[Any] | str
"""NumPy's own type, or the name that NumPy, ml_dtypes and PyTorch share, such as "bfloat16"."""


@functools.lru_cache(maxsize=256, typed=True)
def dtype_name(dtype: ItemType) -> str:
    """The name by which types are compared. One of the other byte order has another name."""
    if not isinstance(dtype, str) and dtype.hasobject:
        raise TypeError(f"items of type {dtype} refer to Python objects, which a GPU cannot use")
    return str(dtype)


def are_same(ours: ItemType, theirs: ItemType) -> bool:
    if isinstance(ours, str) or isinstance(theirs, str):
        return dtype_name(ours) == dtype_name(theirs)
    # Equal records have other names if only one was made with `align=True`.
    return ours == theirs


def numpy_type(dtype: ItemType) -> np.dtype[Any]:
    return _named(dtype) if isinstance(dtype, str) else dtype


@functools.lru_cache(maxsize=256)
def _named(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401  It adds these names to NumPy.
    try:
        return np.dtype(name)
    except TypeError:
        raise TypeError(f"NumPy has no type named {name}; view the array as uint8") from None

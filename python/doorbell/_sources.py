"""Finding the bytes of whatever array a user hands over."""

from typing import Any

import numpy as np

from ._arrays import is_on_gpu, on_gpu, on_host
from ._layout import Layout
from ._places import framework_of

# Text, objects and times mean nothing to a GPU. Records and ml_dtypes' types are of kind "V".
_NUMERIC_KINDS = "biufcV"


def find_bytes(array: Any) -> Layout | None:
    """None for what is no array of numbers, or one that only its own library can copy."""
    if isinstance(array, np.ndarray):
        if array.dtype.kind not in _NUMERIC_KINDS or array.dtype.hasobject:
            return None
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return on_host(array, "array")
    if framework := framework_of(array):
        found: Layout | None = framework.layout(array)
        return found
    if is_on_gpu(array):
        return on_gpu(array, "array")
    if hasattr(type(array), "__dlpack__"):
        return find_bytes(
            np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)
        )
    return None


def in_c_order(layout: Layout) -> Layout:
    """The layout of a compact copy, which the array's own library makes, if it is not one."""
    if layout.is_in_c_order():
        return layout
    if isinstance(layout.owner, np.ndarray):
        return on_host(layout.owner.copy("C"), "array")
    if (framework := framework_of(layout.owner)) and (
        found := find_bytes(framework.compact(layout.owner))
    ):
        return found
    raise ValueError(
        f"an array of shape {layout.shape} is not C-contiguous; make it so with its own library"
    )

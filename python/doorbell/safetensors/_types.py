"""The format's types, and the frameworks' for them."""

import math

from .._item_types import dtype_name
from .._layout import Layout

_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_FORMATS = {dtype: name for name, dtype in _TYPES.items()}
_PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
F4_PAIRS = "float4_e2m1fn_x2"
"""PyTorch's, each item of which is two of the format's."""

Shape = tuple[int, ...]


def in_memory(dtype: str, shape: list[int], has_f4_pairs: bool) -> tuple[str, Shape]:
    """Items that are not whole bytes stay packed: in rows of bytes if they can, or else in one."""
    if dtype in _TYPES:
        return _TYPES[dtype], tuple(shape)
    bits = _PACKED_BITS[dtype]
    packed = F4_PAIRS if dtype == "F4" and has_f4_pairs else "uint8"
    if shape[-1] * bits % 8:
        return packed, (math.prod(shape) * bits // 8,)
    return packed, (*shape[:-1], shape[-1] * bits // 8)


def in_file(name: str, layout: Layout) -> tuple[str, str, list[int]]:
    dtype = dtype_name(layout.dtype)
    if dtype == F4_PAIRS:
        *rows, pairs = layout.shape or (1,)
        return name, "F4", [*rows, 2 * pairs]
    if (found := _FORMATS.get(dtype)) is None:
        raise TypeError(f"{name!r} holds {dtype}, for which safetensors has no type")
    return name, found, list(layout.shape)

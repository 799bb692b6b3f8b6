"""Finding the memory of any library's array."""

import threading
from typing import Any

import numpy as np

from . import _frameworks, _native
from ._item_types import dtype_name
from ._layout import Layout
from ._writing import may_be_written

# DLPack's device types and type codes.
_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_SIZED_TYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED_TYPES = {
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
_LEGACY_STREAM = 1


class _Streams(threading.local):
    """Each thread has its own, so that it waits only for its own framework's stream."""

    def __init__(self) -> None:
        self._by_device: dict[int, _native.Stream] = {}

    def handle(self, device: int) -> int:
        if device not in self._by_device:
            self._by_device[device] = _native.Stream(device)
        return self._by_device[device].handle


own_stream = _Streams().handle


def is_on_gpu(array: Any) -> bool:
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)
    return hasattr(array, "__cuda_array_interface__")


def on_host(array: Any, role: str) -> Layout:
    if isinstance(array, np.ndarray):
        return _from_numpy(array)
    if hasattr(array, "__dlpack_device__"):
        if array.__dlpack_device__()[0] not in (_CPU, _CUDA_HOST):
            raise _misplaced(array, role, "in host memory")
        return _from_dlpack(array, None)
    if hasattr(array, "__cuda_array_interface__"):
        raise _misplaced(array, role, "in host memory")
    try:
        buffer = memoryview(array)
    except TypeError:
        raise _misplaced(array, role, "an array in host memory") from None
    return _from_numpy(np.asarray(buffer))


def on_gpu(array: Any, role: str) -> Layout:
    """The layout, with a stream that follows the work which the array's library has queued."""
    if hasattr(array, "__dlpack_device__"):
        kind, device = array.__dlpack_device__()
        if kind not in (_CUDA, _CUDA_MANAGED):
            raise _misplaced(array, role, "on a CUDA device")
        # For managed memory DLPack allows a device number of 0, whichever it is on.
        if (kind == _CUDA and not _holds_records(array)) or not hasattr(
            array, "__cuda_array_interface__"
        ):
            return _from_cuda_dlpack(array, device)
        with _frameworks.device_current(array, device):
            return _from_interface(array, role)
    if not hasattr(array, "__cuda_array_interface__"):
        raise _misplaced(array, role, "an array on a CUDA device")
    return _from_interface(array, role)


def _holds_records(array: object) -> bool:
    """DLPack has no type for them."""
    return getattr(getattr(array, "dtype", None), "names", None) is not None


def _misplaced(array: object, role: str, place: str) -> TypeError:
    kind = type(array)
    return TypeError(f"the {role} must be {place}; this {kind.__module__}.{kind.__name__} is not")


def _from_numpy(array: np.ndarray[Any, Any]) -> Layout:
    if hasattr(array, "mask"):
        raise TypeError("a masked array would lose its mask; use its data, or filled()")
    dtype_name(dtype := array.dtype)
    strides, writable = None if array.flags.c_contiguous else array.strides, array.flags.writeable
    return Layout(array.ctypes.data, array.shape, strides, dtype, array.itemsize, writable, array)


def _from_cuda_dlpack(array: Any, device: int) -> Layout:
    with _frameworks.device_current(array, device):
        stream = own_stream(device)
        layout = _from_dlpack(array, stream)
    layout.device, layout.stream = device, stream
    return layout


def _from_dlpack(array: Any, stream: int | None) -> Layout:
    """The array's library makes `stream` wait for its own current one."""
    _frameworks.check_values_are_stored(array)
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    found = _native.read_dlpack(capsule)
    code, bits = found.type_code, found.bits
    itemsize, odd_bits = divmod(bits * found.lanes, 8)
    if odd_bits:
        raise TypeError(f"items of {bits} bits are not whole bytes; view the array as uint8")
    if code in _SIZED_TYPES:
        name = f"{_SIZED_TYPES[code]}{bits}"
    else:
        name = _NAMED_TYPES.get(code, f"dlpack{code}_{bits}")
    if found.lanes != 1:
        name += f"x{found.lanes}"
    strides = None if found.strides is None else [step * itemsize for step in found.strides]
    writable = may_be_written(array, found, on_gpu=stream is not None)
    return Layout(found.address, tuple(found.shape), strides, name, itemsize, writable, capsule)


def _from_interface(array: Any, role: str) -> Layout:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and any(field[0] for field in interface.get("descr") or ()):
        # Unlike `np.dtype`, this takes a field with no name for padding.
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    dtype_name(dtype)
    address, read_only = interface["data"]
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    layout = Layout(address or 0, shape, strides, dtype, dtype.itemsize, not read_only, array)
    layout.stream = interface.get("stream") or _LEGACY_STREAM
    layout.device = _frameworks.choose_device(None)
    if layout.size > 0:
        device = _native.device_of(layout.address, layout.device)
        if device is None:
            raise ValueError(f"the {role} is at {layout.address:#x}, which is no GPU's memory")
        layout.device = device
    return layout

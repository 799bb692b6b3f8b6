"""Which arrays may be written, and telling their library when one is."""

import functools
import os
import sys
from typing import Any

from . import _native
from ._frameworks import is_tensor

# Each either has no read-only arrays, or refuses to put one in an unversioned capsule.
_MUTABLE = ("cupy", "numpy", "torch")
_IMMUTABLE = ("jax", "jaxlib", "tensorflow")


def may_be_written(array: Any, exported: _native.Exported, on_gpu: bool) -> bool:
    """An unversioned DLPack capsule cannot say, so its array is read-only unless it is known."""
    kind: type = type(array)
    libraries = _libraries_of(kind)
    if not libraries.isdisjoint(_IMMUTABLE):
        return False
    if exported.writable is not None:
        return exported.writable
    if not libraries.isdisjoint(_MUTABLE):
        return True
    if not on_gpu:
        return _has_writable_buffer(array)
    if interface := getattr(array, "__cuda_array_interface__", None):
        return not interface["data"][1]
    # Many GPU arrays are thin wrappers, which hand on the capsule of one that is known.
    return exported.deleter is not None and _is_in_mutable_library(exported.deleter)


def announce_write(target: object) -> None:
    """Lets autograd see a write, as it sees `copy_`, so that it refuses a stale saved tensor."""
    if is_tensor(target):
        autograd = sys.modules["torch"].autograd
        if autograd.forward_ad.unpack_dual(target).tangent is not None:
            raise BufferError("this tensor's tangent would be left stale; use tensor.copy_()")
        autograd.graph.increment_version(target)


@functools.lru_cache(maxsize=256)
def _libraries_of(kind: type) -> frozenset[str]:
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)


def _has_writable_buffer(array: Any) -> bool:
    try:
        return not memoryview(array).readonly
    except (TypeError, BufferError):
        return False


@functools.lru_cache(maxsize=256)
def _is_in_mutable_library(function: int) -> bool:
    library = os.path.realpath(_native.library_of(function) or os.sep)
    folders = (path for name in _MUTABLE for path in getattr(sys.modules.get(name), "__path__", ()))
    return any(library.startswith(os.path.realpath(folder) + os.sep) for folder in folders)

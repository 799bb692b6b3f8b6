"""`to_device` and `to_host`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._compiling import untraced
from ._crossing import cross
from ._frameworks import is_tensor
from ._layout import HOST, Layout
from ._nests import replace_leaves
from ._place import GpuPlace, Place
from ._places import Framework, framework_of, on_gpu_place, on_host_place
from ._sources import find_bytes


@untraced
def to_device(x: Any, device: Any = None, *, framework: Framework | None = None) -> Any:
    """Copies every array in `x` to a GPU as one stream, and returns when the data has arrived.

    `x` is an array, a `torch.nn.Module`, which is changed in place, or a nest of them in lists,
    tuples, dicts and dataclasses. The result is the same nest, of the framework's own arrays.
    """
    _native.check_process()
    move = Move(x)
    move.upload(place := move.choose_place(device, framework))
    return move.result(place.adopt)


@untraced
def to_host(x: Any) -> Any:
    """`to_device` the other way. Tensors become CPU tensors, and other arrays NumPy's."""
    _native.check_process()
    move = Move(x)
    move.download()
    return move.result(_adopt_on_host)


def _adopt_on_host(leaf: Any) -> Any:
    if hasattr(type(leaf), "to") and sys.modules.get("torch"):
        return on_host_place(for_tensors=True).adopt(leaf)
    # JAX's random keys have no form on the host.
    is_jaxs = framework_of(leaf) and isinstance(leaf.dtype, np.dtype)
    return np.array(leaf) if is_jaxs else leaf


class Move:
    """One nest's arrays, and their copies."""

    def __init__(self, nest: Any) -> None:
        by_id: dict[int, Any] = {}
        # The nest is read once, since a mapping such as np.load's makes its values anew each time.
        self._nest = replace_leaves(nest, lambda leaf: by_id.setdefault(id(leaf), leaf))
        self._module = getattr(sys.modules.get("torch.nn"), "Module", ())
        found = list(by_id.values())
        if len(found) == 1 and found[0] is nest and not self._can_move(nest):
            kind = type(nest)
            raise TypeError(
                f"a {kind.__module__}.{kind.__name__} is not an array, a torch.nn.Module, or a "
                "list, tuple, dict or dataclass of them"
            )
        self._has_module = any(isinstance(leaf, self._module) for leaf in found)
        arrays: dict[int, Any] = {}
        for leaf in found:
            if isinstance(leaf, self._module):
                from . import _torch

                arrays.update((id(tensor), tensor) for tensor in _torch.tensors_of(leaf))
            else:
                arrays[id(leaf)] = leaf
        self._arrays = list(arrays.values())
        self.copies: dict[int, Any] = {}
        """By the `id` of the original."""

    def _can_move(self, leaf: Any) -> bool:
        marks = "to", "__dlpack__", "__cuda_array_interface__"
        return isinstance(leaf, np.generic) or any(hasattr(leaf, mark) for mark in marks)

    def choose_place(self, device: object, framework: str | None) -> GpuPlace:
        if self._has_module and framework not in (None, "torch"):
            raise ValueError(f"a torch.nn.Module cannot hold arrays of {framework!r}")
        return on_gpu_place(device, "torch" if self._has_module else framework, self._arrays)

    def upload(self, place: Place) -> None:
        found = [(array, layout) for array, layout in self._bytes() if layout.device == HOST]
        self._cross(found, place)

    def download(self) -> None:
        groups: dict[tuple[bool, int, int], list[tuple[Any, Layout]]] = {}
        for array, layout in self._bytes():
            if layout.device != HOST:
                groups.setdefault((is_tensor(array), *layout.after), []).append((array, layout))
        for (are_tensors, _, _), found in groups.items():
            self._cross(found, on_host_place(are_tensors))

    def _bytes(self) -> list[tuple[Any, Layout]]:
        found = []
        for array in self._arrays:
            if is_tensor(array) and framework_of(array).needs_autograd(array):
                continue
            if layout := find_bytes(array):
                found.append((array, layout))
        return found

    def _cross(self, found: list[tuple[Any, Layout]], place: Place) -> None:
        if found:
            results = cross([layout for _, layout in found], place)
            self.copies.update(zip((id(array) for array, _ in found), results, strict=True))

    def result(self, adopt: Callable[[Any], Any]) -> Any:
        """The nest with the copies in it. `adopt` sees to the leaves that have none."""
        settled: dict[int, Any] = {}

        def copy_of(leaf: Any) -> Any:
            return self.copies[id(leaf)] if id(leaf) in self.copies else adopt(leaf)

        def settle(leaf: Any) -> Any:
            if isinstance(leaf, self._module):
                from . import _torch

                _torch.replace_tensors(leaf, copy_of)
                return leaf
            if is_tensor(leaf) and id(leaf) in self.copies:
                return framework_of(leaf).like_original(copy_of(leaf), leaf)
            return copy_of(leaf)

        def once(leaf: Any) -> Any:
            if id(leaf) not in settled:
                settled[id(leaf)] = settle(leaf)
            return settled[id(leaf)]

        return replace_leaves(self._nest, once)

"""Saving arrays as a checkpoint, which is whole or is not there."""

import operator
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import _native
from .._compiling import untraced
from .._frameworks import is_tensor
from .._layout import HOST, Layout
from .._places import framework_of
from .._sources import find_bytes, in_c_order
from . import _index, _ranges
from ._checkpoint import Filename
from ._types import in_file

_USUAL_SHARD = "5GB"
_POWERS = {"": 0, "K": 1, "M": 2, "G": 3, "T": 4}


@untraced
def save_file(
    tensors: Mapping[str, Any],
    filename: Filename,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | str | None = None,
) -> None:
    """Saves arrays of any framework, from any device, as one stream. A failure changes no file.

    A name that ends in ".index.json" is that of an index, with shards beside it of up to
    `max_shard_size` bytes each, 5 GB by default.
    """
    path, notes = Path(filename), _checked(metadata)
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a dict of names and arrays, not a {type(tensors).__name__}")
    layouts = {name: _bytes_of(name, array) for name, array in tensors.items()}
    if is_sharded := path.name.endswith(_index.SUFFIX):
        if (whole := path.with_name(path.name.removesuffix(_index.SUFFIX))).is_file():
            raise FileExistsError(
                f"cannot write {path}: whoever loads the folder would get {whole.name} instead. "
                "Name another folder, or remove that file first"
            )
        shards = _split(layouts, _size(_USUAL_SHARD if max_shard_size is None else max_shard_size))
        files = {_index.shard_path(path, n, len(shards)): s for n, s in enumerate(shards, 1)}
    elif max_shard_size is None:
        files = {path: layouts}
    else:
        raise ValueError(f"to save shards, name their index: {path}{_index.SUFFIX}")
    drafts = _native.Drafts()
    try:
        ranges = [part for each in files.items() for part in _begin(drafts, *each, notes)]
        _ranges.write(ranges)
        if is_sharded:
            homes = {name: file for file, shard in files.items() for name in shard}
            text = _index.text(homes, sum(layout.size for layout in layouts.values()))
            _write_start(drafts.add(path, is_index=True), text.encode() + b"\n")
        drafts.finish()
    finally:
        drafts.discard()


def _checked(metadata: Mapping[str, str] | None) -> dict[str, str]:
    for key, value in (notes := dict(metadata or {})).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"metadata holds only strings, and not {key!r}: {value!r}")
    return notes


def _bytes_of(name: str, array: Any) -> Layout:
    if not isinstance(name, str) or name == "__metadata__":
        raise ValueError(f"{name!r} cannot be the name of a tensor in a safetensors file")
    found = find_bytes(np.asarray(array) if isinstance(array, np.generic) else array)
    if found is None and is_tensor(array):
        found = find_bytes(framework_of(array).plain(array))
    elif found is None and framework_of(array):
        found = find_bytes(np.asarray(array))
    if found is None:
        raise TypeError(
            f"{name!r} is a {type(array).__name__}, and not a dense array of numbers in memory"
        )
    in_file(name, found)
    return in_c_order(found)


def _size(size: int | str) -> int:
    if isinstance(size, str):
        if not (found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT]?)(I?)B?\s*", size.upper())):
            raise ValueError(f"{size!r} is not a size, as '5GB' and '500MiB' are")
        size = int(float(found[1]) * (1024 if found[3] else 1000) ** _POWERS[found[2]])
    if operator.index(size) < 1:
        raise ValueError(f"max_shard_size must be at least a byte, and not {size}")
    return size


def _split(layouts: dict[str, Layout], limit: int) -> list[dict[str, Layout]]:
    """A tensor that is over the limit is a shard by itself."""
    shards: list[dict[str, Layout]] = [{}]
    filled = 0
    for name, layout in layouts.items():
        if shards[-1] and filled + layout.size > limit:
            shards.append({})
            filled = 0
        shards[-1][name] = layout
        filled += layout.size
    return shards


def _begin(
    drafts: _native.Drafts, path: Path, layouts: dict[str, Layout], notes: dict[str, str]
) -> _ranges.Placed:
    """Writes a file's header, and gives the ranges that remain to be written."""
    header, offsets = _native.make_header([in_file(*each) for each in layouts.items()], notes)
    _write_start(descriptor := drafts.add(path, is_index=False), header)
    return [
        (layout.after, (descriptor, offset, layout.address, layout.size))
        for layout, offset in zip(layouts.values(), offsets, strict=True)
    ]


def _write_start(descriptor: int, data: bytes) -> None:
    address = np.frombuffer(data, np.uint8).ctypes.data
    _ranges.write([((HOST, 0), (descriptor, 0, address, len(data)))])

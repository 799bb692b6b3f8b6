"""Making arrays on the other side of the link, and filling them all as one stream."""

from typing import Any

import numpy as np

from . import _native
from ._arrays import on_host
from ._item_types import are_same, numpy_type
from ._layout import HOST, Layout
from ._place import Place
from ._sources import in_c_order
from ._ties import shared_runs

_BYTE = "uint8"
_WIDEST_ITEM = 16


def cross(sources: list[Layout], place: Place) -> list[Any]:
    """Copies host arrays to a place on a GPU, or one GPU's arrays to a place on the host."""
    results: list[Any] = [None] * len(sources)
    # Each is a new array, an offset in it, and the source's address and size.
    copies: list[tuple[Any, int, int, int]] = []
    for run in shared_runs(sources) if place.has_views else ():
        # Every view must stay aligned to its own items.
        padding = run.start % _WIDEST_ITEM
        buffer = place.empty((padding + run.end - run.start,), _BYTE)
        copies.append((buffer, padding, run.start, run.end - run.start))
        for index in run.members:
            offset = padding + sources[index].address - run.start
            results[index] = place.view(buffer, offset, sources[index])
    # This keeps compacted and converted arrays until they have been copied.
    sources = list(sources)
    for index, source in enumerate(sources):
        if results[index] is None:
            source = sources[index] = _as_stored(source, place)
            results[index] = _empty_like(source, place)
            copies.append((results[index], 0, source.address, source.size))
    addresses = place.addresses([copy[0] for copy in copies])
    ends = [
        (old, new + offset, size)
        for (_, offset, old, size), new in zip(copies, addresses, strict=True)
    ]
    if place.device == HOST:
        _native.download(sources[0].after, [(new, old, size) for old, new, size in ends])
    else:
        _native.upload((place.device, place.stream()), ends)
    return results


def _as_stored(source: Layout, place: Place) -> Layout:
    stored = place.stored_type(source.dtype)
    if stored is not source.dtype and not are_same(stored, source.dtype):
        source = on_host(np.asarray(source.owner).astype(numpy_type(stored), order="C"), "array")
    if source.strides is None or (place.has_views and source.is_dense() and source.end()):
        return source
    return in_c_order(source)


def _empty_like(source: Layout, place: Place) -> Any:
    if source.is_in_c_order():
        return place.empty(source.shape, source.dtype)
    return place.view(place.empty((source.size,), _BYTE), 0, source)

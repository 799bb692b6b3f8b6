"""Loading a checkpoint into new arrays."""

from typing import Any, Literal

from .._arrays import on_host
from .._compiling import untraced
from .._crossing import cross
from .._item_types import are_same
from .._place import NumPyPlace, Place
from .._places import Framework, any_place
from . import _ranges
from ._checkpoint import Checkpoint, Entry, Filename, Names
from ._types import F4_PAIRS, in_memory


@untraced
def load_file(
    filename: Filename,
    device: Any = "cpu",
    *,
    names: Names = None,
    framework: Framework | Literal["numpy"] | None = None,
    backend: str = "mmap",
) -> dict[str, Any]:
    """Loads a file, an index of shards, or the checkpoint in a folder, as one stream.

    `names` chooses tensors, as a list or as a function of the name. Each is an allocation of its
    own. `backend` is accepted for safetensors' sake, and changes nothing.
    """
    with Checkpoint(filename, names) as checkpoint:
        return load_entries(checkpoint.entries, any_place(device, framework))


def read_metadata(filename: Filename) -> dict[str, str]:
    """The text that `save_file` was given. Where shards disagree, the first one's counts."""
    with Checkpoint(filename) as checkpoint:
        return checkpoint.metadata


def load_entries(entries: dict[str, Entry], place: Place) -> dict[str, Any]:
    has_f4_pairs = place.has_type(F4_PAIRS)
    arrays, converted = {}, {}
    for name, entry in entries.items():
        dtype, shape = in_memory(entry.dtype, entry.shape, has_f4_pairs)
        if are_same(place.stored_type(dtype), dtype):
            arrays[name] = place.empty(shape, dtype)
        else:
            converted[name] = entry
    after, addresses = (place.device, place.stream()), place.addresses(list(arrays.values()))
    _ranges.read(
        (after, (entries[name].descriptor, entries[name].offset, address, array.nbytes))
        for (name, array), address in zip(arrays.items(), addresses, strict=True)
    )
    if converted:
        layouts = [
            on_host(array, "array") for array in load_entries(converted, NumPyPlace()).values()
        ]
        arrays.update(zip(converted, cross(layouts, place), strict=True))
    return {name: arrays[name] for name in entries}

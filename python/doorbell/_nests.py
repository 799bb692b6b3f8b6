"""Walking lists, tuples, dicts and dataclasses, to any depth."""

import copy
import dataclasses
import operator
from collections import UserDict, UserList
from collections.abc import Callable, Mapping
from typing import Any

_ATOMS = frozenset([bool, bytes, complex, float, int, str, type(None)])


def replace_leaves(nest: Any, new: Callable[[Any], Any]) -> Any:
    """A nest of the same types, with `new(leaf)` for each leaf. `nest` is left as it is.

    A leaf is whatever is neither a container nor a plain number or string.
    """
    if type(nest) in _ATOMS:
        return nest
    # A copy keeps what else a container has, such as a state dict's versions.
    if isinstance(nest, dict | UserDict):
        mapping: Any = copy.copy(nest)
        # A common way to make keys attributes.
        if getattr(nest, "__dict__", None) is nest:
            mapping.__dict__ = mapping
        for key, value in nest.items():
            mapping[key] = replace_leaves(value, new)
        return mapping
    if isinstance(nest, list | UserList):
        sequence = copy.copy(nest)
        sequence[:] = [replace_leaves(value, new) for value in nest]
        return sequence
    # These know best what to move: a PackedSequence keeps one of its tensors on the host.
    if hasattr(type(nest), "to"):
        return new(nest)
    if isinstance(nest, tuple):
        items = [replace_leaves(value, new) for value in nest]
        if all(map(operator.is_, items, nest)):
            return nest
        return getattr(nest, "_make", type(nest))(items)
    if isinstance(nest, Mapping):
        return {key: replace_leaves(value, new) for key, value in nest.items()}
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        return _replace_fields(nest, new)
    return new(nest)


def _replace_fields(record: Any, new: Callable[[Any], Any]) -> Any:
    result = record
    for field in dataclasses.fields(record):
        old = getattr(record, field.name, None)
        if (value := replace_leaves(old, new)) is not old:
            result = copy.copy(record) if result is record else result
            # This is how a frozen dataclass sets its own fields.
            object.__setattr__(result, field.name, value)
    return result

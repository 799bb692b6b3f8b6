"""Loading into a `torch.nn.Module`, and saving one."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._compiling import untraced
from .._layout import HOST, Layout
from .._places import any_place, framework_of
from .._writing import announce_write
from . import _ranges
from ._checkpoint import Checkpoint, Entry, Filename, Names, listed
from ._loading import load_entries
from ._saving import save_file
from ._types import in_memory

# Tensors that must be converted pass through the device in groups of about this many items.
_GROUP_ITEMS = 64 << 20


@untraced
def load_model(
    model: Any,
    filename: Filename,
    strict: bool = True,
    device: Any = "cpu",
    *,
    names: Names = None,
    backend: str = "mmap",
) -> tuple[list[str], list[str]]:
    """Loads a checkpoint straight into a module's tensors, wherever they are.

    It returns the names that are missing from the file, and those that the module did not expect.
    With `strict`, either is a RuntimeError. Only the tensors of a submodule that loads in a way of
    its own pass through `device`.
    """
    state = model.state_dict(keep_vars=True)
    custom = tuple(_custom_prefixes(model))
    plain = {
        name: layout
        for name, tensor in _own_tensors(model)
        if state.get(name) is tensor
        and not name.startswith(custom)
        and (layout := framework_of(tensor).layout(tensor))
    }
    with Checkpoint(filename, names) as checkpoint:
        entries = checkpoint.entries
        loaded = [_span(state[name]) for name in entries if name in state]

        def outcome(absent: list[str], unexpected: list[str]) -> tuple[list[str], list[str]]:
            missing = [name for name in absent if not _is_covered(state.get(name), loaded)]
            if strict and (missing or unexpected):
                raise _mismatch(model, checkpoint, missing, unexpected)
            return missing, unexpected

        # What can be known is checked before anything is written.
        _check_fit(state, plain, checkpoint)
        # A hook that runs afterwards may forgive any name.
        if not any(module._load_state_dict_post_hooks for module in model.modules()):
            outcome(
                [name for name in state if name not in entries and not name.startswith(custom)],
                [name for name in entries if name not in state and not name.startswith(custom)],
            )
        others = {
            name: entry
            for name, entry in entries.items()
            if name not in plain and (name in state or name.startswith(custom))
        }
        given = load_entries(others, any_place(device, "torch"))
        _fill({name: layout for name, layout in plain.items() if name in entries}, entries)
        # This runs the module's hooks. Copying a tensor to itself does nothing.
        given |= {name: state[name] for name in plain if name in entries}
        absent, unexpected = model.load_state_dict(given, strict=False)
        return outcome(absent, unexpected + [name for name in entries if name not in given])


@untraced
def save_model(
    model: Any,
    filename: Filename,
    metadata: Mapping[str, str] | None = None,
    force_contiguous: bool = True,
    *,
    max_shard_size: int | str | None = None,
) -> None:
    """`save_file` of a module's state, with tied weights saved once, under their first name.

    `force_contiguous` is accepted for safetensors' sake, and changes nothing.
    """
    tensors, notes = {}, {"format": "pt"}
    first_names: dict[object, str] = {}
    for name, tensor in model.state_dict().items():
        span = _span(tensor)
        first = first_names.setdefault(span or name, name)
        if first == name:
            tensors[name] = tensor
        else:
            notes[name] = first
    save_file(tensors, filename, notes | dict(metadata or {}), max_shard_size=max_shard_size)


def _own_tensors(model: Any) -> Iterator[tuple[str, Any]]:
    yield from model.named_parameters(remove_duplicate=False)
    yield from model.named_buffers(remove_duplicate=False)


def _custom_prefixes(model: Any) -> Iterator[str]:
    """Submodules that may rename or change what they are given, and so must be given a copy."""
    import torch

    usual = torch.nn.Module
    if type(model).load_state_dict is not usual.load_state_dict:
        yield ""
    for name, module in model.named_modules(remove_duplicate=False):
        overrides = type(module)._load_from_state_dict is not usual._load_from_state_dict
        if overrides or module._load_state_dict_pre_hooks:
            yield f"{name}." if name else ""


Span = tuple[int, int, int]


def _span(tensor: Any) -> Span | None:
    """The device, and the first and last address, of a tensor that fills them."""
    layout = framework_of(tensor) and framework_of(tensor).layout(tensor)
    if not layout or not layout.size or not layout.is_dense():
        return None
    return layout.device, layout.address, layout.address + layout.size


def _is_covered(tensor: Any, loaded: list[Span | None]) -> bool:
    """Whether it is tied to a tensor that the file has."""
    if (span := _span(tensor)) is None:
        return False
    device, start, end = span
    return any(
        each and each[0] == device and each[1] <= start and end <= each[2] for each in loaded
    )


def _mismatch(
    model: Any, checkpoint: Checkpoint, missing: list[str], unexpected: list[str]
) -> RuntimeError:
    lines = [f"{checkpoint.path} does not fit this {type(model).__name__}."]
    lines += [f"Missing key(s) in state_dict: {listed(missing)}."] if missing else []
    lines += [f"Unexpected key(s) in state_dict: {listed(unexpected)}."] if unexpected else []
    return RuntimeError("\n    ".join(lines))


def _check_fit(state: Mapping[str, Any], plain: dict[str, Layout], checkpoint: Checkpoint) -> None:
    for name, entry in checkpoint.entries.items():
        if getattr(state.get(name), "is_meta", False):
            raise RuntimeError(
                f"{name!r} is on the meta device, which holds no values. Make the module on a real "
                "one, as under `with torch.device('cuda')`."
            )
        shape = in_memory(entry.dtype, entry.shape, has_f4_pairs=True)[1]
        # PyTorch takes a vector of one item for a scalar.
        if name in plain and shape != (own := plain[name].shape) and (shape, own) != ((1,), ()):
            raise RuntimeError(
                f"size mismatch for {name}: it has shape {shape} in {checkpoint.path}, and {own} "
                "in the model"
            )


def _fill(targets: dict[str, Layout], entries: dict[str, Entry]) -> None:
    # Of tied weights that are both in the file the last wins, as in `load_state_dict`.
    last = {_span(target.owner) or name: name for name, target in targets.items()}
    direct, converted = [], []
    for name in last.values():
        target, entry = targets[name], entries[name]
        dtype = in_memory(entry.dtype, entry.shape, has_f4_pairs=True)[0]
        if dtype == target.dtype and target.is_in_c_order():
            announce_write(target.owner)
            direct.append(
                (target.after, (entry.descriptor, entry.offset, target.address, target.size))
            )
        else:
            converted.append(name)
    _ranges.read(direct)
    for group in _groups(converted, targets):
        device = targets[group[0]].device
        place = any_place("cpu" if device == HOST else device, "torch")
        for name, tensor in load_entries({name: entries[name] for name in group}, place).items():
            target_tensor: Any = targets[name].owner
            target_tensor.detach().copy_(tensor.reshape(target_tensor.shape))


def _groups(names: list[str], targets: dict[str, Layout]) -> Iterator[list[str]]:
    group: list[str] = []
    items = 0
    for name in names:
        if group and (items > _GROUP_ITEMS or targets[name].device != targets[group[0]].device):
            yield group
            group, items = [], 0
        group.append(name)
        items += targets[name].size // targets[name].itemsize
    if group:
        yield group

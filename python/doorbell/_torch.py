"""PyTorch's tensors, streams and allocator."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from ._item_types import ItemType, dtype_name
from ._layout import HOST, Layout
from ._place import GpuPlace, Overlap, Place

ARRAY = torch.Tensor
HAS_STREAMS = True

# A quantized tensor's values are not all in its bytes.
_NAMES: dict[Any, str] = {
    dtype: str(dtype).removeprefix("torch.")
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype) and not str(dtype).startswith("torch.q")
}
_TYPES = {name: dtype for dtype, name in _NAMES.items()}
COMPARED_AS = {
    dtype: np.dtype(name) if name in np.sctypeDict else dtype for dtype, name in _NAMES.items()
}
"""For `quick.rs`: NumPy's type where it has one."""

current_stream: Callable[[int], int] = getattr(
    # It is private, and makes no Stream object.
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda device: torch.cuda.current_stream(device).cuda_stream,
)


def layout(tensor: Any) -> Layout | None:
    """None unless its bytes are all there is to it, and it is on the host or a CUDA device."""
    name = _NAMES.get(tensor.dtype)
    if (
        name is None
        or type(tensor) not in (torch.Tensor, torch.nn.Parameter)
        or tensor.layout is not torch.strided
        or not (tensor.is_cpu or tensor.is_cuda)
        or tensor.is_nested
        or tensor.is_conj()
        or tensor.is_neg()
    ):
        return None
    address, size, device = tensor.data_ptr(), tensor.element_size(), tensor.get_device()
    if address == 0 and tensor.numel() > 0:
        return None
    strides = None if tensor.is_contiguous() else [step * size for step in tensor.stride()]
    stream = 0 if device == HOST else current_stream(device)
    return Layout(address, tuple(tensor.shape), strides, name, size, True, tensor, device, stream)


def needs_autograd(tensor: Any) -> bool:
    """Whether a copy of it must be one that gradients flow through. A parameter's is a new leaf."""
    if tensor.requires_grad and torch.is_grad_enabled() and type(tensor) is torch.Tensor:
        return True
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def compact(tensor: Any) -> Any:
    return tensor.detach().contiguous()


def plain(tensor: Any) -> Any:
    """A tensor of the same values with a `layout`, if there is one."""
    if tensor.layout is not torch.strided:
        return None
    # A subclass that takes over every operation, such as DTensor, has no bytes of its own.
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return None
    return tensor.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg()


def like_original(result: Any, original: Any) -> Any:
    if type(original) is torch.nn.Parameter and type(result) is torch.Tensor:
        return torch.nn.Parameter(result, original.requires_grad)
    return result


def tensors_of(module: Any) -> Iterator[Any]:
    """What `Module.to` moves."""
    for parameter in module.parameters():
        yield parameter
        if parameter.grad is not None:
            yield parameter.grad
    yield from module.buffers()


def replace_tensors(module: Any, new: Callable[[Any], Any]) -> None:
    """As `Module.to` does, so parameters stay the objects that an optimizer has."""
    module._apply(new)


def _own_type(dtype: ItemType) -> Any:
    if (found := _TYPES.get(dtype_name(dtype))) is None:
        raise TypeError(f"PyTorch has no type for items of {dtype}")
    return found


class OnHost(Place):
    def __init__(self) -> None:
        self.device, self._device = HOST, torch.device("cpu")

    def empty(self, shape: tuple[int, ...], dtype: ItemType) -> Any:
        return torch.empty(shape, dtype=_own_type(dtype), device=self._device)

    def view(self, buffer: Any, offset: int, like: Layout) -> Any:
        strides = [step // like.itemsize for step in like.strides or ()]
        return self.empty((0,), like.dtype).set_(
            buffer.untyped_storage(), offset // like.itemsize, like.shape, strides
        )

    def addresses(self, arrays: Sequence[Any]) -> list[int]:
        return [tensor.data_ptr() for tensor in arrays]

    def has_type(self, name: str) -> bool:
        return name in _TYPES

    def adopt(self, leaf: Any) -> Any:
        # The `to` of a NumPy subclass converts units.
        has_to = hasattr(type(leaf), "to") and not isinstance(leaf, np.ndarray)
        moved = leaf.to(self._device) if has_to else None
        # Some work in place, and return nothing.
        return leaf if moved is None else moved


class OnGpu(OnHost, GpuPlace):
    def __init__(self, device: int | None) -> None:
        torch.cuda.init()
        self.device = torch.cuda.current_device() if device is None else device
        if self.device >= (count := torch.cuda.device_count()):
            raise ValueError(f"there is no device {device}: PyTorch sees {count}")
        self._device = torch.device("cuda", self.device)

    def stream(self) -> int:
        return current_stream(self.device)

    def overlap(self) -> Overlap:
        return _Overlap(self)


@functools.cache
def _side_stream(device: int) -> Any:
    """There is one, since the allocator caches memory for each stream that has had any."""
    return torch.cuda.Stream(device)


class _Overlap(Overlap):
    def __init__(self, place: OnGpu) -> None:
        super().__init__(place)
        self._consumers = torch.cuda.current_stream(place.device)
        self._modes = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
        # It takes its type from the thread that makes it.
        self._autocast = torch.autocast("cuda") if torch.is_autocast_enabled() else nullcontext()

    def adopt_thread(self) -> None:
        torch.cuda.set_device(self.place.device)
        torch.cuda.set_stream(self._consumers)

    @contextmanager
    def as_consumer(self) -> Iterator[None]:
        inference, grad = self._modes
        with torch.inference_mode(inference), torch.set_grad_enabled(grad), self._autocast:
            yield

    def aside(self) -> AbstractContextManager[Any]:
        stream: AbstractContextManager[Any] = torch.cuda.stream(_side_stream(self.place.device))
        return stream

    def hand_over(self, arrays: Sequence[Any]) -> None:
        stream = torch.cuda.current_stream(self.place.device)
        for tensor in arrays:
            tensor.record_stream(stream)

    def mark(self) -> Callable[[], object]:
        event = torch.cuda.Event(blocking=True)
        event.record(torch.cuda.current_stream(self.place.device))
        wait: Callable[[], object] = event.synchronize
        return wait

"""What DLPack leaves unsaid about PyTorch and CuPy. Neither is imported unless the user has."""

import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ._native import Error


def choose_device(device: int | None) -> int:
    """`device`, or else the frameworks' current one, so that no other GPU gets a context."""
    if device is not None:
        if operator.index(device) < 0:
            raise ValueError(f"there is no device {device}: they are numbered from 0")
        return operator.index(device)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    if cupy := sys.modules.get("cupy"):
        return int(cupy.cuda.runtime.getDevice())
    return 0


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def check_values_are_stored(array: object) -> None:
    """PyTorch negates some views lazily, and exports their memory without saying so."""
    if is_tensor(array) and sys.modules["torch"].is_neg(array):
        raise BufferError("this tensor is a negated view; use tensor.resolve_neg()")


@contextmanager
def device_current(array: object, device: int) -> Iterator[None]:
    """Makes the array's device current: `__dlpack__` follows the current device's stream."""
    if is_tensor(array):
        cuda = sys.modules["torch"].cuda
        with cuda.device(device):
            _refuse_capture(cuda.is_current_stream_capturing())
            yield
    elif (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        with cupy.cuda.Device(device):
            _refuse_capture(cupy.cuda.get_current_stream().is_capturing())
            yield
    else:
        yield


def _refuse_capture(capturing: bool) -> None:
    if capturing:
        raise Error("a copy that waits cannot be part of a CUDA graph; make it before the capture")

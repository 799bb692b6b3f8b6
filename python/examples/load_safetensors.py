"""Loads a safetensors file into PyTorch with doorbell, and times that beside other loaders."""

import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import doorbell
from measuring import MIB, Run, arguments, check, timed

Tensors = dict[str, Any]
TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def load_file(path: Path) -> Tensors:
    """One `doorbell.load` for the whole file. The tensors are views of one allocation."""
    with path.open("rb") as file:
        # The file is the header's length, the header as JSON, and the tensors' bytes.
        length = int.from_bytes(file.read(8), "little")
        size = path.stat().st_size - 8 - length
        if size < 0:
            raise ValueError(f"{path} is not a safetensors file")
        header = json.loads(file.read(length))
        data = torch.empty(size, dtype=torch.uint8, device="cuda")
        doorbell.load(file.fileno(), data, offset=8 + length)
    header.pop("__metadata__", None)
    return {name: view(data, entry) for name, entry in header.items()}


def view(data: Any, entry: dict[str, Any]) -> Any:
    if entry["dtype"] not in TYPES:
        raise ValueError(f"this example does not know the type {entry['dtype']!r}")
    dtype, (start, end) = getattr(torch, TYPES[entry["dtype"]]), entry["data_offsets"]
    if not 0 <= start <= end <= len(data):
        raise ValueError(f"a tensor at bytes {start} to {end} is outside the file")
    # Kernels are fastest on memory that is aligned to 16 bytes, and the format promises none.
    part = data[start:end] if start % 16 == 0 else data[start:end].clone()
    return part.view(dtype).reshape(entry["shape"])


def with_safetensors(path: Path) -> Tensors:
    return dict(safetensors.torch.load_file(path, device="cuda"))


def with_instanttensor(path: Path, buffered: bool) -> Tensors:
    """By default it reads a disk's file past the page cache, which the other loaders use."""
    import instanttensor

    options = {"backend": instanttensor.BackendPolicy.BUFFERED} if buffered else {}
    device = torch.cuda.current_device()
    with instanttensor.safe_open(str(path), framework="pt", device=device, **options) as file:
        return dict(file.tensors())


def write_model(path: Path, size: int) -> None:
    """Random layers, each a matrix of 16 MiB and a small vector."""
    tensors = {}
    for layer in range(max(size // (16 * MIB), 1)):
        for name, shape in [("weight", (2048, 4096)), ("norm", (4096,))]:
            tensors[f"{layer}.{name}"] = torch.randn(shape, dtype=torch.bfloat16, device="cuda")
    safetensors.torch.save_file(tensors, path)


def compare(run: Run, path: Path) -> None:
    expected = with_safetensors(path)

    def trial(name: str, loader: Callable[[Path], Tensors]) -> float:
        seconds, found = timed(lambda: loader(path), torch.cuda.synchronize)
        check(found.keys() == expected.keys(), name)
        for key, tensor in found.items():
            ours, theirs = (each.reshape(-1).view(torch.uint8) for each in (tensor, expected[key]))
            alike = (tensor.dtype, tensor.shape) == (expected[key].dtype, expected[key].shape)
            check(alike and torch.equal(ours, theirs), name)
            # The next loader may be given this memory, and must not find its result in it.
            ours.zero_()
        return seconds

    loaders: dict[str, Callable[[Path], Tensors]] = {
        "python/load/doorbell": load_file,
        "python/load/safetensors": with_safetensors,
    }
    for suffix, buffered in [("", False), ("-buffered", True)]:
        name = f"python/load/instanttensor{suffix}"
        loader = functools.partial(with_instanttensor, buffered=buffered)
        try:
            trial(name, loader)
            loaders[name] = loader
        except Exception as error:
            run.skip(name, f"{type(error).__name__}: {error}")
    trials = {name: functools.partial(trial, name, loader) for name, loader in loaders.items()}
    run.compare(trials, path.stat().st_size, "GB/s")


def main() -> None:
    parser = arguments(__doc__, mib=1024, samples=9)
    parser.add_argument("--model", type=Path, help="a file to load, in place of a random one")
    args = parser.parse_args()
    versions = {module.__name__: module.__version__ for module in (doorbell, torch, safetensors)}
    inputs = [args.model] if args.model else []
    run = Run(args, torch.cuda.get_device_name(), *inputs, **versions)
    with run, tempfile.TemporaryDirectory() as folder:
        path = args.model or Path(folder, "model.safetensors")
        if not args.model:
            write_model(path, args.mib * MIB)
        compare(run, path)


if __name__ == "__main__":
    main()

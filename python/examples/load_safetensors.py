"""Times loading and saving a safetensors checkpoint, beside safetensors and InstantTensor."""

import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch

import doorbell
import transformer
from measuring import Run, arguments, timed
from transformer import Tensors

Loader = Callable[[Path], Tensors]
Saver = Callable[[Tensors, Path], object]


def with_doorbell(path: Path) -> Tensors:
    return doorbell.safetensors.load_file(path, device="cuda")


def with_safetensors(path: Path) -> Tensors:
    return dict(safetensors.torch.load_file(path, device="cuda"))


def with_instanttensor(path: Path, buffered: bool) -> Tensors:
    """By default it reads a disk's file past the page cache, which the other loaders use."""
    import instanttensor

    options = {"backend": instanttensor.BackendPolicy.BUFFERED} if buffered else {}
    device = torch.cuda.current_device()
    with instanttensor.safe_open(str(path), framework="pt", device=device, **options) as file:
        return dict(file.tensors())


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def loads(run: Run, path: Path, expected: Tensors, cold: bool) -> None:
    def trial(name: str, loader: Loader) -> float:
        if cold:
            drop_from_cache(path)
        seconds, found = timed(lambda: loader(path), torch.cuda.synchronize)
        transformer.check_and_spoil(found, expected, name)
        return seconds

    group = "python/load-cold" if cold else "python/load"
    loaders: dict[str, Loader] = {
        f"{group}/doorbell": with_doorbell,
        f"{group}/safetensors": with_safetensors,
    }
    for suffix, buffered in [("", False)] if cold else [("", False), ("-buffered", True)]:
        name = f"{group}/instanttensor{suffix}"
        loader = functools.partial(with_instanttensor, buffered=buffered)
        try:
            trial(name, loader)
            loaders[name] = loader
        except Exception as error:
            run.skip(name, f"{type(error).__name__}: {error}")
    trials = {name: functools.partial(trial, name, loader) for name, loader in loaders.items()}
    run.compare(trials, path.stat().st_size, "GB/s", count=len(expected))


def saves(run: Run, path: Path, tensors: Tensors) -> None:
    def trial(name: str, save: Saver, read_back: Loader) -> float:
        seconds, _ = timed(lambda: save(tensors, path), torch.cuda.synchronize)
        transformer.check_and_spoil(read_back(path), tensors, name)
        path.unlink()
        return seconds

    # Each one's file is read by the other.
    ways: dict[str, tuple[Saver, Loader]] = {
        "python/save/doorbell": (doorbell.safetensors.save_file, with_safetensors),
        "python/save/safetensors": (safetensors.torch.save_file, with_doorbell),
    }
    trials = {name: functools.partial(trial, name, *way) for name, way in ways.items()}
    run.compare(trials, transformer.size_of(tensors), "GB/s", count=len(tensors))


def main() -> None:
    parser = arguments(__doc__, mib=transformer.WHOLE_MIB, samples=9)
    parser.add_argument("--model", type=Path, help="a file to load, in place of a random one")
    parser.add_argument("--cold", type=Path, help="a folder on a disk, to time loads from it too")
    args = parser.parse_args()
    if args.cold and not args.cold.is_dir():
        parser.error(f"--cold: {args.cold} is not a folder")
    versions = {module.__name__: module.__version__ for module in (doorbell, torch, safetensors)}
    inputs = [args.model] if args.model else []
    run = Run(args, torch.cuda.get_device_name(), *inputs, **versions)
    with run, tempfile.TemporaryDirectory() as folder:
        path = args.model or Path(folder, "model.safetensors")
        tensors = with_safetensors(path) if args.model else transformer.on_gpu(args.mib)
        if not args.model:
            safetensors.torch.save_file(tensors, path)
        loads(run, path, tensors, cold=False)
        saves(run, Path(folder, "saved.safetensors"), tensors)
        if args.cold:
            with tempfile.TemporaryDirectory(dir=args.cold) as on_disk:
                loads(run, Path(shutil.copy(path, on_disk)), tensors, cold=True)
        else:
            run.skip("python/load-cold", "--cold names no folder")


if __name__ == "__main__":
    main()

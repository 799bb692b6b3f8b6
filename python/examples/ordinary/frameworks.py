"""Ordinary uses of Python's frameworks, for benchmark_run.py. Each prints a name and seconds."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

WORDS = 128 << 20
WEIGHTS, WEIGHT_WORDS = 200, 2_750_000
REPEATS = 4


def report(name: str, work: Callable[[], Any], wait: Callable[[], object], times: int = 1) -> Any:
    """The mean counts the first time too, and so whatever must be set up for it."""
    wait()
    start, results = time.perf_counter(), []
    for _ in range(times):
        results.append(work())
        wait()
    print(name, (time.perf_counter() - start) / times)
    return results[-1]


def check(is_right: Any) -> None:
    if not is_right:
        raise SystemExit("the bytes that arrived are not those that were sent")


def started_torch() -> Any:
    import torch

    torch.ones(1).cuda().cpu()
    return torch


def make_weights() -> dict[str, Any]:
    import torch

    first = torch.rand(WEIGHT_WORDS)
    return {f"layer{index}": first + index for index in range(WEIGHTS)}


def torch_weights() -> None:
    torch, weights = started_torch(), list(make_weights().values())
    wait = torch.cuda.synchronize
    moved = report("torch-weights-up", lambda: [it.cuda() for it in weights], wait)
    back = report("torch-weights-down", lambda: [it.cpu() for it in moved], wait)
    check(all(map(torch.equal, weights, back)))


def torch_inference() -> None:
    import torchvision

    torch, model = started_torch(), torchvision.models.resnet18().cuda().eval()
    first = torch.rand(256, 3, 224, 224)
    batches = [first + index for index in range(5)]

    def infer() -> list[Any]:
        return [model(batch.cuda()).cpu() for batch in batches]

    with torch.inference_mode():
        # cuDNN loads its kernels and the allocator fills its cache in the first steps.
        for _ in range(3):
            model(torch.rand_like(first, device="cuda")).cpu()
        scores = report("torch-inference", infer, torch.cuda.synchronize)
        check(torch.equal(scores[-1], model(batches[-1].pin_memory().cuda()).cpu()))


def torch_loader() -> None:
    """One thread uploads while another computes, both in the default stream."""
    torch = started_torch()
    batch, weight = torch.rand(4096, 4096), torch.rand(4096, 4096, device="cuda")
    expected = (batch.cuda() @ weight).sum()

    def steps() -> Any:
        with ThreadPoolExecutor(1) as loader:
            for moved in loader.map(lambda _: batch.cuda(), range(20)):
                total = [(moved @ weight).sum() for _ in range(2)][-1]
        return total

    check(report("torch-loader", steps, torch.cuda.synchronize) == expected)


def torch_pin() -> None:
    torch = started_torch()

    def pin() -> Any:
        return torch.empty(2 << 30, dtype=torch.uint8, pin_memory=True)

    check(report("torch-pin", pin, torch.cuda.synchronize).is_pinned())


def save_weights(path: str) -> None:
    from safetensors.torch import save_file

    save_file(make_weights(), path)


def safetensors(path: str) -> None:
    from safetensors.torch import load_file

    torch = started_torch()
    loaded = report("safetensors", lambda: load_file(path, device="cuda"), torch.cuda.synchronize)
    check(all(torch.equal(it, loaded["layer0"] + int(name[5:])) for name, it in loaded.items()))


def cupy() -> None:
    import cupy

    sent, wait = np.arange(WORDS, dtype=np.uint32), cupy.cuda.Device().synchronize
    array = cupy.empty_like(sent)
    report("cupy-set", lambda: array.set(sent), wait, REPEATS)
    check(np.array_equal(report("cupy-get", array.get, wait, REPEATS), sent))


def cupy_asarray() -> None:
    import cupy

    sent, wait = np.arange(WORDS, dtype=np.uint32), cupy.cuda.Device().synchronize
    array = report("cupy-asarray", lambda: cupy.asarray(sent), wait, REPEATS)
    check(np.array_equal(array.get(), sent))


def numba() -> None:
    from numba import cuda

    sent = np.arange(WORDS, dtype=np.uint32)
    array = report("numba-up", lambda: cuda.to_device(sent), cuda.synchronize, REPEATS)
    check(np.array_equal(report("numba-down", array.copy_to_host, cuda.synchronize, REPEATS), sent))


def jax() -> None:
    import jax

    sent, arrays = np.arange(WORDS, dtype=np.uint32), []
    jax.device_put(sent[:1]).block_until_ready()

    def up() -> None:
        arrays.append(jax.device_put(sent).block_until_ready())

    report("jax-up", up, lambda: None, REPEATS)
    back = report("jax-down", lambda: np.asarray(arrays.pop()), lambda: None, REPEATS)
    check(np.array_equal(back, sent))


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])

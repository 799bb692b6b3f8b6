"""The 340 tensors of a transformer with 1.5 billion parameters, with random values."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from measuring import MIB, check

WIDTH, KEY_WIDTH, INNER_WIDTH, VOCABULARY, LAYERS = 1536, 256, 8960, 151_936, 28
Tensors = dict[str, Any]


def shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "embedding", (VOCABULARY, WIDTH)
    for layer in range(LAYERS):
        for name, rows in ("query", WIDTH), ("key", KEY_WIDTH), ("value", KEY_WIDTH):
            yield f"{layer}.{name}.weight", (rows, WIDTH)
            yield f"{layer}.{name}.bias", (rows,)
        yield f"{layer}.output", (WIDTH, WIDTH)
        yield f"{layer}.gate", (INNER_WIDTH, WIDTH)
        yield f"{layer}.up", (INNER_WIDTH, WIDTH)
        yield f"{layer}.down", (WIDTH, INNER_WIDTH)
        yield f"{layer}.first_norm", (WIDTH,)
        yield f"{layer}.second_norm", (WIDTH,)
    yield from [("norm", (WIDTH,)), ("cosines", (128,)), ("sines", (128,))]


WHOLE_MIB = sum(2 * math.prod(shape) for _, shape in shapes()) // MIB


def on_gpu(mib: int) -> Tensors:
    """All grow or shrink alike, to make about that size."""
    return {
        name: torch.randn(
            max(rows * mib // WHOLE_MIB, 1), *rest, dtype=torch.bfloat16, device="cuda"
        )
        for name, (rows, *rest) in shapes()
    }


def size_of(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def check_and_spoil(found: Tensors, expected: Tensors, what: str) -> None:
    """The next variant may be given the same memory, and must not find its result in it."""
    check(found.keys() == expected.keys(), what)
    for name, tensor in found.items():
        right = expected[name]
        alike = [(each.dtype, each.shape, each.device) for each in (tensor, right)]
        ours, theirs = (each.reshape(-1).view(torch.uint8) for each in (tensor, right))
        check(alike[0] == alike[1] and torch.equal(ours, theirs), what)
    for tensor in found.values():
        tensor.reshape(-1).view(torch.uint8).zero_()

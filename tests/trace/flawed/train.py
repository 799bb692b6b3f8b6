"""A PyTorch loop with flaws planted in it. A comment names each, and the finding that it is."""

from collections.abc import Collection

import harness
import torch

weights = torch.randn(4096, 4096, device="cuda")
batch = torch.randn(4096, 4096)
pinned_batch, pinned_result = batch.pin_memory(), batch.pin_memory()
labels = [torch.full((8,), float(label)) for label in range(400)]
pinned_labels = torch.stack(labels).pin_memory()
state = torch.ones(64, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(3000):
        state.mul_(0.999)


def step(mended: Collection[str]) -> None:
    if "upload" in mended:
        inputs = torch.empty_like(weights).copy_(pinned_batch, non_blocking=True)
    else:
        inputs = batch.to("cuda")  # upload: pageable-copy
    if "launches" in mended:
        graph.replay()
    else:
        for _ in range(3000):
            state.mul_(0.999)  # launches: small-launches
    if "pieces" in mended:
        pinned_labels.to("cuda", non_blocking=True)
    else:
        for label in labels:
            label.cuda()  # pieces: small-copies
    outputs = inputs @ weights
    if "download" in mended:
        pinned_result.copy_(outputs, non_blocking=True)
    else:
        outputs.cpu()  # download: pageable-copy
    outputs = outputs @ weights @ weights @ weights
    if "item" not in mended:
        outputs.sum().item()  # item: wait-in-loop
    sum(range(300_000))  # The host's own work, such as preparing the next batch.
    buffers = [torch.empty(32 << 20, device="cuda") for _ in range(24)]
    del inputs, outputs, buffers
    if "cache" not in mended:
        torch.cuda.empty_cache()  # cache: allocate-in-loop


flaws = ["upload", "launches", "pieces", "download", "item", "cache"]
harness.main(step, torch.cuda.synchronize, flaws, steps=40)

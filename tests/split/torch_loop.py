"""A PyTorch loop to trace, and a measurement of what tracing adds to it.

torch_loop.py pin                  a loop that pins each batch
torch_loop.py overhead DOORBELL    time loops with and without `DOORBELL trace`
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

PAIRS = 4
ROUNDS = 30
STEPS = {"train": 40, "pin": 4}


def make_step() -> Callable[[str], float]:
    """Returns a function that runs one step of a loop, and gives its time."""
    import torch  # type: ignore[import-not-found]

    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4))).cuda()
    batch = torch.ones(1024, 1024)
    on_gpu = batch.cuda()
    # PyTorch reuses pinned memory that was dropped, so only kept batches pin anew.
    kept = []

    def step(loop: str) -> float:
        start = time.perf_counter()
        if loop == "pin":
            kept.append(batch.pin_memory())
            on_gpu.copy_(kept[-1], non_blocking=True)
        model(on_gpu).sum().backward()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return step


def serve() -> None:
    """Runs a burst of the loop that each line of input names."""
    step = make_step()
    step("train")
    # A loop's speed depends more on which CPUs it has than on tracing.
    cpus = sorted(os.sched_getaffinity(0))[-4:]
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cpus)
    for loop in map(str.strip, sys.stdin):
        print(statistics.mean(step(loop) for _ in range(STEPS[loop])), flush=True)


def burst(worker: subprocess.Popen[str], loop: str) -> float:
    assert worker.stdin and worker.stdout
    print(loop, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def overhead(doorbell: str) -> None:
    """Plain and traced processes take turns, so that both meet the same noise."""
    plain = [sys.executable, __file__, "serve"]
    traced = [doorbell, "trace", "--output", os.devnull, "--", *plain]
    pipe = subprocess.PIPE
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    workers = [
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
        for command in [plain, traced] * PAIRS
    ]
    for loop in STEPS:
        rounds = [[burst(worker, loop) for worker in workers] for _ in range(ROUNDS)]
        times = [statistics.median(column) * 1e6 for column in zip(*rounds)]
        for name, some in ("plain", times[::2]), ("traced", times[1::2]):
            print(loop, name, *(f"{one:.0f}" for one in some), "us a step")
        added = statistics.mean(times[1::2]) / statistics.mean(times[::2]) - 1
        print(f"{loop}: tracing adds {added:+.1%}", flush=True)
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pin"]:
            one_step = make_step()
            for _ in range(200):
                one_step("pin")
        case ["serve"]:
            serve()
        case ["overhead", program]:
            overhead(program)
        case _:
            sys.exit(__doc__)

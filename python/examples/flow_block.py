"""An FM demodulator: a block of your own in CuPy, between shipped ones."""

from typing import Any

import cupy
import numpy as np

from doorbell import flow

FREQUENCY = 0.05


def demodulate(samples: Any, frequencies: Any) -> None:
    """`samples` starts with one item of history, so it is one longer than `frequencies`."""
    frequencies[:] = cupy.angle(samples[1:] * samples[:-1].conj()) / (2 * np.pi)


def main() -> None:
    heard: list[float] = []
    chain = flow.Flow()
    chain.connect(
        flow.tone(np.complex64, FREQUENCY).take(10_000_000),
        flow.gpu_block(demodulate, [flow.Port(np.complex64, history=1)], [np.float32]),
        flow.fir(np.float32, np.full(100, 0.01), decimation=100),
        flow.sink(lambda items: heard.extend(items.tolist()), np.float32),
    )
    report = chain.run()
    print(f"heard {np.median(heard):.4f} cycles a sample; {report.limit.name} limits the rate")
    if not np.allclose(heard[2:], FREQUENCY, atol=1e-4):
        raise SystemExit(f"the tone was at {FREQUENCY}")


if __name__ == "__main__":
    main()

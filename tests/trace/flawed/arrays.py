"""A CuPy script with flaws planted in it. A comment names each, and the finding that it is."""

from collections.abc import Collection

import cupy
import cupyx
import harness
import numpy as np

stream = cupy.cuda.Stream()
stream.use()
frame = np.random.default_rng(1).random((4096, 4096), dtype=np.float32)
pinned_frame, pinned_result = cupyx.empty_like_pinned(frame), cupyx.empty_like_pinned(frame)
pinned_frame[:] = frame
image, state = cupy.empty_like(frame), cupy.ones(64, dtype=np.float32)
cupy.add(state, 1, out=state)
cupy.sin(image, out=image)
state.sum()
stream.begin_capture()
for _ in range(1500):
    cupy.add(state, 1, out=state)
graph = stream.end_capture()


def step(mended: Collection[str]) -> None:
    if "upload" in mended:
        image.set(pinned_frame, stream=stream)
    else:
        image.set(frame)  # upload: pageable-copy
    if "launches" in mended:
        graph.launch(stream)
    else:
        for _ in range(1500):
            cupy.add(state, 1, out=state)  # launches: small-launches
    for _ in range(200):
        total = state.sum()
        if "float" not in mended:
            float(total)  # float: wait-in-loop
    cupy.sin(image, out=image)
    if "download" in mended:
        image.get(out=pinned_result, blocking=False)
    else:
        image.get()  # download: pageable-copy


harness.main(step, stream.synchronize, ["upload", "launches", "float", "download"], steps=40)

"""Real CuPy and PyTorch, on a real GPU."""

import numpy as np
import pytest

import doorbell
from standins import ON_REAL_GPU, random_array

if not ON_REAL_GPU:
    pytest.skip("needs a GPU", allow_module_level=True)
cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")

SIZES = [1000, 40 << 20]
CYCLES = 100_000_000


@pytest.mark.parametrize("dtype", ["u1", "?", "f2", "i8", "c8"])
@pytest.mark.parametrize("shape", [(), (0,), (1025, 1023)])
def test_bytes_arrive(shape, dtype):
    source = random_array(shape, dtype) if dtype != "?" else np.array(random_array(shape) > 99)
    array = doorbell.upload(source, cupy.empty(shape, dtype))
    tensor = doorbell.upload(source, torch.from_numpy(np.zeros(shape, dtype)).cuda())
    for found in [array.get(), tensor.cpu().numpy(), *map(doorbell.download, [array, tensor])]:
        assert found.tobytes() == source.tobytes()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("default", [True, False])
def test_torchs_current_stream_comes_first(size, default, tmp_path):
    tensor, nines = torch.zeros(size, dtype=torch.uint8, device="cuda"), np.full(size, 9, "u1")
    nines.tofile(tmp_path / "nines")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.default_stream() if default else torch.cuda.Stream()):
        for write, source in [(doorbell.upload, nines), (doorbell.load, tmp_path / "nines")]:
            torch.cuda._sleep(CYCLES)
            tensor.fill_(7)
            assert (doorbell.download(tensor) == 7).all()
            torch.cuda._sleep(CYCLES)
            tensor.fill_(8)
            write(source, tensor)
            assert (tensor == 9).all()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", ["null", "ptds", "non_blocking"])
def test_cupys_current_stream_comes_first(size, kind):
    source = 'extern "C" __global__ void spin(long long n) {'
    source += "for (long long start = clock64(); clock64() - start < n;); }"
    spin = cupy.RawKernel(source, "spin")
    with cupy.cuda.Stream(**{kind: True}):
        array = cupy.zeros(size, "u1")
        spin((1,), (1,), (np.int64(CYCLES),))
        array.fill(7)
        assert (doorbell.download(array) == 7).all()
        spin((1,), (1,), (np.int64(CYCLES),))
        array.fill(8)
        doorbell.upload(np.full(size, 9, "u1"), array)
        assert (array.get() == 9).all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
@pytest.mark.parametrize("pinned", [False, True])
def test_host_tensors_of_types_that_numpy_lacks(dtype, pinned):
    source = torch.randn(1 << 21).to(dtype)
    source = source.pin_memory() if pinned else source
    tensor = doorbell.upload(source, torch.empty_like(source, device="cuda"))
    back = doorbell.download(tensor, torch.empty_like(source))
    assert torch.equal(back.view(torch.uint8), source.view(torch.uint8))
    with pytest.raises(TypeError, match="holds float16"):
        doorbell.upload(np.zeros(1 << 21, "f2"), tensor)


def test_views_and_layouts():
    tensor = torch.arange(120.0, device="cuda").reshape(2, 3, 4, 5)
    for view in [tensor[1], tensor.mT, tensor.contiguous(memory_format=torch.channels_last)]:
        assert np.array_equal(doorbell.download(view), view.cpu().numpy())
    array = cupy.asarray(np.arange(12).reshape(3, 4))
    assert np.array_equal(doorbell.download(array.T), array.get().T)
    for view in [tensor[..., ::2], tensor[:1].expand(2, 3, 4, 5), array[:, 1], array[::-1]]:
        with pytest.raises(ValueError, match="not contiguous"):
            doorbell.download(view)


def test_tensors_whose_memory_is_not_their_value_are_refused():
    complexes = torch.ones(1, dtype=torch.complex64, device="cuda")
    parameter = torch.nn.Parameter(torch.zeros(1, device="cuda"))
    for tensor in [complexes.conj(), complexes.conj().imag, parameter]:
        with pytest.raises(BufferError):
            doorbell.download(tensor)
    doorbell.upload(np.ones(1, "f4"), parameter.detach())
    assert parameter.item() == 1


def test_managed_memory():
    source = random_array(4 << 20)
    array = cupy.ndarray(source.shape, "u1", cupy.cuda.malloc_managed(source.size))
    assert np.array_equal(doorbell.upload(source, array).get(), source)
    assert np.array_equal(doorbell.download(array), source)


def test_a_capture_is_refused_and_survives():
    tensor, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor += 1
        with pytest.raises(doorbell.Error, match="CUDA graph"):
            doorbell.download(tensor)
    graph.replay()
    assert (doorbell.download(tensor) == 1).all()


@pytest.mark.parametrize("size", SIZES)
def test_torch_sees_pinned_memory_as_pinned(size):
    assert torch.from_numpy(doorbell.pinned_empty(size, "u1")).is_pinned()


def test_a_child_raises_if_only_another_library_used_the_gpu(program):
    program("""
        from forking import in_child
        array = Interface(4)
        in_child(lambda: pytest.raises(doorbell.Error, doorbell.download, array))
    """)


def test_a_flow_block_may_use_temporaries_and_ffts_and_leaves_nothing_cached():
    def spectrum(frames, powers):
        powers[:] = abs(cupy.fft.fft(frames * window)) ** 2

    window, parts = cupy.asarray(np.hanning(256), "f4"), []
    frames = np.random.default_rng(0).random((20_000, 256), "f4")
    graph, frame = doorbell.flow.Flow(), ("f4", 256)
    block = doorbell.flow.gpu_block(spectrum, [frame], [frame])
    sink = doorbell.flow.sink(lambda powers: parts.append(powers.copy()), frame)
    graph.connect(doorbell.flow.array_source(frames), block, sink)
    pool = cupy.get_default_memory_pool()
    before = pool.total_bytes()
    graph.run()
    expected = abs(np.fft.fft(frames * window.get())) ** 2
    assert np.allclose(np.concatenate(parts), expected, rtol=1e-3, atol=1e-2)
    assert pool.total_bytes() <= before


@pytest.mark.parametrize("align", [False, True])
def test_cupys_records(align):
    point = np.dtype([("flag", "u1"), ("x", "f8"), ("n", "i2", 3)], align=align)
    source = random_array(1000, point)
    array = doorbell.upload(source, cupy.empty(1000, point))
    for found in [
        doorbell.download(array),
        doorbell.to_host(array),
        doorbell.download_async(array).wait(),
    ]:
        assert found.dtype == point and found.tobytes() == source.tobytes()
    assert doorbell.to_device(source, framework="cupy").get().tobytes() == source.tobytes()


def test_bfloat16_is_downloaded_without_jax(program):
    program("""
        import sys, torch
        found = doorbell.download(torch.full((3,), 1.5, dtype=torch.bfloat16, device="cuda"))
        assert found.dtype.name == "bfloat16" and (found == 1.5).all() and "jax" not in sys.modules
    """)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.complex128, torch.float64])
@pytest.mark.parametrize("shape", [(), (0, 3), (2048, 1024)])
def test_a_type_of_pytorchs_gives_a_pinned_tensor(shape, dtype):
    tensor = doorbell.pinned_empty(shape, dtype, "F")
    assert (tensor.shape, tensor.dtype) == (shape, dtype) and tensor.t().is_contiguous()
    assert tensor.is_pinned() or not tensor.numel()
    assert (tensor.fill_(1).cuda() == 1).all()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("pinned", [False, True])
def test_tickets_take_their_place_in_torchs_stream_and_do_not_block(size, pinned):
    empty = doorbell.pinned_empty if pinned else np.empty
    source, back = empty(size, "u1"), empty(size, "u1")
    tensor = torch.zeros(size, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # The first lap loads kernels and pins a ring, either of which waits.
        for lap in range(2):
            source[:] = 5 + lap
            torch.cuda._sleep(10 * CYCLES)
            slept = torch.cuda.current_stream().record_event()
            tensor.fill_(1)
            doorbell.upload_async(source, tensor)
            ticket = doorbell.download_async(tensor.mul_(2), back)
            tensor.zero_()
            assert lap == 0 or not (slept.query() or ticket.is_done())
            assert (ticket.wait() == 10 + 2 * lap).all()


def test_a_compiled_function_may_copy():
    source, tensor = np.ones(4, "f4"), torch.zeros(4, device="cuda")

    @torch.compile(backend="aot_eager")
    def step(weights):
        total = doorbell.upload(source, tensor) * weights
        total = total + doorbell.upload_async(source, torch.empty_like(weights)).wait()
        for batch in doorbell.prefetch([source]):
            total = total + batch + doorbell.to_device({"x": source})["x"]
        return doorbell.download(total), doorbell.to_host(total * 2)

    for value in range(1, 12):
        source[:] = value
        found, doubled = step(torch.full((4,), 2.0, device="cuda"))
        assert (found == 5 * value).all() and (doubled == 10 * value).all()


def test_the_quick_path_takes_plain_arrays_and_leaves_mistakes_to_be_explained():
    source, tensor = np.ones((2, 3), "f4"), torch.zeros(2, 3, device="cuda")
    for target in tensor, cupy.zeros((2, 3), "f4"):
        assert doorbell._native.try_upload(source, target) and (target == 1).all()
        for host, error in [
            (np.ones((3, 2), "f4"), ValueError),
            (np.ones((2, 3), "i4"), TypeError),
            (np.ones((2, 3), ">f4"), TypeError),
            (np.ones((2, 3), "f4", "F"), ValueError),
            (target, TypeError),
        ]:
            with pytest.raises(error):
                doorbell.upload(host, target)
        with pytest.raises(ValueError, match="read-only"):
            doorbell.download(target, np.frombuffer(bytes(24), "f4").reshape(2, 3))

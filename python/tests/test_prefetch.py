"""prefetch."""

import gc
import itertools
import threading
import weakref

import numpy as np
import pytest

import doorbell
from standins import ON_REAL_GPU

needs_gpu = pytest.mark.skipif(not ON_REAL_GPU, reason="needs a GPU")


def numbered(count=None, size=4):
    """It refills one buffer, as readers do."""
    buffer = np.empty(size, "i4")
    for number in itertools.islice(itertools.count(), count):
        buffer[:] = number
        yield {"x": buffer, "number": number}


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "doorbell-prefetch"]


@pytest.mark.parametrize("count", [0, 1, 9])
@pytest.mark.parametrize("depth", [1, 3])
def test_every_batch_arrives_in_order(framework, count, depth):
    batches = list(doorbell.prefetch(numbered(count), depth=depth, framework=framework.name))
    assert [batch["number"] for batch in batches] == list(range(count))
    assert all((framework.values(batch["x"]) == batch["number"]).all() for batch in batches)
    assert not workers()


def test_each_loop_is_a_new_pass(framework):
    batches = doorbell.prefetch(
        [np.full(n + 1, n, "i4") for n in range(3)], framework=framework.name
    )
    assert len(batches) == 3 and framework.values(next(batches))[0] == 0
    passes = [[framework.values(batch)[0] for batch in batches] for _ in range(2)]
    assert passes == [[0, 1, 2]] * 2
    assert sum(next(batches, None) is not None for _ in range(5)) == len(list(batches)) == 3


def test_a_look_at_a_generator_loses_no_batch(framework):
    batches = doorbell.prefetch(numbered(9), framework=framework.name)
    held = iter(batches)
    seen = [next(held), next(batches), *batches]
    assert [batch["number"] for batch in seen] == list(range(9))


def test_a_new_pass_ends_one_that_shares_its_iterator(framework):
    class Persistent:
        persistent_workers = True

        def __iter__(self):
            assert not workers()
            return numbered(9)

    batches = doorbell.prefetch(Persistent(), framework=framework.name)
    next(held := iter(batches))
    assert len(list(batches)) == 9
    with pytest.raises(RuntimeError, match="a later one"):
        next(held)


@pytest.mark.parametrize("depth", [1, 3])
def test_it_reads_ahead_by_its_depth_and_no_further(framework, depth):
    asked = threading.Semaphore(0)

    def source():
        for batch in numbered():
            asked.release()
            yield batch

    batches = iter(doorbell.prefetch(source(), depth=depth, framework=framework.name))
    for more in depth + 1, 1, 1:
        next(batches)
        assert all(asked.acquire(timeout=30) for _ in range(more))
        assert not asked.acquire(timeout=0.1)


@pytest.mark.parametrize("good", [0, 3])
@pytest.mark.parametrize("error", [KeyError("mine"), SystemExit(3)])
def test_an_exception_comes_after_the_batches_before_it(framework, good, error):
    def source():
        yield from numbered(good)
        raise error

    seen = []
    with pytest.raises(type(error)) as caught:
        for batch in doorbell.prefetch(source(), framework=framework.name):
            seen.append(batch["number"])
    assert caught.value is error and seen == list(range(good)) and not workers()


def test_a_batch_that_cannot_be_moved_raises_in_its_turn(framework):
    batches = iter(doorbell.prefetch([np.ones(1, "i4"), np.ma.ones(1)], framework=framework.name))
    next(batches)
    with pytest.raises(TypeError, match="mask"):
        next(batches)


def test_leaving_early_frees_everything_without_the_collector(framework):
    closed = []

    def source():
        try:
            yield from numbered()
        finally:
            closed.append(True)

    gc.disable()
    try:
        for batch in doorbell.prefetch(source(), framework=framework.name):
            if batch["number"] == 2:
                break
        array = weakref.ref(batch.pop("x"))
        assert closed and not workers() and array() is None
    finally:
        gc.enable()


def test_a_stuck_source_holds_up_neither_leaving_nor_exit(program):
    program("""
        import threading, frameworks
        name = frameworks.get(frameworks.NAMES[0], pytest.MonkeyPatch()).name
        def stuck():
            yield np.ones(4)
            threading.Event().wait()
        for batch in doorbell.prefetch(stuck(), framework=name):
            break
        kept = doorbell.prefetch([np.ones(1 << 20)] * 100, framework=name)
        next(kept)
    """)


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="depth"):
        doorbell.prefetch([], depth=0)
    with pytest.raises(TypeError, match="iterable"):
        doorbell.prefetch(numbered)


@needs_gpu
@pytest.mark.parametrize("default", [True, False])
def test_torchs_memory_is_bounded_and_not_reused_under_queued_work(default):
    torch = pytest.importorskip("torch")
    size, totals = 4 << 20, []
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    with torch.cuda.stream(torch.cuda.default_stream() if default else torch.cuda.Stream()):
        for batch in doorbell.prefetch(numbered(size=size)):
            torch.cuda._sleep(20_000_000)
            totals.append(batch["x"].aminmax())
            if len(totals) == 30:
                break
        assert [[int(end) for end in total] for total in totals] == [[n, n] for n in range(30)]
    assert torch.cuda.memory_reserved() - reserved <= 7 * 4 * size
    del batch, totals
    assert torch.cuda.memory_allocated() <= allocated


@needs_gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_batch_that_was_kept_is_not_reused_under_later_work(library):
    """No permit covers this work, since it is queued long after the batch was handed over."""
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    go = threading.Semaphore(4)

    def source():
        for batch in numbered(7, 1 << 20):
            go.acquire()
            yield batch["x"]

    batches = iter(doorbell.prefetch(source(), framework=library))
    kept = [next(batches) for _ in range(4)]
    view = kept.pop(1)[1:]
    view.max(), cupy.cuda.Device().synchronize()
    torch.cuda._sleep(400_000_000)
    most = view.max()
    del view
    go.release(3)
    assert len(list(batches)) == 3 and most == 1


@needs_gpu
@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2, "pin_memory": True, "persistent_workers": True}]
)
def test_a_data_loader(options):
    torch = pytest.importorskip("torch")
    images, labels = torch.randn(100, 3, 64, 64), torch.arange(100)
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(images, labels), 8, **options
    )
    batches = doorbell.prefetch(loader)
    next(_held := iter(batches))
    found_images, found_labels = map(torch.cat, zip(*batches, strict=True))
    assert found_images.equal(images.cuda()) and found_labels.equal(labels.cuda())


@needs_gpu
def test_the_sources_own_gpu_work_is_in_the_consumers_stream():
    torch = pytest.importorskip("torch")

    def source():
        for number in range(5):
            torch.cuda._sleep(50_000_000)
            yield torch.full((9,), number, device="cuda")

    with torch.cuda.stream(torch.cuda.Stream()):
        assert [int(batch.max()) for batch in doorbell.prefetch(source())] == list(range(5))


@needs_gpu
def test_the_source_keeps_the_consumers_modes():
    torch = pytest.importorskip("torch")
    encoder = torch.nn.Linear(4, 4).cuda()
    with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
        batches = list(doorbell.prefetch(encoder(encoder.weight) for _ in range(4)))
    assert {(batch.dtype, batch.requires_grad) for batch in batches} == {(torch.bfloat16, False)}


@needs_gpu
def test_a_graph_is_captured_while_batches_arrive():
    torch = pytest.importorskip("torch")
    capturing, asked_again = threading.Event(), threading.Event()

    def source():
        yield np.ones(4, "f4")
        capturing.wait(30)
        yield np.full(8 << 20, 2, "f4")
        asked_again.set()

    batches, graph = iter(doorbell.prefetch(source())), torch.cuda.CUDAGraph()
    first = next(batches)
    with torch.cuda.graph(graph):
        capturing.set()
        assert asked_again.wait(30)
        first += 1
    graph.replay()
    assert (first == 2).all() and (next(batches) == 2).all()

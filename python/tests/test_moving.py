"""to_device and to_host, in every framework."""

import collections
import dataclasses
import types

import ml_dtypes
import numpy as np
import pytest

import doorbell
from standins import ON_REAL_GPU, Dlpack, Interface, fake, random_array

GRID = np.arange(24, dtype="f4").reshape(2, 3, 4)
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Sample:
    image: object
    name: str = "cat"


@pytest.mark.parametrize("shape", [(), (0, 2), (5, 1, 7), (3 << 20,)])
@pytest.mark.parametrize("dtype", ["u1", "f2", "i4", "c8"])
def test_an_array_goes_there_and_back(framework, shape, dtype):
    source = random_array(shape, dtype)
    array = doorbell.to_device(source, framework=framework.name)
    assert isinstance(array, framework.Array)
    for found in framework.values(array), np.asarray(doorbell.to_host(array)):
        assert (found.shape, found.dtype, found.tobytes()) == (shape, dtype, source.tobytes())


def test_bfloat16(framework):
    source = GRID.astype(ml_dtypes.bfloat16)
    found = framework.values(doorbell.to_device(source, framework=framework.name))
    assert found.dtype == source.dtype and np.array_equal(found, source)


@pytest.mark.parametrize(
    "view",
    [
        GRID.T,
        GRID.transpose(1, 0, 2),
        GRID[:, 1:, ::2],
        GRID[::-1],
        np.broadcast_to(GRID[0, 0], (3, 4)),
        GRID.astype(">f4"),
        np.frombuffer(b"?" + GRID.tobytes(), "f4", offset=1).reshape(4, 6).T,
    ],
)
def test_any_view_keeps_its_values(framework, view):
    array = doorbell.to_device(view, framework=framework.name)
    assert np.array_equal(framework.values(array), view)
    assert np.array_equal(doorbell.to_host(array), view)


def test_a_nest_keeps_its_types_and_the_original_is_left_alone(framework):
    words, other = np.array(["a", "b"]), object()
    nest = {
        "list": [GRID + 1, (GRID + 2, 7)],
        "ordered": collections.OrderedDict(pair=Pair(GRID + 3, None)),
        "default": collections.defaultdict(list, sample=Sample(GRID + 4)),
        "user": collections.UserDict(x=GRID + 5),
        "proxy": types.MappingProxyType({"x": GRID + 6}),
        "rest": [words, other, "text", np.float32(2)],
    }

    def arrays(x):
        yield from [x["list"][0], x["list"][1][0], x["ordered"]["pair"].left]
        yield from [x["default"]["sample"].image, x["user"]["x"], x["proxy"]["x"]]

    there = doorbell.to_device(nest, framework=framework.name)
    back = doorbell.to_host(there)
    for moved, read in (there, framework.values), (back, np.asarray):
        assert [read(array)[0, 0, 0] for array in arrays(moved)] == [1, 2, 3, 4, 5, 6]
        assert all(type(moved[key]) is type(nest[key]) for key in nest if key != "proxy")
        assert moved["default"].default_factory is list and moved["list"][1][1] == 7
        assert moved["rest"][0] is words and moved["rest"][1:] == [other, "text", 2]
    assert all(isinstance(array, framework.Array) for array in arrays(there))
    assert all(type(array) is np.ndarray for array in arrays(nest))


def test_mappings_that_make_their_values_or_show_them_as_attributes(framework, tmp_path):
    class Attributes(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    np.savez(tmp_path / "arrays", a=GRID, b=GRID + 1)
    with np.load(tmp_path / "arrays.npz") as file:
        lazy, named = doorbell.to_device([file, Attributes(x=GRID + 2)], framework=framework.name)
    arrays = [lazy["a"], lazy["b"], named.x]
    assert all(isinstance(array, framework.Array) for array in arrays)
    assert [framework.values(array)[0, 0, 0] for array in arrays] == [0, 1, 2]


def test_what_shares_memory_still_does(framework):
    whole = GRID.copy()
    views = [whole, whole, whole[1], whole.T, whole[:, 1, ::2], whole.view("u1")[1, 1, 1:]]
    there = doorbell.to_device(views, framework=framework.name)
    assert there[0] is there[1]
    assert all(map(np.array_equal, map(framework.values, there), views))
    if framework.address:
        offsets = [framework.address(array) - framework.address(there[0]) for array in there]
        assert offsets == [0, 0, 48, 0, 16, 65]
        back = list(map(np.asarray, doorbell.to_host(there)))
        assert all(map(np.array_equal, back, views))
        assert all(np.shares_memory(back[0], array) for array in back)


def test_overlapping_windows_stay_aligned(framework):
    whole = np.arange(64, dtype="u1")
    views = [whole[3:20], whole[16:32].view("f4")]
    there = doorbell.to_device(views, framework=framework.name)
    assert all(map(np.array_equal, map(framework.values, there), views))
    assert not framework.address or framework.address(there[1]) % 4 == 0


def test_neighbours_and_columns_do_not_bring_their_whole_array(framework):
    table = np.arange(1 << 20, dtype="i4").reshape(1024, -1)
    views = [table[:, 0], table[:, 1], table[2], table[3]]
    there = doorbell.to_device(views, framework=framework.name)
    assert all(map(np.array_equal, map(framework.values, there), views))
    if framework.name == "torch":
        assert [tensor.untyped_storage().nbytes() for tensor in there] == [4096] * 4
    assert all(getattr(array, "base", None) is None for array in there)


@pytest.mark.parametrize("Array", [Dlpack, Interface])
def test_to_host_follows_each_arrays_stream(Array):
    arrays = [Array(100), Array(2 << 20)]
    for byte, array in enumerate(arrays, 1):
        array.fill_later(byte)
    assert [set(found) for found in doorbell.to_host(arrays)] == [{1}, {2}]


@pytest.mark.fake
def test_small_arrays_are_not_copied_one_by_one(framework):
    arrays = [random_array(100, seed=seed) for seed in range(50)]
    fake("log")
    there = doorbell.to_device(arrays, framework=framework.name)
    assert sum("Memcpy" in call for call in fake("log").split()) == 1
    assert all(map(np.array_equal, map(framework.values, there), arrays))


@pytest.mark.parametrize(
    ("x", "options", "error", "words"),
    [
        ((array for array in [GRID]), {}, TypeError, "builtins.generator is not an array"),
        (np.ma.ones(3), {}, TypeError, "mask"),
        (GRID, {"device": "cpu"}, ValueError, "use to_host"),
        (GRID, {"device": "mps"}, ValueError, "not a CUDA device"),
        (GRID, {"device": -1}, ValueError, "no device -1"),
        (GRID, {"device": 0.0}, TypeError, "float"),
        (GRID, {"framework": "tensorflow"}, ValueError, "must be 'torch'"),
        *[(GRID, {"device": "cuda:99"}, ValueError, "no device 99")] * ON_REAL_GPU,
    ],
)
def test_mistakes_are_named(framework, x, options, error, words):
    with pytest.raises(error, match=words):
        doorbell.to_device(x, **{"framework": framework.name, **options})

"""doorbell.safetensors' files, beside those of safetensors itself."""

import functools
import json
import os

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import doorbell
from doorbell.safetensors import read_metadata, save_file
from standins import Interface, fake, random_array

load_file = functools.partial(doorbell.safetensors.load_file, framework="numpy")
TENSORS = {
    "odd": random_array(3, "i2"),
    "bytes": random_array(5),
    "scalar": np.array(1.5, "f4"),
    "empty": np.zeros((0, 2), "f4"),
    'naïve "name"/\n': random_array((1025, 1023), "f4"),
}
TYPES = {
    **{f"{kind}{8 * size}": f"{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{"F16": "f2", "F32": "f4", "F64": "f8", "C64": "c8", "BOOL": "?"},
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}


def facts(tensors, values=np.asarray):
    found = {name: values(array) for name, array in tensors.items()}
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in found.items()}


def raw(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(start, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": shape or [end - start], "data_offsets": [start, end]}


@pytest.fixture
def path(tmp_path):
    safetensors.numpy.save_file(TENSORS, tmp_path / "model.safetensors", {"about": "a test"})
    return tmp_path / "model.safetensors"


@pytest.fixture
def index(tmp_path):
    index = tmp_path / "shards" / "model.safetensors.index.json"
    index.parent.mkdir()
    save_file(TENSORS, index, {"about": "shards"}, max_shard_size=12)
    return index


def test_theirs_opens_in_ours(path, framework):
    assert facts(load_file(path)) == facts(TENSORS) and read_metadata(path) == {"about": "a test"}
    there = load_file(str(path), "cuda", framework=framework.name)
    assert all(isinstance(array, framework.Array) for array in there.values())
    assert facts(there, framework.values) == facts(TENSORS)


def test_ours_opens_in_theirs_from_the_host_the_gpu_or_both(tmp_path, framework):
    there = doorbell.to_device(TENSORS, framework=framework.name)
    for tensors in TENSORS, there, there | {"odd": TENSORS["odd"]}:
        save_file(tensors, tmp_path / "ours", {"format": "np"})
        assert facts(safetensors.numpy.load_file(tmp_path / "ours")) == facts(TENSORS)
        assert safetensors.safe_open(tmp_path / "ours", "np").metadata() == {"format": "np"}


def test_a_save_follows_the_arrays_stream(tmp_path):
    array = Interface(2 << 20)
    array.fill_later(7)
    save_file({"x": array}, tmp_path / "file")
    assert (load_file(tmp_path / "file")["x"] == 7).all()


def test_views_shared_memory_large_arrays_and_nothing_at_all_are_saved(tmp_path):
    grid, large = np.arange(12.0).reshape(3, 4), random_array((70 << 20) + 1)
    tensors = {"a": grid, "b": grid, "t": grid.T, "column": grid[:, 1], "large": large}
    save_file(tensors | {"swapped": grid.astype(">f8")}, tmp_path / "file")
    assert facts(load_file(tmp_path / "file")) == facts(tensors | {"swapped": grid})
    save_file({}, tmp_path / "file", {})
    assert safetensors.numpy.load_file(tmp_path / "file") == load_file(tmp_path / "file") == {}


@pytest.mark.parametrize("name", TYPES)
def test_every_type_of_whole_bytes(tmp_path, name):
    array, file = random_array((2, 3), TYPES[name]), tmp_path / "file"
    save_file({"x": array}, file)
    theirs = dict(safetensors.deserialize(file.read_bytes()))["x"]
    assert (theirs["dtype"], theirs["shape"], theirs["data"]) == (name, [2, 3], array.tobytes())
    assert facts(load_file(file)) == facts({"x": array})


@pytest.mark.parametrize(
    ("dtype", "shape", "packed"),
    [
        ("F4", [2, 6], (2, 3)),
        ("F4", [4, 3], (6,)),
        ("F6_E2M3", [2, 4], (2, 3)),
        ("F6_E3M2", [4, 2], (6,)),
    ],
)
def test_smaller_items_stay_packed(tmp_path, dtype, shape, packed):
    (tmp_path / "file").write_bytes(raw({"x": entry(0, 6, dtype, shape)}, b"abcdef"))
    assert facts(load_file(tmp_path / "file")) == {"x": (np.uint8, packed, b"abcdef")}


def test_a_choice_of_tensors(path, index):
    for file in path, index:
        assert list(load_file(file, names=iter(["scalar", "odd"]))) == ["scalar", "odd"]
        assert list(load_file(file, names="odd")) == ["odd"] and load_file(file, names=[]) == {}
        assert facts(load_file(file, names=lambda name: "y" in name)).keys() == {"bytes", "empty"}
        with pytest.raises(KeyError, match="no tensor named 'absent'"):
            load_file(file, names=["odd", "absent"])


def test_shards_are_as_hugging_face_writes_them(index, framework):
    written, found = json.loads(index.read_text()), {}
    assert written["metadata"]["total_size"] == sum(array.nbytes for array in TENSORS.values())
    names = [f"model-0000{number}-of-00003.safetensors" for number in (1, 1, 2, 2, 3)]
    assert written["weight_map"] == dict(zip(TENSORS, names, strict=True))
    for shard in names:
        found |= safetensors.numpy.load_file(index.with_name(shard))
    there = load_file(index.parent, 0, framework=framework.name)
    assert (
        facts(found) == facts(load_file(index)) == facts(there, framework.values) == facts(TENSORS)
    )
    assert read_metadata(index) == {"about": "shards"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_was_saved_on_windows(index, encoding):
    index.write_bytes(index.read_text().replace("\n", "\r\n").encode(encoding))
    assert facts(load_file(index)) == facts(TENSORS)


def test_only_the_shards_that_are_needed_must_be_there(index):
    index.with_name("model-00003-of-00003.safetensors").unlink()
    assert list(load_file(index, names=["odd"])) == ["odd"]
    with pytest.raises(FileNotFoundError, match="00003-of-00003"):
        load_file(index)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"weight_map": {"odd"', "not JSON"),
        ("[]", "weight_map"),
        ('{"weight_map": {"odd": 1}}', "weight_map"),
        ('{"weight_map": {"odd": "../model.safetensors"}}', "outside its folder"),
        ('{"weight_map": {"odd": "model-00003-of-00003.safetensors"}}', "has no tensor 'odd'"),
    ],
)
def test_a_bad_index_is_explained(index, text, words):
    index.write_text(text)
    with pytest.raises(ValueError, match=words):
        load_file(index)


def test_a_folder_must_have_one_checkpoint(index):
    index.unlink()
    with pytest.raises(ValueError, match="3 candidates"):
        load_file(index.parent)
    with pytest.raises(FileNotFoundError, match=r"no \.safetensors file"):
        load_file(index.parent.parent)


GOOD = raw({"x": entry(0, 4)}, b"abcd")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "cut short"),
        (GOOD[:20], "cut short.* header should end"),
        (GOOD[:-1], "cut short.* tensors should end"),
        (GOOD + b"e", "1 bytes after its last tensor"),
        ((1 << 40).to_bytes(8, "little") + b"{}", "too large"),
        (raw({"x": entry(0, 4), "y": entry(2, 6)}, b"abcdef"), "overlap"),
        (raw({"x": entry(0, 4, "F32")}, b"abcd"), "bad header"),
        (raw({"x": entry(0, 4, "F128")}, b"abcd"), "F128"),
        (raw({"x": entry(0, 4, shape=[1 << 62, 1 << 62])}, b"abcd"), "bad header"),
        (raw({"x": entry(0, 1 << 50)}), "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04\x00\x00\x08\x08", "torch.load"),
    ],
)
def test_a_bad_file_is_explained_and_no_descriptor_is_left_open(tmp_path, content, words):
    (tmp_path / "bad").write_bytes(content)
    before = os.listdir("/proc/self/fd")
    with pytest.raises(ValueError, match=f"bad .*{words}"):
        load_file(tmp_path / "bad")
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize(
    ("tensors", "options", "error", "words"),
    [
        ([np.ones(1)], {}, TypeError, "dict"),
        ({"x": [1.0]}, {}, TypeError, "'x' is a list"),
        ({"x": np.ones(1, "c16")}, {}, TypeError, "'x' holds complex128"),
        ({"__metadata__": np.ones(1)}, {}, ValueError, "cannot be the name"),
        ({}, {"metadata": {"step": 1}}, TypeError, "'step': 1"),
        ({}, {"max_shard_size": "1GB"}, ValueError, r"model\.safetensors\.index\.json"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(path, tensors, options, error, words):
    with pytest.raises(error, match=words):
        save_file(tensors, path, **options)
    assert facts(load_file(path)) == facts(TENSORS)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.fake
def test_a_save_that_the_driver_fails_changes_no_file(path, index):
    tensors = {"a": Interface(8), "b": Interface(8), "c": Interface(4 << 20)}
    for file, options in (path, {}), (index, {"max_shard_size": "12B"}):
        before = contents(file.parent)
        fake("fail cuMemcpyDtoH 2 1 1")
        with pytest.raises(doorbell.Error):
            save_file(tensors, file, **options)
        assert contents(file.parent) == before


@pytest.mark.parametrize("array", ["np.ones(4 << 20)", "Interface(4 << 20)"])
def test_a_save_that_runs_out_of_room_changes_no_file(program, path, array):
    before = contents(path.parent)
    program(f"""
        import resource
        array = {array}
        doorbell.download(Interface(2 << 20))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        with pytest.raises(OSError, match="too large"):
            doorbell.safetensors.save_file({{"x": array}}, {str(path)!r})
    """)
    assert contents(path.parent) == before


def test_saving_over_a_link_leaves_the_original(path):
    link = path.with_name("link.safetensors")
    link.symlink_to(path.name)
    save_file({"new": np.ones(1)}, link)
    assert list(load_file(link)) == ["new"] and facts(load_file(path)) == facts(TENSORS)


def test_shards_are_not_saved_where_an_older_file_would_hide_them(path):
    with pytest.raises(FileExistsError, match=r"would get model\.safetensors instead"):
        save_file(TENSORS, f"{path}.index.json")
    assert os.listdir(path.parent) == [path.name]


def test_a_file_of_another_kind_is_not_replaced(tmp_path):
    (tmp_path / "train.py").write_text("print('my work')")
    with pytest.raises(FileExistsError, match="not a safetensors file"):
        save_file(TENSORS, tmp_path / "train.py")
    assert contents(tmp_path) == {"train.py": b"print('my work')"}


@pytest.mark.fake
def test_the_host_needs_no_driver(program, path):
    code = f"""
        tensors = doorbell.safetensors.load_file({str(path)!r}, framework="numpy")
        doorbell.safetensors.save_file(tensors, {str(path)!r}, {{"about": "again"}})
    """
    program(code, DOORBELL_LIBCUDA="/nonexistent.so")
    assert facts(load_file(path)) == facts(TENSORS) and read_metadata(path) == {"about": "again"}

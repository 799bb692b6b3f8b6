"""load."""

import os

import numpy as np
import pytest

import doorbell
from standins import Dlpack, Interface, random_array

DATA = random_array((3 << 20) + 5)


@pytest.fixture
def path(tmp_path):
    DATA.tofile(tmp_path / "data")
    return tmp_path / "data"


@pytest.mark.parametrize("Array", [Dlpack, Interface])
@pytest.mark.parametrize(("offset", "size"), [(0, DATA.size), (3, 2 << 20), (DATA.size, 0)])
def test_a_range_arrives_after_the_streams_work(path, Array, offset, size):
    array = Array(size)
    array.fill_later(1)
    assert doorbell.load(path, array, offset) is array
    assert np.array_equal(array.get(), DATA[offset : offset + size])


def test_a_descriptor_stays_open_and_where_it_was(path):
    with path.open("rb", buffering=0) as file:
        file.seek(9)
        array = doorbell.load(file.fileno(), Dlpack((2, 3), "i2"))
        assert array.get().tobytes() == DATA[:12].tobytes()
        assert file.read(1) == DATA[9:10].tobytes()


def test_a_short_file_writes_nothing(path):
    array = Dlpack(DATA.size)
    with pytest.raises(EOFError, match=f"only {DATA.size} bytes"):
        doorbell.load(str(path), array, 1)
    assert not array.get().any()


def test_bad_arguments_raise_and_leave_no_descriptor_open(path):
    array = doorbell.load(path, Dlpack(4))
    os.mkfifo(path.with_name("fifo"))
    before = os.listdir("/proc/self/fd")
    for arguments, error in [
        ((path.with_name("absent"), array), FileNotFoundError),
        ((path.parent, array), IsADirectoryError),
        ((path.with_name("fifo"), array), OSError),
        ((-1, array), OSError),
        ((None, array), TypeError),
        ((path, array, -1), ValueError),
        ((path, array, 1 << 64), ValueError),
        ((path, array, 1.0), TypeError),
        ((path, np.zeros(4)), TypeError),
        ((path, Dlpack(4, read_only=True)), ValueError),
        ((path, Dlpack((2, 2), strides=(1, 2))), ValueError),
    ]:
        with pytest.raises(error):
            doorbell.load(*arguments)
    assert os.listdir("/proc/self/fd") == before

"""configure."""

import pytest

import doorbell


def test_threads_and_pinned_memory_are_limited_before_and_after_the_first_copy(program):
    program("""
        import pathlib
        def workers():
            names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
            return sum(name.startswith("doorbell") for name in names)
        def resident():
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096
        source, array = random_array(8 << 20), Interface(8 << 20)
        def copy():
            assert np.array_equal(doorbell.upload(source, array).get(), source)
        doorbell.configure(threads=3, pinned_bytes=2 << 20)
        copy()
        assert workers() == 2
        small = resident()
        doorbell.configure(threads=5, pinned_bytes=256 << 20)
        copy()
        assert workers() == 4 and resident() - small > 100 << 20
        doorbell.configure(threads=1, pinned_bytes=2 << 20)
        copy()
        assert workers() == 0 and resident() - small < 50 << 20
    """)


@pytest.mark.parametrize(
    "limits", [{"threads": 0}, {"threads": 257}, {"pinned_bytes": 64}, {"pinned_bytes": 1 << 70}]
)
def test_a_limit_that_cannot_work_is_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        doorbell.configure(**limits)

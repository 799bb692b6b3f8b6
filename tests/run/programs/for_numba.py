"""A pytest plugin with what numba's tests need when they are run from its wheel."""

import pytest


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    request.cls._dump_failed_filechecks = False


def pytest_collection_modifyitems(items):
    # These take up to a tenth of the GPU as managed memory, which is too much for a shared one.
    items[:] = [it for it in items if not it.name.startswith("test_managed_alloc_driver")]

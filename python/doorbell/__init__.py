"""Fast copies between NumPy, files and the GPU, for PyTorch and CuPy."""

from . import flow
from ._copies import download, load, upload
from ._native import Error, __version__
from ._pinned import pinned_empty

__all__ = ["Error", "__version__", "download", "flow", "load", "pinned_empty", "upload"]

"""safetensors files, straight to and from the GPU, with the signatures of `safetensors.torch`."""

from ._loading import load_file, read_metadata
from ._models import load_model, save_model
from ._saving import save_file

__all__ = ["load_file", "load_model", "read_metadata", "save_file", "save_model"]

"""The index of a sharded checkpoint, as Hugging Face's libraries write it."""

import json
from pathlib import Path, PurePosixPath

SUFFIX = ".index.json"
_USUAL = "model.safetensors"


def find_in(folder: Path) -> Path:
    """The one checkpoint in a folder. Of several, it is the one that transformers would take."""
    for pattern in _USUAL, _USUAL + SUFFIX, f"*.safetensors{SUFFIX}", "*.safetensors":
        # A file that is copied from macOS brings a "._" twin along.
        found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
        if len(found) > 1:
            names = ", ".join(path.name for path in found[:4])
            raise ValueError(f"{folder} has {len(found)} candidates ({names}…); name the file")
        if found:
            return found[0]
    raise FileNotFoundError(f"{folder} has no .safetensors file, and no index of shards")


def read(path: Path) -> dict[str, Path]:
    """Each tensor's shard."""
    try:
        index = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not an index of shards, since it is not JSON: {error}"
        ) from None
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(shards, dict) or not all(isinstance(each, str) for each in shards.values()):
        raise ValueError(f'{path} is not an index of shards: it has no "weight_map" of file names')
    for shard in map(PurePosixPath, set(shards.values())):
        if shard.is_absolute() or ".." in shard.parts:
            raise ValueError(f"{path} names the shard {str(shard)!r}, which is outside its folder")
    return {name: path.parent / shard for name, shard in shards.items()}


def shard_path(index: Path, number: int, count: int) -> Path:
    stem = index.name.removesuffix(SUFFIX).removesuffix(".safetensors")
    return index.with_name(f"{stem}-{number:05}-of-{count:05}.safetensors")


def text(shards: dict[str, Path], total_size: int) -> str:
    weight_map = {name: shard.name for name, shard in shards.items()}
    return json.dumps({"metadata": {"total_size": total_size}, "weight_map": weight_map}, indent=2)

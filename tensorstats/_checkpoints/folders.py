"""Which files make up a model: those of a shard index, of a numbered series, or of a folder."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from tensorstats._checkpoints.readers import files, json_header
from tensorstats._checkpoints.readers.safetensors_files import is_safetensors
from tensorstats._display.words import counted, listed

# A folder often has the same weights in several formats. The first of these that it has is read.
_FORMATS = [
    re.compile(rf"{name}(\.(.*\.)?index\.(.*\.)?json)?$", re.IGNORECASE)
    for name in (
        r"\.safetensors",
        r"(pytorch|adapter)_model.*\.bin",
        r"\.gguf",
        r"\.onnx",
        r"\.(pt|pth|ckpt)",
        r"\.np[yz]",
        r"\.bin",
    )
]
_NUMBERED = re.compile(r"(.*-)(\d{5})(-of-(\d{5})\..*)")


def is_index(path: Path, file: BinaryIO) -> bool:
    """Whether it is called JSON, or begins as an object does in any of JSON's encodings."""
    start = file.read(1024)
    file.seek(0)
    text = start.decode(json.detect_encoding(start), "replace")
    is_json = text.lstrip().startswith("{") or path.suffix.lower() == ".json"
    return is_json and not is_safetensors(start)


def read_index(file: BinaryIO) -> dict[str, str]:
    """The name of each tensor's shard."""
    files.check_header_size(os.fstat(file.fileno()).st_size)
    text = file.read()
    match json_header.parse(text.decode(json.detect_encoding(text)).encode(), "it"):
        case {"weight_map": dict(shards)} if shards and all(
            type(s) is str for s in shards.values()
        ):
            return shards
    raise ValueError("it is JSON, but no shard index: it has no weight_map from tensors to files")


def series_of(path: Path) -> list[Path]:
    """All the parts, for a name such as model-00002-of-00003.gguf. Else only the file itself."""
    if not (found := _NUMBERED.fullmatch(path.name)) or not 1 <= int(found[2]) <= int(found[4]):
        return [path]
    return [path.with_name(f"{found[1]}{i + 1:05}{found[3]}") for i in range(int(found[4]))]


def check_present(shards: Iterable[Path], folder: Path) -> None:
    missing = sorted(path.relative_to(folder).as_posix() for path in shards if not path.exists())
    if missing:
        names = listed([repr(name[:200]) for name in missing])
        raise ValueError(f"it lacks {counted(len(missing), 'shard')}: {names}")


def _raise(error: OSError) -> None:
    raise error


def _weight_files(root: Path) -> dict[Path, int]:
    """Each with its format's rank. Hidden files, such as a downloader's, are left out."""
    found: dict[Path, int] = {}
    visited = set()
    for folder, inner, names in os.walk(root, onerror=_raise, followlinks=True):
        is_new = (place := os.path.realpath(folder)) not in visited
        visited.add(place)
        inner[:] = sorted(name for name in inner if is_new and not name.startswith("."))
        for name in sorted(name for name in names if is_new and not name.startswith(".")):
            ranks = [rank for rank, pattern in enumerate(_FORMATS) if pattern.search(name)]
            found |= {Path(folder, name): rank for rank in ranks[:1]}
    return found


def choose_files(root: Path) -> tuple[list[Path], list[Path]]:
    """The files to read in a folder and those below it, and all its files of weights.

    The format is the best one nearest the top. An index stands for all the files beside it.
    """
    ranks = _weight_files(root)
    if not ranks:
        raise ValueError("it is a folder with no safetensors, PyTorch, GGUF, ONNX or NumPy file")
    best = ranks[min(ranks, key=lambda path: (len(path.parts), ranks[path]))]
    chosen = [path for path in ranks if ranks[path] == best]
    indices = [path for path in chosen if path.suffix.lower() == ".json"]
    indexed = {path.parent for path in indices}
    return [p for p in chosen if p in indices or p.parent not in indexed], list(ranks)

"""Lists the tensors of one file of any format, and never runs what a file holds."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from tensorstats._checkpoints.readers.files import PICKLED, Stored
from tensorstats._checkpoints.readers.gguf_files import read_gguf
from tensorstats._checkpoints.readers.numpy_files import NPY_MAGIC, open_zip, read_npy, read_npz
from tensorstats._checkpoints.readers.objects import read_objects
from tensorstats._checkpoints.readers.onnx_files import read_onnx
from tensorstats._checkpoints.readers.safetensors_files import is_safetensors, read_safetensors
from tensorstats._checkpoints.readers.torch_files import OLD_FORMAT_MAGIC, load_torch


def _read_zip(path: Path, file: BinaryIO) -> Iterable[Stored]:
    archive = open_zip(file)
    members = archive.infolist()
    if not any(member.filename.endswith("/data.pkl") for member in members):
        return read_npz(archive)
    # PyTorch would map compressed bytes as if they were elements.
    can_map = all(member.compress_type == zipfile.ZIP_STORED for member in members)
    file.seek(0)
    return read_objects(load_torch(path if can_map else file))


def read_file(path: Path, file: BinaryIO) -> Iterable[Stored]:
    """Goes by the content and not the suffix. A ValueError gives the cause of a refusal.

    The file must stay open while its tensors are read.
    """
    start = file.read(32)
    file.seek(0)
    if start.startswith(NPY_MAGIC):
        return read_npy(file, path.stem)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_zip(path, file)
    if start.startswith(b"GGUF"):  # its header can look like that of safetensors
        return read_gguf(path, file)
    if is_safetensors(start):
        return read_safetensors(file)
    if start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        if OLD_FORMAT_MAGIC in start:
            return read_objects(load_torch(file))
        raise ValueError(PICKLED)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is only a Git LFS pointer; fetch the data with `git lfs pull`")
    if not start:
        raise ValueError("it is empty")
    # ONNX has no signature, but writers begin with the number of its version.
    if start.startswith(b"\x08") or path.suffix.lower() == ".onnx":
        return read_onnx(path, file)
    raise ValueError(
        "unknown format: it is not a safetensors, PyTorch, GGUF, ONNX, .npy or .npz file"
    )

"""Reads the tensors of .npy, .npz and .safetensors files, and never runs what a file holds."""

from collections.abc import Iterator
from pathlib import Path

from tensorstats._checkpoints.readers.files import PICKLED, Stored, open_regular
from tensorstats._checkpoints.readers.numpy_files import NPY_MAGIC, read_npy, read_npz
from tensorstats._checkpoints.readers.safetensors_files import read_safetensors


def read_file(path: Path) -> Iterator[Stored]:
    """Goes by the content and not the suffix. A ValueError gives the cause of a refusal."""
    with open_regular(path) as file:
        start = file.read(32)
        file.seek(0)
        if start.startswith(NPY_MAGIC):
            yield read_npy(file, path.stem)
        elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from read_npz(file)
        elif start[5:9] == b"\0\0\0{":
            yield from read_safetensors(file)
        elif start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
            raise ValueError(PICKLED)
        elif start.startswith(b"version https://git-lfs"):
            raise ValueError("it is only a Git LFS pointer; fetch the data with `git lfs pull`")
        elif not start:
            raise ValueError("it is empty")
        else:
            raise ValueError("unknown format: it is not a .npy, .npz or .safetensors file")

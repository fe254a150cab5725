"""The bytes of files, sound or forged."""

import io
import struct
import zipfile
import zlib

import numpy as np


def npy_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def forged_npy(header):
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode()


def npz_bytes(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return file.getvalue()


def safetensors_bytes(header, data=b""):
    return struct.pack("<Q", len(header.encode())) + header.encode() + data


def run_bytes(header, blocks=b"", version=2):
    """Written from docs/formats.md."""
    text = header.encode()
    data = b"\x89TSRUN\r\n" + struct.pack("<IQQ", version, len(text), len(blocks)) + text + blocks
    return data + struct.pack("<I", zlib.crc32(data))

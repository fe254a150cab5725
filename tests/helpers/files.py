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


def write_gguf(path, tensors, **options):
    """Each tensor is an array, or its bytes and the name of their type."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "b"])
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def onnx_model(tensors, nodes=(), **options):
    from onnx import helper, numpy_helper

    initializers = [numpy_helper.from_array(x, name) for name, x in tensors.items()]
    return helper.make_model(helper.make_graph(nodes, "graph", [], [], initializers, **options))

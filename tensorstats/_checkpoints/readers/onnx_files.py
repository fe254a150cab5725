"""ONNX models, through the onnx package: initializers, and the tensors that nodes hold."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tensorstats._checkpoints.readers import files
from tensorstats._inputs.optional import require

_TWO_BITS = {25: "uint2", 26: "int2"}  # by ONNX's numbers; both are read as int8
_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def _onnx() -> Any:
    return require("onnx", "reading an ONNX model")


def _walk_nodes(nodes: Any) -> Iterator[tuple[str, Any]]:
    for node in nodes:
        output, is_constant = next(iter(node.output), node.name), node.op_type == "Constant"
        for attribute in node.attribute:
            name = output if is_constant else f"{output}.{attribute.name}"
            for value in (*attribute.tensors, *attribute.sparse_tensors):
                yield name, value
            for field, value in attribute.ListFields():
                if field.name in ("t", "sparse_tensor"):
                    yield name, value
                elif field.name == "floats" or (is_constant and field.name in ("f", "i", "ints")):
                    array = np.array(value, np.int64 if field.name in ("i", "ints") else np.float32)
                    yield name, _onnx().numpy_helper.from_array(array)
            for graph in (attribute.g, *attribute.graphs):
                yield from _walk(graph)


def _walk(graph: Any) -> Iterator[tuple[str, Any]]:
    """Each tensor, dense or sparse, with its name. Protobuf limits the depth of subgraphs."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    yield from ((tensor.values.name, tensor) for tensor in graph.sparse_initializer)
    yield from _walk_nodes(graph.node)


def _external_data(tensor: Any, folder: Path) -> NDArray[np.uint8]:
    """The package's own loader would refuse the links of a Hugging Face cache."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if not (path := files.path_beside(folder, location, "external data")).exists():
        raise ValueError(f"the external data {location[:200]!r} is missing")
    with files.naming(repr(location)), files.open_regular(path) as file:
        length = int(entries["length"]) if "length" in entries else None
        return files.mapped(file, int(entries.get("offset", 0)), length)


def _dense(tensor: Any, folder: Path) -> NDArray[Any]:
    onnx = _onnx()
    if tensor.data_type == tensor.STRING:
        raise files.NoNumbersError("it holds strings")
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes():
        raise TypeError(f"the onnx package does not know its type, number {tensor.data_type}")
    dtype, shape = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
    size = (math.prod(shape) * _PACKED_BITS.get(dtype.name, 8 * dtype.itemsize) + 7) // 8
    if tensor.data_location == tensor.EXTERNAL:
        data = _external_data(tensor, folder)
        files.check_length(size, data.size)
        if dtype.name not in _PACKED_BITS:
            return np.ndarray(shape, dtype, data.data)
        raw = data[:size].tobytes()
        tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=raw)
    elif dtype.name in _PACKED_BITS:  # the package would pad them with zeros
        files.check_length(size, len(tensor.raw_data or tensor.int32_data))
    array: NDArray[Any] = onnx.numpy_helper.to_array(tensor)
    return array.astype(np.int8) if tensor.data_type in _TWO_BITS else array


def _sparse(tensor: Any, folder: Path) -> NDArray[Any]:
    files.check_sparse(math.prod(tensor.dims))
    values, indices = _dense(tensor.values, folder), _dense(tensor.indices, folder)
    if indices.ndim == 2:
        indices = np.ravel_multi_index(tuple(indices.T), tuple(tensor.dims))
    array = np.zeros(tensor.dims, values.dtype)
    array.reshape(-1)[indices] = values
    return array


def _read(name: str, tensor: Any, folder: Path) -> NDArray[Any]:
    try:
        return (_sparse if hasattr(tensor, "indices") else _dense)(tensor, folder)
    except (ValueError, IndexError) as error:
        raise ValueError(f"the tensor {name[:200]!r}: {str(error)[:400]}") from None


def read_onnx(path: Path, file: BinaryIO) -> Iterator[files.Stored]:
    onnx = _onnx()
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise ValueError("it is not an ONNX model, or is cut short or damaged")
    walks = [_walk(model.graph), *(_walk_nodes(function.node) for function in model.functions)]
    for training in model.training_info:
        walks += _walk(training.initialization), _walk(training.algorithm)
    for name, tensor in itertools.chain(*walks):
        if not isinstance(name, str) or not files.is_shape(list(tensor.dims)):
            raise ValueError(f"it is damaged at the tensor {name[:200]!r}")
        read = partial(_read, name, tensor, path.parent)
        stored_type = _TWO_BITS.get(getattr(tensor, "data_type", 0))
        yield files.Stored(name, math.prod(tensor.dims), read, stored_type)

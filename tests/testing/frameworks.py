"""Other libraries' reductions for the oracle: `kernel(op, **op_args)` gives `fn(x, axis)`."""

import functools

import bottleneck
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import torch


def _like_numpy(library, op, args):
    """What NumPy lacks is spelled as its users spell it."""
    spelled = {
        "sumsq": lambda x, axis: library.sum(library.square(x), axis),
        "absmax": lambda x, axis: library.max(library.abs(x), axis),
        "minmax": lambda x, axis: (library.min(x, axis), library.max(x, axis)),
        "norm": lambda x, axis: library.linalg.vector_norm(x, axis=axis, **args),
    }
    return spelled.get(op) or functools.partial(getattr(library, op), **args)


def numpy_kernel(op, **args):
    return _like_numpy(np, op, args)


@functools.cache  # so that each shape is compiled once for all seeds
def jax_kernel(op, **args):
    if op == "arange":
        return jnp.arange
    return jax.jit(_like_numpy(jnp, op, args), static_argnums=1)


def _torch_prod(x, dim):
    if not isinstance(dim, tuple):
        return x.prod() if dim is None else x.prod(dim)
    return x.movedim(dim, tuple(range(len(dim)))).flatten(0, len(dim) - 1).prod(0)


def torch_kernel(op, ddof=0, ord=2):
    if op == "arange":
        return lambda *ends, dtype: torch.arange(*ends, dtype=getattr(torch, np.dtype(dtype).name))
    spelled = {
        "min": torch.amin,
        "max": torch.amax,
        "prod": _torch_prod,
        "var": functools.partial(torch.var, correction=ddof),
        "std": functools.partial(torch.std, correction=ddof),
        "norm": functools.partial(torch.linalg.vector_norm, ord=ord),
    }
    function = spelled.get(op) or getattr(torch, op)

    def kernel(x, axis):
        bits = torch.from_numpy(x.view(f"u{x.itemsize}"))  # from_numpy does not know bfloat16
        return function(bits.view(getattr(torch, x.dtype.name)), dim=axis)

    return kernel


ONNX_NODES = {
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "prod": "ReduceProd",
    "sumsq": "ReduceSumSquare",
    "norm": "ReduceL2",
    "min": "ReduceMin",
    "max": "ReduceMax",
    "argmin": "ArgMin",
    "argmax": "ArgMax",
}


@functools.cache
def _session(node_type, dtype, inputs, **attributes):
    element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    node = onnx.helper.make_node(node_type, inputs, ["y"], **attributes)
    types = {"axes": onnx.TensorProto.INT64}
    declared = [onnx.helper.make_tensor_value_info(n, types.get(n, element), None) for n in inputs]
    graph = onnx.helper.make_graph([node], "kernel", declared, [onnx.ValueInfoProto(name="y")])
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 20)]
    )
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )


def onnxruntime_kernel(op, ord=2):
    def arange(*ends, dtype):
        feed = {name: np.array(end, dtype) for name, end in zip("abc", ends, strict=True)}
        return _session("Range", np.dtype(dtype), tuple(feed)).run(None, feed)[0]

    def position(x, axis):
        session = _session(ONNX_NODES[op], x.dtype, ("x",), axis=axis or 0, keepdims=0)
        return session.run(None, {"x": x.reshape(-1) if axis is None else x})[0]

    def reduction(x, axis):
        node_type = "ReduceL1" if ord == 1 else ONNX_NODES[op]
        feed = {"x": x, "axes": np.array([] if axis is None else axis, np.int64).reshape(-1)}
        return _session(node_type, x.dtype, tuple(feed), keepdims=0).run(None, feed)[0]

    return arange if op == "arange" else position if op.startswith("arg") else reduction


def bottleneck_kernel(op, **args):
    function = getattr(bottleneck, "ss" if op == "sumsq" else op)

    def kernel(x, axis):
        if isinstance(axis, tuple):  # it takes one axis at most
            moved = np.moveaxis(x, axis, range(len(axis)))
            x, axis = moved.reshape(-1, *moved.shape[len(axis) :]), 0
        return function(x, axis=axis, **args)

    return kernel

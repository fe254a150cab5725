"""The composed operations of PyTorch, JAX and ONNX Runtime, in a table like `sound_ops.SOUND`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import torch
from sound_ops import EPS, FLOATS, Sound
from torch.nn import functional

TORCH = {
    "matmul": torch.matmul,
    "vecdot": torch.linalg.vecdot,
    "cumsum": functools.partial(torch.cumsum, dim=-1),
    "logsumexp": functools.partial(torch.logsumexp, dim=-1),
    "softmax": functools.partial(torch.softmax, dim=-1),
    "log_softmax": functools.partial(torch.log_softmax, dim=-1),
    "cross_entropy": lambda x, target: functional.cross_entropy(
        x.reshape(-1, x.shape[-1]), target.reshape(-1), reduction="none"
    ).reshape(target.shape),
    "rms_norm": lambda x, weight: functional.rms_norm(x, weight.shape, weight, EPS),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPS),
    "attention": lambda q, k, v, causal=False: functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal
    ),
}


def torch_kernel(op, **args):
    def tensor(x):  # from_numpy does not know bfloat16
        return torch.from_numpy(x.view(f"u{x.itemsize}")).view(getattr(torch, x.dtype.name))

    return lambda *inputs: TORCH[op](*map(tensor, inputs), **args)


def _jax_rms_norm(x, weight):
    wide = x.astype(jnp.float32)
    scale = jax.lax.rsqrt(jnp.mean(wide**2, -1, keepdims=True) + EPS)
    return (wide * scale).astype(x.dtype) * weight


@jax.jit
def jax_layer_norm_with_wide_mean(x, weight, bias):
    """`standardize` rounds the mean to the input's type. This differs in nothing else."""
    centred = (x - jnp.mean(x, -1, jnp.float32, keepdims=True)).astype(x.dtype)
    variance = jnp.mean(jnp.square(x), -1, keepdims=True) - jnp.mean(x, -1, keepdims=True) ** 2
    return centred * jax.lax.rsqrt(variance.clip(0) + EPS) * weight + bias


def _jax_attention(*inputs, causal=False):
    by_position = (x.swapaxes(-2, -3) for x in inputs)
    return jax.nn.dot_product_attention(*by_position, is_causal=causal).swapaxes(-2, -3)


# JAX itself has no RMS norm or cross entropy, so these are spelled as its libraries do.
JAX = {
    "matmul": jnp.matmul,
    "vecdot": jnp.vecdot,
    "cumsum": functools.partial(jnp.cumsum, axis=-1),
    "logsumexp": functools.partial(jax.nn.logsumexp, axis=-1),
    "softmax": jax.nn.softmax,
    "log_softmax": jax.nn.log_softmax,
    "cross_entropy": lambda x, target: (
        -jnp.take_along_axis(jax.nn.log_softmax(x), target[..., None], -1)[..., 0]
    ),
    "rms_norm": _jax_rms_norm,
    "layer_norm": lambda x, weight, bias: jax.nn.standardize(x, epsilon=EPS) * weight + bias,
    "attention": _jax_attention,
}


def jax_kernel(op, **args):
    eager = functools.partial(JAX[op], **args)
    compiled = jax.jit(eager)
    # On the CPU, it cannot compile attention in float16 as a whole.
    return lambda *xs: (eager if op == "attention" and xs[0].dtype == "f2" else compiled)(*xs)


ONNX = {
    "matmul": ("MatMul", {}),
    "vecdot": ("Einsum", {"equation": "...i,...i->..."}),
    "cumsum": ("CumSum", {}),
    "logsumexp": ("ReduceLogSumExp", {"keepdims": 0}),
    "softmax": ("Softmax", {}),
    "log_softmax": ("LogSoftmax", {}),
    "cross_entropy": ("SoftmaxCrossEntropyLoss", {"reduction": "none"}),
    "rms_norm": ("RMSNormalization", {"epsilon": EPS}),
    "layer_norm": ("LayerNormalization", {"epsilon": EPS}),
    "attention": ("Attention", {}),
}


@functools.cache
def _session(op, types, **args):
    (node_type, attributes), helper = ONNX[op], onnx.helper
    inputs = [helper.make_tensor_value_info(f"x{i}", t, None) for i, t in enumerate(types)]
    node = helper.make_node(node_type, [x.name for x in inputs], ["y"], **attributes, **args)
    graph = helper.make_graph([node], "kernel", inputs, [onnx.ValueInfoProto(name="y")])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 23)])
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )


def onnxruntime_kernel(op, causal=False):
    def run(*inputs):
        axis = {"cumsum": [np.array(-1)], "logsumexp": [np.array([-1])]}.get(op, [])
        feed = {f"x{i}": x for i, x in enumerate([*inputs, *axis])}
        types = tuple(onnx.helper.np_dtype_to_tensor_dtype(x.dtype) for x in feed.values())
        session = _session(op, types, **({"is_causal": 1} if causal else {}))
        if inputs[0].dtype.name != "bfloat16":
            return session.run(None, feed)[0]
        # Its NumPy interface lacks the type, so the kernel reads and writes our memory.
        arrays = {name: x.copy() for name, x in (feed | {"y": inputs[0]}).items()}
        binding = session.io_binding()
        for name, x in arrays.items():
            bind = binding.bind_output if name == "y" else binding.bind_input
            bind(name, "cpu", 0, types[0], x.shape, x.ctypes.data)
        session.run_with_iobinding(binding)
        return arrays["y"]

    def cross_entropy(x, target):
        return run(x.reshape(-1, x.shape[-1]), target.reshape(-1)).reshape(target.shape)

    return cross_entropy if op == "cross_entropy" else run


LIBRARIES = {
    "PyTorch": (torch_kernel, "torch"),
    "JAX": (jax_kernel, "jax"),
    "ONNX Runtime": (onnxruntime_kernel, "onnx"),
}
# The kernels that a library lacks on the CPU.
MISSING = {("ONNX Runtime", op, "bfloat16") for op in ONNX if op != "layer_norm"}
# What a library's kernel needs said of it, by operation and type.
KEYWORDS = {
    ("JAX", "cumsum", dtype): {"accumulate": dtype, "order": "tree"} for dtype in FLOATS[1:]
}


def _entries():
    for library, (kernel, conventions) in LIBRARIES.items():
        for op, args in [*((op, {}) for op in TORCH), ("attention", {"causal": True})]:
            fn = kernel(op, **args)
            for dtype in (dtype for dtype in FLOATS if (library, op, dtype) not in MISSING):
                keywords = {"conventions": conventions} | KEYWORDS.get((library, op, dtype), {})
                name = f"{library} {'causal ' * len(args)}{op} {dtype}"
                yield name, Sound(op, fn, (dtype,), keywords | args)


FRAMEWORKS = dict(_entries())

"""One line for each kind of failure in the survey, which shows it without the oracle."""

import bottleneck
import framework_ops
import jax.numpy as jnp
import numpy as np
import torch
from frameworks import onnxruntime_kernel
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

# The library, the fault, a call that shows it, and the right result.
REPRODUCTIONS = [
    ("NumPy", "float16 columns are added in float16", "np.ones((4096, 2), 'f2').sum(0)[0]", 4096),
    (
        "NumPy",
        "float16 columns are multiplied in float16",
        "np.float16([[300] * 2, [300] * 2, [0.25] * 2]).prod(0)[0]",
        22496,
    ),
    (
        "NumPy",
        "`var`, `std` and `norm` of float16 work in float16",
        "np.linalg.vector_norm(np.ones((4096, 2), 'f2'), axis=0)[0]",
        64,
    ),
    (
        "NumPy",
        "`arange` takes its step from two rounded elements",
        "np.arange(100, 101, 0.1, 'f2')[-1]",
        100.875,
    ),
    (
        "NumPy",
        "bfloat16 is added and multiplied in bfloat16",
        "np.ones(1000, 'bfloat16').sum()",
        1000,
    ),
    (
        "PyTorch",
        "each thread's part of a 16-bit sum is rounded to 16 bits",
        "torch.tensor([2048, 1, *[0] * 70000, -2048]).half().sum()",
        1,
    ),
    (
        "PyTorch",
        "16-bit products are kept in 16 bits",
        "torch.tensor([1024, 1024, 2**-10]).half().prod()",
        1024,
    ),
    (
        "PyTorch",
        "a 16-bit `arange` is not rounded just once",
        "torch.arange(0, 10, 0.1, dtype=torch.bfloat16)[51]",
        5.09375,
    ),
    ("JAX", "`max` drops a NaN in a long row", "jnp.zeros(4096).at[0].set(np.nan).max()", np.nan),
    ("JAX", "`vector_norm` squares int8 in int8", "jnp.linalg.vector_norm(np.int8([100]))", 100),
    (
        "JAX",
        "a 16-bit `cumsum` adds in 16 bits",
        "jnp.cumsum(np.float16([2048, 1, -2048]))[-1]",
        1,
    ),
    (
        "ONNX Runtime",
        "int64 sums and products are rounded to 53 bits",
        "ReduceSum(np.int64([2**53, 1]))",
        2**53 + 1,
    ),
    (
        "ONNX Runtime",
        "cross entropy raises on no rows",
        "SoftmaxCrossEntropyLoss(np.zeros((0, 3), 'f4'), np.int64([]))",
        [],
    ),
    (
        "bottleneck",
        "int32 sums wrap at 32 bits, where NumPy's have 64",
        "bottleneck.nansum(np.int32([2**31 - 1, 1]))",
        2**31,
    ),
]


def reproduce(source, right):
    """What the call gives, and what it should. A library that has been mended stops the survey."""
    names = {"np": np, "torch": torch, "jnp": jnp, "bottleneck": bottleneck}
    names["ReduceSum"] = lambda x: onnxruntime_kernel("sum")(x, None)
    names["SoftmaxCrossEntropyLoss"] = framework_ops.onnxruntime_kernel("cross_entropy")
    try:
        result = eval(source, names)
    except Fail:
        return "an error", right
    value = result.item() if hasattr(result, "item") else result
    assert not np.array_equal(value, right, equal_nan=True), f"{source} is now right"
    return value, right

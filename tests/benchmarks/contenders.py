"""Each library's usual way to do the work. `stats` stands for min, max, mean, std and norm."""

import functools

import bottleneck
import jax
import jax.numpy as jnp
import numbagg
import numpy as np
import torch

import tensorstats as ts

FIVE = ("min", "max", "mean", "std", "norm")

jax.config.update("jax_enable_x64", True)


def tensorstats_call(op, x, axis, where):
    if op == "stats":
        return lambda: ts.stats(x, axis, where=where)
    function = getattr(ts, op)
    return (lambda: function(x)) if axis is None else (lambda: function(x, axis))


def bundle(op, functions, x):
    """A call of one function, or of the five."""
    if op == "stats":
        return lambda: [functions[name](x) for name in FIVE]
    function = functions[op]
    return lambda: function(x)


def along(function, **arguments):
    arguments = {name: value for name, value in arguments.items() if value is not None}
    return functools.partial(function, **arguments) if arguments else function


def array_functions(xp, axis, where):
    """For NumPy, and JAX's copy of its interface."""
    names = ("sum", "mean", "var", "std")
    functions = {name: along(getattr(xp, name), axis=axis, where=where) for name in names}
    for name, initial in (("min", np.inf), ("max", -np.inf)):
        initial = None if where is None else initial
        functions[name] = along(getattr(xp, name), axis=axis, where=where, initial=initial)
    return functions | {
        "argmax": xp.argmax,
        "absmax": lambda x: xp.maximum(-x.min(), x.max()),
        "norm": xp.linalg.norm if axis is None else lambda x: xp.sqrt(functions["sum"](x * x)),
    }


def numpy_call(op, x, axis, where):
    return bundle(op, array_functions(np, axis, where), x)


def jax_call(op, x, axis, where):
    functions = array_functions(jnp, axis, where)
    # A JAX array has no strides: a transposed view is passed as its base, and transposed inside.
    flipped = not x.flags.c_contiguous
    compiled = jax.jit(lambda x: bundle(op, functions, x.T if flipped else x)())
    resident = jnp.asarray(x.T if flipped else x)
    return lambda: jax.block_until_ready(compiled(resident))


def torch_call(op, x, axis, where):
    tensor = torch.from_numpy(x.view(f"u{x.itemsize}")).view(getattr(torch, x.dtype.name))
    if where is not None:
        rows, select = torch.from_numpy(where[..., 0]), torch_functions(0)
        return lambda: bundle(op, select, tensor[rows])()
    functions = torch_functions(axis)
    if x.itemsize == 1:  # it has no mean of int8 or float8
        return lambda: bundle(op, functions, tensor.float())()
    return bundle(op, functions, tensor)


def torch_functions(axis):
    return {
        "sum": along(torch.sum, dim=axis),
        "min": along(torch.amin, dim=axis),
        "max": along(torch.amax, dim=axis),
        "mean": along(torch.mean, dim=axis),
        "var": along(torch.var, dim=axis, correction=0),
        "std": along(torch.std, dim=axis, correction=0),
        "norm": along(torch.linalg.vector_norm, dim=axis),
        "argmax": torch.argmax,
        "absmax": lambda x: torch.stack(torch.aminmax(x)).abs().max(),
    }


def nan_form_call(library, op, x, axis, where):
    """bottleneck and numbagg have only the forms that skip NaN, and only for NumPy's own types."""
    one_axis_only = library is bottleneck and isinstance(axis, tuple)
    if op in ("stats", "absmax") or x.dtype != np.float32 or one_axis_only:
        return None
    function = along(getattr(library, f"nan{op}"), axis=axis, ddof=0 if op == "var" else None)
    return lambda: function(x)


PEERS = {
    "NumPy": numpy_call,
    "PyTorch": torch_call,
    "JAX": jax_call,
    "bottleneck": functools.partial(nan_form_call, bottleneck),
    "numbagg": functools.partial(nan_form_call, numbagg),
}

"""The node tests that ship in the onnx package, run on tensorstats' own functions."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tensorstats as ts
from tensorstats import testing

NODES = Path(onnx.__file__).parent / "backend/test/data/node"
REDUCTIONS = {
    "ReduceSum": ("sum", {}),
    "ReduceMean": ("mean", {}),
    "ReduceProd": ("prod", {}),
    "ReduceSumSquare": ("sumsq", {}),
    "ReduceL1": ("norm", {"ord": 1}),
    "ReduceL2": ("norm", {}),
    "ReduceMin": ("min", {}),
    "ReduceMax": ("max", {}),
}
OP_TYPES = {*REDUCTIONS, "ArgMin", "ArgMax", "Range"}


def _single_nodes():
    for prefix in ("test_reduce_", "test_argm", "test_range_"):
        for folder in sorted(NODES.glob(f"{prefix}*")):
            node, *others = onnx.load(folder / "model.onnx").graph.node
            if not others and node.op_type in OP_TYPES:
                yield folder, node


TESTS = dict(_single_nodes())


def _reduce(op_type, x, axes=(), *, keepdims=1, noop_with_empty_axes=0, device):
    op, args = REDUCTIONS[op_type]
    axis = tuple(map(int, axes)) or (() if noop_with_empty_axes else None)
    if op in ("min", "max") and x.size == 0:
        args = {"initial": np.inf if op == "min" else -np.inf}
    args = args | {"keepdims": bool(keepdims)}
    return getattr(ts, op)(x, axis, **args, device=device), (op, x, axis), args


def _position(op_type, x, *, axis=0, keepdims=1, select_last_index=0, device):
    op, args = op_type.lower(), {"keepdims": bool(keepdims)}
    if not select_last_index:
        return getattr(ts, op)(x, axis, **args, device=device), (op, x, axis), args
    backwards = getattr(ts, op)(np.flip(x, axis), axis, **args, device=device)
    return x.shape[axis] - 1 - backwards, (op, x, axis), args | {"conventions": {"ties": "last"}}


def _range(_, start, stop, step, *, device):
    args = {"start": start, "stop": stop, "step": step, "dtype": start.dtype}
    return np.asarray(ts.arange(**args, device=device)), ("arange", None), args


def _tensors(folder, role):
    paths = sorted(folder.glob(f"test_data_set_0/{role}_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("folder", TESTS, ids=lambda folder: folder.name)
def test_a_node(folder, device):
    node = TESTS[folder]
    attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    run = {"ArgMin": _position, "ArgMax": _position, "Range": _range}.get(node.op_type, _reduce)
    ours, call, args = run(node.op_type, *_tensors(folder, "input"), **attributes, device=device)
    (expected,) = _tensors(folder, "output")
    # The suite's own tolerance. Its stored results then serve as a valid kernel's.
    np.testing.assert_allclose(ours, expected, rtol=1e-3, atol=1e-7, strict=True)
    testing.assert_reduction(expected, *call, **args)


def test_every_operation_was_found():
    counts = Counter(node.op_type for node in TESTS.values())
    assert (set(counts), counts.total()) == (OP_TYPES, 110)

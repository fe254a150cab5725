"""Tries a kernel once on random data, by `assert_close` and `assert_op`, or on the cases."""

import warnings
from functools import partial

import numpy as np
import torch

import tensorstats as ts
from tensorstats import testing
from tensorstats.testing._bounds.verdict import rule_for
from tensorstats.testing._cases.case import call
from tensorstats.testing._cases.suite import Suite
from tensorstats.testing._problems.arguments import make_problem
from tensorstats.testing._problems.composite import SIGNATURES
from tensorstats.testing._reports.report import _list_for, outcome

ROWS, LENGTH = 16, 1000
# Sums of products are shorter, or `assert_close` would reject sound float32 kernels too.
SHAPES = {
    "matmul": [(2, 50, 100), (2, 100, 50)],
    "vecdot": [(ROWS, LENGTH)] * 2,
    "cumsum": [(ROWS, 300)],
    "rms_norm": [(ROWS, LENGTH), LENGTH],
    "layer_norm": [(ROWS, LENGTH), LENGTH, LENGTH],
    "attention": [(2, 200, 48)] * 3,
}


def random_inputs(op, dtype, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "i":
        return [rng.integers(-100, 100, (ROWS, LENGTH)).astype(dtype)]
    inputs = [
        rng.standard_normal(shape).astype(dtype) for shape in SHAPES.get(op, [(ROWS, LENGTH)])
    ]
    return [*inputs, rng.integers(LENGTH, size=ROWS)] if op == "cross_entropy" else inputs


def outcome_of(actual, op, *inputs, **keywords):
    """What `assert_op` says. That its bound is wide does not count as noticing anything."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            testing.assert_op(actual, op, *inputs, **keywords)
        except AssertionError:
            return "fails"
    noticed = {warning.category for warning in caught} - {testing.InconclusiveWarning}
    return "warns" if noticed else "passes"


@np.errstate(all="ignore")
def tried_once(fn, op, dtype, keywords):
    """Whether `assert_close` at its defaults rejects the result, and what `assert_op` says."""
    inputs = [] if op == "arange" else random_inputs(op, dtype)
    if op == "arange":
        actual, keywords = fn(0, LENGTH, 1, dtype=dtype), {"stop": LENGTH, "dtype": dtype}
        expected = ts.arange(**keywords)
    elif op in SIGNATURES:
        actual = fn(*inputs)
        exact = rule_for(make_problem(op, tuple(inputs), None, keywords)).exact
        expected = ts.sum(exact.reshape(actual.shape), (), dtype=dtype)
    else:
        inputs.append(1)
        args = {name: value for name, value in keywords.items() if name == "ddof"}
        actual, expected = fn(*inputs), getattr(ts, op)(*inputs, **args)
    kind = getattr(torch, expected.dtype.name)
    pair = [
        torch.tensor(y.astype("f4" if y.itemsize == 2 else y.dtype)) for y in (actual, expected)
    ]
    try:
        torch.testing.assert_close(*(y.to(kind) for y in pair))
    except AssertionError:
        return True, outcome_of(actual, op, *inputs, **keywords)
    return False, outcome_of(actual, op, *inputs, **keywords)


def is_caught(broken):
    """Whether `check` fails it. This stops at the first failure, to save time."""
    suite = Suite(broken.op, broken.dtype, 0, None, None, "numpy", broken.keywords)
    usable = (case for case, kind in suite if kind == "usable")
    found = (
        outcome(case._problem, partial(call, broken.fn, case), doubts=False) for case in usable
    )
    return any(_list_for(each) == "failures" for each in found)

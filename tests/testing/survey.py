"""Runs the oracle on other libraries and on the broken kernels, and writes docs/survey.md."""

import platform
import textwrap
import warnings
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import frameworks
import jax
import numpy as np
import torch
from broken_kernels import BROKEN
from one_line import tried_once
from reproductions import REPRODUCTIONS, reproduce

import tensorstats as ts
from tensorstats import testing
from tensorstats.testing._problems.types import is_float, spacing

PAGE = Path(__file__).parents[2] / "docs/survey.md"
FRACTIONAL = ("mean", "var", "std", "norm")
LENGTH = 2**20
RANDOM_SHAPE = (16, 1000)


class Library(NamedTuple):
    package: str
    kernel: Any
    conventions: str
    ops: str
    dtypes: str


COMMON = "sum mean prod var std norm max argmax arange"
LIBRARIES = {
    "NumPy": Library(
        "numpy", frameworks.numpy_kernel, "numpy", COMMON, "float32 float64 float16 bfloat16 int8"
    ),
    "PyTorch": Library(
        "torch", frameworks.torch_kernel, "torch", COMMON, "float32 float64 float16 bfloat16 int8"
    ),
    "JAX": Library("jax", frameworks.jax_kernel, "jax", COMMON, "float32 bfloat16 int8"),
    "ONNX Runtime": Library(
        "onnxruntime",
        frameworks.onnxruntime_kernel,
        "onnx",
        "sum mean prod norm max argmax arange",
        "float32 float64 int64",
    ),
    "bottleneck": Library(
        "bottleneck",
        frameworks.bottleneck_kernel,
        "numpy",
        "nansum nanmean nanvar nanstd nanmax nanargmax",
        "float32 float64 int32",
    ),
}


def table(titles, rows):
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def is_offered(name, op, dtype):
    """PyTorch has no such statistics of integers, and ONNX gives them as integers."""
    return (
        is_float(np.dtype(dtype)) or op not in FRACTIONAL or name not in ("PyTorch", "ONNX Runtime")
    )


def check_library(name, library):
    """A table of the counts of failures and weaknesses, and the weaknesses' causes."""
    rows, causes, cases = [], defaultdict(dict), 0
    for op in library.ops.split():
        cells = []
        for dtype in library.dtypes.split():
            if not is_offered(name, op, dtype):
                cells.append("")
                continue
            report = testing.check(library.kernel(op), op, dtype, conventions=library.conventions)
            failed, weak = len(report.failures), len(report.weaknesses)
            cells.append((f"**{failed}**" if failed else "0") + f" / {weak}")
            cases += failed + weak + len(report.passed)
            for weakness in report.weaknesses:
                causes[weakness.cause.partition(",")[0]][f"`{op}`"] = None
            print(name, op, dtype, cells[-1], *report.failures[:1], flush=True)
            jax.clear_caches()
        rows.append([f"`{op}`", *cells])
    weaknesses = "; ".join(f"{cause} in {', '.join(ops)}" for cause, ops in causes.items())
    summary = textwrap.fill(f"{cases:,} cases. Weaknesses: {weaknesses or 'none'}.", 100)
    return f"### {name}\n\n{table(['', *library.dtypes.split()], rows)}\n\n{summary}"


def worst_error(library, op):
    op = op if op in library.ops.split() else f"nan{op}"
    if op not in library.ops.split():
        return ""
    rng, errors = np.random.default_rng(0), []
    for data in (rng.random((4, LENGTH), "f4"), rng.normal(100, 1, (4, LENGTH)).astype("f4")):
        for x, axis in ((data, 1), (data.T.copy(), 0)):
            exact = getattr(ts, op)(x, axis, dtype=np.float64)
            error = np.abs(np.asarray(library.kernel(op)(x, axis)) - exact)
            errors.append(np.max(error / spacing(exact, x.dtype)))
    return f"{max(errors):,.{int(max(errors) < 100)}f}"


def errors_table():
    ours = Library("tensorstats", lambda op: getattr(ts, op), "numpy", COMMON, "")
    ops = ("sum", *FRACTIONAL)
    rows = [
        [name, *(worst_error(library, op) for op in ops)]
        for name, library in (LIBRARIES | {"tensorstats": ours}).items()
    ]
    return table(["", *(f"`{op}`" for op in ops)], rows)


def failures_table():
    rows = [
        [name, fault, f"`{source}`", *reproduce(source, right)]
        for name, fault, source, right in REPRODUCTIONS
    ]
    return table(["Library", "Fault", "Call", "Gives", "Right"], rows)


def broken_section():
    caught = sum(not testing.check(b.fn, b.op, b.dtype, **b.keywords).ok for b in BROKEN.values())
    rows, length = RANDOM_SHAPE
    missed = [
        name for name, b in BROKEN.items() if not tried_once(b.fn, b.op, b.dtype, b.keywords)[0]
    ]
    return textwrap.fill(
        f"`tests/testing/broken_kernels.py` has {len(BROKEN)} kernels with one fault each. `check` "
        f"catches **{caught}**. `torch.testing.assert_close`, with its default tolerances, the "
        f"exact result as its reference and {rows} rows of {length:,} random values, "
        f"catches **{len(BROKEN) - len(missed)}**. It passes a kernel that {'; '.join(missed)}.",
        100,
    )


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(2)
    versions = ", ".join(
        f"{name} {version(library.package)}" for name, library in LIBRARIES.items()
    )
    sections = {
        "versions": textwrap.fill(f"{versions} and ml_dtypes {version('ml_dtypes')}.", 100),
        "machine": platform.machine(),
        "failures": failures_table(),
        "errors": errors_table(),
        "broken": broken_section(),
        "counts": "\n\n".join(check_library(*item) for item in LIBRARIES.items()),
    }
    PAGE.write_text(Path(__file__).with_name("survey_template.md").read_text().format(**sections))


if __name__ == "__main__":
    main()

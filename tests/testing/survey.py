"""Runs the oracle on other libraries and on the test kernels, and writes docs/survey.md."""

import platform
import textwrap
import warnings
from collections import Counter, defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import frameworks
import jax
import numpy as np
import torch
import valid_kernels as valid
from broken_kernels import BROKEN
from broken_ops import BROKEN_OPS
from framework_ops import FRAMEWORKS
from one_line import LENGTH as ROW_LENGTH
from one_line import ROWS, is_caught, tried_once
from reproductions import REPRODUCTIONS, reproduce
from seeds import SMALL
from sound_ops import SOUND, Sound

import tensorstats as ts
from tensorstats import testing
from tensorstats.testing._problems.types import is_float, spacing

PAGE = Path(__file__).parents[2] / "docs/survey.md"
FRACTIONAL = ("mean", "var", "std", "norm")
LENGTH = 2**20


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


class Tally(NamedTuple):
    cases: int
    failed: int
    implausible: int
    weaknesses: list[str]  # their causes


def tally(name, sound, dtype, only):
    report = testing.check(sound.fn, sound.op, dtype, only=only, **sound.keywords)
    print(
        name, dtype, *(each.case for each in report.failures[:1] + report.implausible), flush=True
    )
    jax.clear_caches()
    counts = len(report.failures), len(report.implausible)
    weaknesses = [weakness.cause.partition(",")[0] for weakness in report.weaknesses]
    return Tally(sum(counts) + len(weaknesses) + len(report.passed), *counts, weaknesses)


def library_kernels():
    """Each with its library, and its name there."""
    for name, library in LIBRARIES.items():
        for op in library.ops.split():
            dtypes = [dtype for dtype in library.dtypes.split() if is_offered(name, op, dtype)]
            yield (
                name,
                op,
                Sound(op, library.kernel(op), dtypes, {"conventions": library.conventions}),
            )
    for full, sound in FRAMEWORKS.items():
        name = next(name for name in LIBRARIES if full.startswith(name))
        yield name, full.removeprefix(name).rpartition(" ")[0].strip(), sound


def own_kernels():
    """The sound kernels of the tests."""
    for op in ("sum", "var"):
        for add, order in valid.ORDERS.items():
            fn = valid.by_rows(valid.built_on(add, op))
            yield f"{add.__name__} {op}", Sound(op, fn, ("float32",), {"order": order})
    yield "Welford's var", Sound("var", valid.by_rows(valid.welford("var")), ("float32",))
    yield from SOUND.items()


def only_for(library, dtype):
    """JAX compiles each shape anew, so it gets few of them."""
    sizes = "" if dtype == "float32" else SMALL
    return sizes + r".*([nx](33|4097)(\D|$)|large-.*-all|arange)" * (library == "JAX")


def library_tallies():
    """By library, operation and type."""
    return {
        (name, op, dtype): tally(f"{name} {op}", sound, dtype, only_for(name, dtype))
        for name, op, sound in library_kernels()
        for dtype in sound.dtypes
    }


def counts_section(tallies):
    failures, causes = defaultdict(list), defaultdict(dict)
    for (name, op, dtype), found in tallies.items():
        op = op.removeprefix("nan")
        failures[op, name] += [f"{dtype} **{found.failed}**"] * bool(found.failed)
        for cause in found.weaknesses:
            causes[cause][f"`{op.split()[-1]}`"] = None
    rows = [
        ["Reductions in", *(library.dtypes.replace(" ", ", ") for library in LIBRARIES.values())]
    ]
    for op in dict.fromkeys(op for op, _ in failures):
        cells = (failures.get((op, name), [""]) for name in LIBRARIES)
        rows.append([f"`{op}`", *(", ".join(cell or "0") for cell in cells)])
    cases = sum(found.cases for found in tallies.values())
    weaknesses = "; ".join(f"{cause} in {', '.join(ops)}" for cause, ops in causes.items())
    summary = textwrap.fill(
        f"{cases:,} cases. Weaknesses, in one library or more: {weaknesses}.", 100
    )
    return f"{table(['', *LIBRARIES], rows)}\n\n{summary}"


def keywords_table():
    kernels = defaultdict(lambda: defaultdict(list))
    named = [(f"{name}'s `{op}`", sound) for name, op, sound in library_kernels()]
    for name, sound in named + [(f"{name} (ours)", sound) for name, sound in SOUND.items()]:
        needed = {k: v for k, v in sound.keywords.items() if k not in ("conventions", "causal")}
        if needed:
            kernels[", ".join(f"`{k}={v!r}`" for k, v in needed.items())][name] += sound.dtypes
    rows = [
        [keywords, "; ".join(f"{name} in {', '.join(dtypes)}" for name, dtypes in users.items())]
        for keywords, users in kernels.items()
    ]
    return table(["Keywords", "Kernels"], rows)


def false_alarms_section(libraries):
    kernels = [(name, sound, dtype) for name, sound in own_kernels() for dtype in sound.dtypes]
    own = [tally(*kernel, SMALL) for kernel in kernels]
    sound = [found for found in libraries.values() if not found.failed]
    once = [tried_once(s.fn, s.op, dtype, s.keywords) for _, s, dtype in kernels]

    def rate(tallies):
        alarms, cases = (sum(getattr(t, key) for t in tallies) for key in ("implausible", "cases"))
        return f"**{alarms}** of {cases:,} cases"

    return textwrap.fill(
        f"Our own sound kernels, in {len(own)} pairs of kernel and type, have "
        f"{sum(found.failed for found in own)} failures, and are implausible in {rate(own)}. "
        f"The libraries' kernels that never fail are implausible in {rate(sound)}. On the random "
        f"data below, `assert_op` doubts {sum(said != 'passes' for _, said in once)} of our "
        f"{len(own)}, and `assert_close` rejects {sum(rejected for rejected, _ in once)}.",
        100,
    )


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


def broken_row(title, kernels):
    once = [tried_once(b.fn, b.op, b.dtype, b.keywords) for b in kernels.values()]
    outcomes = Counter(outcome for _, outcome in once)
    return [
        title,
        len(kernels),
        f"**{sum(map(is_caught, kernels.values()))}**",
        f"{outcomes['fails']} + {outcomes['warns']}",
        sum(rejected for rejected, _ in once),
        once.count((True, "passes")),
    ]


def broken_table():
    titles = ["", "Kernels", "`check` fails", "`assert_op` fails + warns", "`assert_close` fails"]
    rows = [broken_row("Reductions", BROKEN), broken_row("The other operations", BROKEN_OPS)]
    return table([*titles, "and only it"], rows)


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
        "counts": counts_section(tallies := library_tallies()),
        "keywords": keywords_table(),
        "false_alarms": false_alarms_section(tallies),
        "broken": broken_table(),
        "shape": f"{ROWS} rows of {ROW_LENGTH:,}",
    }
    PAGE.write_text(Path(__file__).with_name("survey_template.md").read_text().format(**sections))


if __name__ == "__main__":
    main()

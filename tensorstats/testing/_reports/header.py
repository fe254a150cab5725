"""Cases and their intervals as one header for C99 and C++11."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tensorstats._inputs.types import DType, is_float
from tensorstats.testing._bounds.discrete import Position
from tensorstats.testing._bounds.verdict import exported, rule_for
from tensorstats.testing._cases.case import Case
from tensorstats.testing._cases.layout import laid_out
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array, limits_of, rounded
from tensorstats.testing._reports.shrink import keyword_source

SUFFIXES = (".h", ".hh", ".hpp", ".cuh")

_DECLARATIONS = """\
#ifndef ORACLE_CASES_VERSION_1
#define ORACLE_CASES_VERSION_1

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Floats of 8 and 16 bits are stored as their bits, and bool as uint8_t.
typedef struct {
    const char *name; // NumPy's, such as "float32"
    char kind;        // 'f' for a float, 'i' for a signed integer, 'u' for an unsigned one
    int size;         // in bytes
    uint64_t last;    // of a float: the bits of its greatest value, above which lie the NaNs
} OracleType;

typedef struct {
    const OracleType *type;
    const void *data; // its first element
    int ndim;
    const int64_t *shape;
    const int64_t *strides; // in elements
    int64_t size;
    int is_contiguous; // in C order, so that the strides may be ignored
} OracleArray;

typedef struct {
    const char *id;
    const char *family;
    int input_count;
    const OracleArray *inputs; // of a range: its start, stop and step
    int axis_count;
    const int64_t *axes;    // those to reduce
    OracleArray lo, hi;     // the least and the greatest result, in its type and shape
    const uint8_t *nan;     // for each output, whether it may be NaN
    const uint8_t *inf;     // NULL, or for each output whether overflow may make it infinite
    const uint8_t *allowed; // NULL, or for each output whether each index up to hi is right
} OracleCase;

// Sets *rank to a number that rises with element i. Returns 0 for a NaN, which has none.
static inline int oracle_rank(const OracleType *type, const void *data, int64_t i, uint64_t *rank) {
    const uint64_t sign = (uint64_t)1 << (8 * type->size - 1);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + i * type->size, (size_t)type->size); // little-endian
    if (type->kind != 'f') {
        *rank = type->kind == 'i' ? bits ^ sign : bits;
        return 1;
    }
    *rank = bits & sign ? sign - (bits ^ sign) : sign + bits;
    return (bits & ~sign) <= type->last;
}

// The index of the first wrong output, or -1. The result is in C order, and like test->lo.
static inline int64_t oracle_first_failure(const OracleCase *test, const void *result) {
    const OracleType *type = test->lo.type;
    for (int64_t i = 0; i < test->lo.size; i++) {
        uint64_t y, lo, hi;
        int ok = test->nan[i];
        if (oracle_rank(type, result, i, &y)) {
            ok = oracle_rank(type, test->lo.data, i, &lo) &&
                 oracle_rank(type, test->hi.data, i, &hi) && lo <= y && y <= hi &&
                 (!test->allowed || test->allowed[(uint64_t)i * (hi - lo + 1) + y - lo]);
            if (test->inf && test->inf[i]) {
                const uint64_t zero = (uint64_t)1 << (8 * type->size - 1); // the rank of 0
                ok |= y == zero + type->last || y == zero - type->last;
            }
        }
        if (!ok) {
            return i;
        }
    }
    return -1;
}

#endif
"""
_C_FLOATS = {"float32": "float", "float64": "double"}
_WORDS = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY", str(-(2**63)): "INT64_MIN"}
_PER_LINE = 16


def _literal(value: np.generic) -> str:
    text = "-NAN" if value != value and np.signbit(value) else _WORDS.get(str(value), str(value))
    suffix = {"float32": "f", "uint64": "u"}.get(value.dtype.name, "")
    return text + suffix * text[-1].isdigit()


def _inwards(end: Array, dtype: DType, direction: int) -> Array:
    """The nearest values of the type that are not outside this end of an interval."""
    least, most = limits_of(dtype)
    end = np.clip(end, least, most)
    if not is_float(dtype):
        return end.astype(dtype)
    nearest = rounded(end, dtype).astype(dtype)
    is_outside = (nearest.astype(end.dtype) - end) * direction < 0
    inner = np.nextafter(nearest, dtype.type(most if direction > 0 else least))
    return np.where(is_outside, inner, np.where(np.isnan(end), dtype.type(np.nan), nearest))


def _results(problem: Problem) -> dict[str, Array]:
    """The fields lo, hi and nan, and perhaps inf or allowed."""
    rule, shape = rule_for(problem.parts()[0]), problem.shape
    if not isinstance(rule, Position):
        fields = exported(problem)
        ends = {"lo": 1, "hi": -1}
        return fields | {end: _inwards(fields[end], problem.result, ends[end]) for end in ends}
    lo, nan = np.zeros(shape, problem.result), np.zeros(shape, bool)
    if np.count_nonzero(rule.choices) == rule.exact.size:
        return {"lo": rule.exact.reshape(shape), "hi": rule.exact.reshape(shape), "nan": nan}
    hi = np.full_like(lo, problem.length - 1)
    return {"lo": lo, "hi": hi, "nan": nan, "allowed": rule.choices}


class _Source:
    """Definitions that are each written once. A method returns the C that refers to one."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.names: dict[tuple[str, str], str] = {}

    def define(self, kind: str, items: Sequence[str], per_line: int = 1) -> str:
        lines = (", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line))
        key = kind, ",\n    ".join(lines)
        return self.names.setdefault(key, f"{self.prefix}_{len(self.names)}")

    def elements(self, values: Array) -> str:
        flat, dtype = np.ravel(values) if values.size else np.zeros(1, values.dtype), values.dtype
        bits = flat.view(f"u{dtype.itemsize}")
        stored = dtype if dtype.name in _C_FLOATS or dtype.kind == "i" else bits.dtype
        distinct, places = np.unique(bits, return_inverse=True)
        literals = np.array(list(map(_literal, distinct.view(stored))), object)[places]
        return self.define(_C_FLOATS.get(dtype.name, f"{stored}_t"), literals.tolist(), _PER_LINE)

    def integers(self, values: Sequence[int]) -> str:
        return self.elements(np.array(values, np.int64))

    def type(self, dtype: DType) -> str:
        kind = "f" if is_float(dtype) else "i" if dtype.kind == "i" else "u"
        last = np.array(limits_of(dtype)[1], dtype).view(f"u{dtype.itemsize}") * (kind == "f")
        return self.define(
            "OracleType", [f"{{\"{dtype}\", '{kind}', {dtype.itemsize}, {last:#x}}}"]
        )

    def array(self, x: Array) -> str:
        is_contiguous = x.flags.c_contiguous
        _, memory, offset = (x, x, 0) if is_contiguous else laid_out(x, x.strides)
        data = self.elements(memory) + f" + {offset // x.itemsize}" * (offset > 0)
        layout = self.integers(x.shape), self.integers([s // x.itemsize for s in x.strides])
        fields = self.type(x.dtype), data, x.ndim, *layout, x.size, int(is_contiguous)
        return f"{{{', '.join(map(str, fields))}}}"

    def case(self, case: Case) -> str:
        problem, inputs = case._problem, case._problem.inputs
        if problem.op == "arange":
            args = problem.args
            ends = (args["start"], args["stop"]) if "stop" in args else (0, args["start"])
            inputs = tuple(map(np.array, (*ends, args.get("step", 1))))
        results = _results(problem)
        fields = [
            f'"{case.id}", "{case.family}"',
            f"{len(inputs)}, {self.define('OracleArray', list(map(self.array, inputs)))}",
            f"{len(problem.axes)}, {self.integers(problem.axes)}",
            *(self.array(np.array(results[end], order="C")) for end in ("lo", "hi")),
            *(
                self.elements(results[flag]) if flag in results else "NULL"
                for flag in ("nan", "inf", "allowed")
            ),
        ]
        return f"{{{', '.join(fields)}}}"


@np.errstate(all="ignore")
def export_header(cases: Sequence[Case], path: Path) -> None:
    """The array of cases is named after the file."""
    name = re.sub(r"(?a)\W|^(?=\d)", "_", path.stem).removesuffix("_cases") + "_cases"
    source, op = _Source(name), cases[0]._problem.op
    entries = ",\n    ".join(map(source.case, cases))
    keywords = keyword_source(cases[0]._keywords) * (op != "arange")
    about = (
        f"Test cases for {op}{keywords}. Written by `python -m tensorstats.testing export`. "
        f"Run your kernel on the inputs of each of the {name}_count {name}, and pass its result to "
        "oracle_first_failure."
    )
    parts = [
        textwrap.fill(about, 100, initial_indent="// ", subsequent_indent="// "),
        _DECLARATIONS,
        f"#ifndef {name.upper()}_INCLUDED\n#define {name.upper()}_INCLUDED\n",
        *(
            f"static const {kind} {defined}[] = {{\n    {body}}};"
            for (kind, body), defined in source.names.items()
        ),
        f"\nstatic const OracleCase {name}[] = {{\n    {entries}}};",
        f"enum {{ {name}_count = {len(cases)} }};\n\n#endif\n",
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        raise FileExistsError(f"{path} exists; name a new file")
    path.write_text("\n".join(parts), encoding="utf-8")

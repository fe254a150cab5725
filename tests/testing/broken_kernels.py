"""Reductions with one fault each, some of them slight."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from seeds import SMALL
from valid_kernels import by_rows, forward


class Broken(NamedTuple):
    op: str
    fn: Any
    cause: str | None  # what a report should name, if it is among the causes that reports know
    dtype: str = "float32"
    keywords: dict = {}  # noqa: RUF012
    only: str = SMALL  # the cases that CI tries it on


def _total(rows):
    """Accurate, so that only the planted fault can fail."""
    return rows.sum(1, np.float64).astype(rows.dtype)


def _sum_of(change, cause, dtype="float32"):
    return Broken("sum", by_rows(lambda rows: _total(change(rows))), cause, dtype)


def _rows(op, reduce_rows, cause, dtype="float32", **keywords):
    return Broken(op, by_rows(reduce_rows), cause, dtype, keywords)


def _without(rows, index):
    return np.delete(rows, index, 1) if rows.shape[1] > max(index, 1) else rows


def _twice(rows, index):
    return np.concatenate([rows, rows[:, index:][:, :1]], 1)


def _low_bits_cleared(rows, bits):
    return (rows.view(np.uint32) >> bits << bits).view(np.float32)


def _as_if_dense(x):
    start = x if x.base is None or min(x.strides, default=1) < 0 else x.base
    return x if x.flags.c_contiguous else np.resize(start.ravel("K"), x.shape)


def _first_axis_for_last(x, axis):
    return np.sum(x, 0 if axis == x.ndim - 1 and len(set(x.shape)) == 1 else axis, np.float64)


def _nan_only_in_vectors(rows):
    body = rows.shape[1] // 8 * 8
    tail = np.fmax.reduce(rows[:, body:], 1, initial=-np.inf)
    return np.maximum(rows[:, :body].max(1, initial=-np.inf), tail)


def _few_outputs(rows):
    return np.where(np.arange(len(rows)) < 2**16, _total(rows), 0)


def _flushed(rows):
    return np.where(np.abs(rows) < np.finfo(rows.dtype).smallest_normal, 0, rows)


def _padded_mean(rows):
    return _total(rows) / np.float32(-(-rows.shape[1] // 4) * 4)


def _float16_blocks(rows):
    starts = range(0, rows.shape[1], 256)
    parts = (_total(rows[:, i : i + 256]).astype("f2") for i in starts)
    return sum(parts, np.zeros(len(rows), "f4"))


def _range_through(narrow):
    return lambda *ends, dtype: np.arange(*ends, dtype=dtype).astype(narrow).astype(dtype)


BROKEN = {
    "loses the first element": _sum_of(lambda r: r[:, 1:], "lost head"),
    "loses the middle element": _sum_of(lambda r: _without(r, r.shape[1] // 2), "lost element"),
    "loses the last element": _sum_of(lambda r: r[:, :-1], "lost tail"),
    "loses one element of long rows": _sum_of(lambda r: _without(r, 41234), "lost element"),
    "loses the tail after the vectors": _sum_of(lambda r: r[:, : r.shape[1] // 8 * 8], "lost tail"),
    "doubles the first element": _sum_of(lambda r: _twice(r, 0), "twice"),
    "doubles the middle element": _sum_of(lambda r: _twice(r, r.shape[1] // 2), "twice"),
    "doubles the last element": _sum_of(lambda r: _twice(r, -1), "twice"),
    "keeps the length in 16 bits": _sum_of(lambda r: r[:, : r.shape[1] % 2**16], "16 bits"),
    "writes only 65,536 outputs": _rows("sum", _few_outputs, "lost"),
    "cuts inputs to float16": _sum_of(lambda r: r.astype("f2").astype("f4"), "fewer bits"),
    "clears 6 bits of each input": _sum_of(lambda r: _low_bits_cleared(r, 6), None),
    "cuts float64 to float32": _sum_of(
        lambda r: r.astype("f4").astype("f8"), "fewer bits", "float64"
    ),
    "flushes denormals": _sum_of(_flushed, "flush_denormals"),
    "adds float16 in float16": _rows("sum", forward, "narrow accumulator", "float16"),
    "adds float32 in bfloat16": _rows(
        "sum", lambda r: forward(r.astype(ml_dtypes.bfloat16)).astype("f4"), "narrow accumulator"
    ),
    "claims a tree but adds in a row": _rows("sum", forward, "longer chain", order="tree"),
    "starts a sum at 1e-6": _rows("sum", lambda r: _total(r) + np.float32(1e-6), "start value"),
    "sums a square over the wrong axis": Broken("sum", _first_axis_for_last, "wrong axis"),
    "sums everything for no axes": Broken(
        "sum", lambda x, a: np.sum(x, None if a == () else a, "f8"), "shape"
    ),
    "ignores strides": Broken("sum", lambda x, a: np.sum(_as_if_dense(x), a, "f8"), "strides"),
    "skips NaN in a sum": _sum_of(lambda r: np.where(r == r, r, 0), "dropped NaN"),
    "raises on empty input": _rows("sum", lambda r: r[:, 0] + _total(r[:, 1:]), "IndexError"),
    "wraps int8 at 16 bits": _rows("sum", lambda r: r.sum(1, np.int16), "wrapped", "int8"),
    "wraps int32 at 32 bits": _rows("sum", lambda r: r.sum(1, np.int32), "wrapped", "int32"),
    "sums int64 in float64": _rows(
        "sum", lambda r: r.sum(1, "f8").astype("i8"), "float type", "int64"
    ),
    "divides by the padded length": _rows("mean", _padded_mean, "wrong count"),
    "gives 0 as the mean of nothing": _rows("mean", lambda r: _total(r) / max(r.shape[1], 1), None),
    "loses the last of a long mean": _rows(
        "mean", lambda r: _total(_without(r, 2**16)) / np.float32(r.shape[1]), "lost"
    ),
    "takes ddof=1 for var": Broken("var", lambda x, a: np.var(x, a, ddof=1), "ddof=1"),
    "ignores ddof in std": Broken("std", np.std, "ddof=0", keywords={"ddof": 1}),
    "loses index 256 in var": _rows("var", lambda r: _without(r, 256).var(1), "lost"),
    "adds an epsilon to a norm": _rows(
        "norm", lambda r: np.sqrt(_total(r * r) + np.float32(1e-12)), None
    ),
    "starts a product at 0": _rows("prod", lambda r: r.prod(1, initial=0), "start value"),
    "starts max at 0": _rows("max", lambda r: r.max(1, initial=0), "start value"),
    "starts min at the largest float": _rows(
        "min", lambda r: r.min(1, initial=np.finfo("f4").max), "start value"
    ),
    "skips NaN in max": _rows("max", lambda r: np.fmax.reduce(r, 1), "dropped NaN"),
    "skips NaN in the tail of max": _rows("max", _nan_only_in_vectors, "dropped NaN"),
    "puts -0 above +0": _rows(
        "max", lambda r: -(0 - r.max(1)), "signed zeros", conventions={"signed_zeros": "ordered"}
    ),
    "wraps abs of -128": _rows("absmax", lambda r: np.abs(r).max(1), "wrapped", "int8"),
    "gives the last of ties": _rows(
        "argmax", lambda r: r.shape[1] - 1 - r[:, ::-1].argmax(1), "ties"
    ),
    "keeps the index in 16 bits": _rows("argmin", lambda r: r.argmin(1) % 2**16, None),
    "counts -0 as nonzero": _rows("count_nonzero", lambda r: (r.view("u4") != 0).sum(1), None),
    "keeps NaN in nanmean": Broken("nanmean", np.mean, "not skipped"),
    "drops all past 2^20 elements": _sum_of(lambda r: r[:, : 2**20], "first 1048576")._replace(
        only=r"large-probes-\d+-all"
    ),
    "writes only 2^20 maxima": _rows(
        "max", lambda r: r.max(1) * (np.arange(len(r)) < 2**20), None
    )._replace(only="large-normal"),
    "skips elements below 0.001": _sum_of(lambda r: np.where(abs(r) < 1e-3, 0, r), None),
    "keeps the sums of blocks in float16": _rows("sum", _float16_blocks, None),
    "scales a sum by 1.00002": _rows("sum", lambda r: _total(r) * np.float32(1.00002), None),
    "keeps 1/n in float16": _rows(
        "mean", lambda r: _total(r) * np.float16(1 / np.float32(r.shape[1])), None
    ),
    "clears 8 bits of each square": _rows(
        "sumsq", lambda r: _total(_low_bits_cleared(r * r, 8)), None
    ),
    "has a root of 16 bits": _rows(
        "norm", lambda r: _low_bits_cleared(np.sqrt(_total(r * r)), 8), None
    ),
    "adds 1e-4 to a variance": _rows("std", lambda r: np.sqrt(r.var(1) + np.float32(1e-4)), None),
    "takes the mean of var from half the row": _rows(
        "var", lambda r: r.var(1, mean=r[:, ::2].mean(1, keepdims=True)), None
    ),
    "makes a range in float16": Broken("arange", _range_through("f2"), "narrow"),
    "makes an int32 range in float32": Broken(
        "arange", _range_through("f4"), "float type", "int32"
    ),
    "includes the stop": Broken(
        "arange", lambda a, b, step, dtype: np.arange(a, b + step / 2**20, step, dtype), "shape"
    ),
}

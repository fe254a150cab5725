import bisect
import math

import numpy as np
import pytest
import reference
import torch
from checks import assert_same_bits, every_place
from hypothesis import given
from layouts import calls
from reference import DTYPES
from samples import SAMPLES, sample

import tensorstats as ts


def finite_values(x, where=None):
    selected = np.broadcast_to(True if where is None else where, x.shape)
    values = reference.numbers(x[selected].astype(x.dtype.newbyteorder("=")))
    return [value for value in values.tolist() if math.isfinite(value)]


def expected_counts(values, edges):
    """Python compares ints with floats exactly."""
    edges, counts = edges.tolist(), np.zeros(len(edges) - 1, np.int64)
    for value in values:
        if edges[0] <= value <= edges[-1]:
            counts[min(bisect.bisect_right(edges, value), len(counts)) - 1] += 1
    return counts


@pytest.mark.parametrize(
    "dtype",
    [pytest.param(d, marks=[pytest.mark.every_driver] * (d == np.float32)) for d in DTYPES],
    ids=str,
)
def test_every_type_and_kind_of_data(dtype):
    uneven = [-np.inf, -1e300, -3, -1e-320, 0, 0, 0.1, 1, 2.0**63, 1e39]
    for kind in SAMPLES:
        x = sample(kind, dtype, 700)
        values = finite_values(x)
        for bins, span in (
            (37, None),
            (8, (-3, 1)),
            (uneven, None),
            ([-(2**63), 1, 2**63 - 2], None),
        ):
            _, edges = ts.histogram(x, bins, span)
            inside = values
            if bins == 37:
                assert np.isfinite(edges).all()
                inside = [min(max(value, edges[0].item()), edges[-1].item()) for value in values]
            for place in every_place():
                counts, same_edges = place(ts.histogram, x, bins, span)
                assert_same_bits(same_edges, edges)
                assert_same_bits(counts, expected_counts(inside, edges), f"{kind} {bins} {place}")


@given(calls([0, 1, 3, 17, 333], 5000))
def test_any_layout(call):
    x, _, args = call
    for device in ("cpu", "vulkan"):
        counts, edges = ts.histogram(x, 7, (-2, 5), where=args["where"], device=device)
        assert_same_bits(counts, expected_counts(finite_values(x, args["where"]), edges))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i4", "u8"])
@pytest.mark.parametrize("span", [None, (-1, 2.5), (np.float32(0), np.float64(1)), (2, 2)], ids=str)
def test_counts_and_edges_are_numpys(dtype, span):
    for x in (sample("ordinary", dtype, 200_000), np.full(5, 3, dtype), np.zeros(0, dtype)):
        expected = np.histogram(x.astype("f4") if dtype == "f2" else x, 256, span)
        for actual, theirs in zip(ts.histogram(x, 256, span), expected, strict=True):
            assert_same_bits(actual, theirs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_elements_on_and_beside_every_edge(dtype):
    edges = np.histogram_bin_edges(np.zeros(0, dtype), 1000, (0.1, 7.3))
    x = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
    for place in every_place():
        assert place(ts.histogram, x, 1000, (0.1, 7.3))[0].tolist() == [3] * 999 + [4]


def test_data_that_numpy_refuses():
    assert ts.histogram(np.float32([np.nan, -np.inf, 1, 2]), 2)[0].tolist() == [1, 1]
    assert ts.histogram(np.float32([np.nan]), 2)[1].tolist() == [0, 0.5, 1]
    assert ts.histogram(np.float32([-3e38, 3e38]), 3)[0].tolist() == [1, 0, 1]
    assert ts.histogram(np.full(4, 1e30, "f4"), 3)[0].tolist() == [0, 4, 0]
    assert ts.histogram(torch.ones(7168, dtype=torch.bfloat16), 1)[0].tolist() == [7168]


def with_accumulator(x, *arguments):
    accumulator = ts.Accumulator(distribution=True)
    accumulator.update(x)
    return accumulator.histogram(*arguments)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u8"])
@pytest.mark.parametrize("bins", [1, 8])
def test_a_long_double_range_is_not_rounded(dtype, bins):
    x, one, step = np.ones(1, dtype), np.longdouble(1), np.finfo(np.longdouble).eps
    for count in [ts.histogram] + [with_accumulator] * (x.itemsize <= 2):
        for low, high, inside in (
            (one + step, 2, 0),
            (0, one - step, 0),
            (np.array(one + step), np.array(one + 2 * step), 0),
            (one, one + step, 1),
            (one - step, one, 1),
        ):
            assert count(x, bins, (low, high))[0].sum() == inside
        assert count(x, [one + step, 2])[0].tolist() == [0]


@pytest.mark.parametrize("width", [1, 3, 600, 10**6])
def test_a_range_of_large_integers_is_not_rounded(width):
    low = 2**60 + 1
    x = np.array([low - 1, low, low + width, low + width + 1])
    assert ts.histogram(x, 2, (low, low + width))[0].sum() == 2


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8"])
def test_integer_edges_that_no_float_holds(dtype):
    edges = 2**60 + np.array([-1, 1, 255, 257])
    x = np.array([2**60, 2**60, 2**60 + 256], dtype)
    assert ts.histogram(x, edges)[0].tolist() == [2, 0, 1]
    assert ts.histogram(np.array([1e30]), 1, (0, 10**30))[0].tolist() == [0]
    with pytest.raises(ValueError, match="must rise"):
        ts.histogram(x, 2**60 + np.array([2, 1]))


@pytest.mark.parametrize("start", [3.0, -3.0, 0.0, -2e-323, 2 - 2.0**-51, -np.finfo("f8").max])
@pytest.mark.parametrize("floats", [2, 6, 14])
def test_a_range_with_fewer_floats_than_bins(start, floats):
    x = [start]
    while len(x) < floats:
        x.append(math.nextafter(x[-1], math.inf))
    beyond = [math.nextafter(x[0], -math.inf), *x, math.nextafter(x[-1], math.inf)]
    for counts, edges in (ts.histogram(x, 8), ts.histogram(beyond, 8, (x[0], x[-1]))):
        assert (np.diff(edges) > 0).all()
        assert counts.sum() == floats
        assert_same_bits(counts, expected_counts(x, edges))


RULES = ["auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges"]


@pytest.mark.filterwarnings("ignore:.*(suboptimal|Stone's rule)")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u8"])
def test_numpys_rules(rule, dtype):
    skewed = np.random.default_rng(0).gamma(2, 20, 1000)
    for values in (skewed, skewed[:49] / 30, np.arange(64), [1, 1, 1, 1, 9], [5, 5], [1, 4], []):
        x = np.array(values).astype(dtype)
        for span in (None, (3, 50), (-20.5, 300), (5, 5)):
            expected = np.histogram(x, rule, span)
            for actual, theirs in zip(ts.histogram(x, rule, span), expected, strict=True):
                assert_same_bits(actual, theirs, f"{x[:5]} {span}")


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_sees_only_the_elements_that_are_counted(rule):
    x = np.random.default_rng(1).gamma(2, 20, 500).astype("f4")
    expected = np.histogram(x, rule)[0]
    padded = np.r_[x, np.float32([np.inf, np.nan, 1e6, -1e6])]
    for given_x, where in (
        (np.ma.masked_equal(padded, -1e6), padded != 1e6),
        (torch.from_numpy(-padded)._neg_view(), abs(padded) != 1e6),
        (ts.to_device(x), None),
    ):
        assert_same_bits(ts.histogram(given_x, rule.upper(), where=where)[0], expected)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_rule_gives_as_many_bins_where_the_range_overflows(rule, dtype):
    x = np.r_[np.random.default_rng(0).beta(1, 4, 999) * 3.8 - 1.9, 1.9].astype(dtype)
    largest = np.ldexp(x, np.finfo(dtype).maxexp - 1)
    assert len(ts.histogram(largest, rule)[0]) == len(np.histogram(x, rule)[0])


def test_rules_at_the_ends_of_the_types():
    for x in (np.float32([-3e38, 0, 3e38, 1]), np.array([-(2**63), 0, 2**63 - 1, 1])):
        assert ts.histogram(x, "sturges")[0].tolist() == [1, 2, 1]
    assert len(ts.histogram(2**62 + np.arange(100), "sqrt")[0]) == 10
    with pytest.warns(RuntimeWarning, match="more than the 100 bins"):
        ts.histogram(np.repeat([0.0, 1, 2], 20), "stone")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bins": 0}, ValueError, "bins must give 1 to"),
        ({"bins": 2**40}, ValueError, "bins must give 1 to 2097152 bins"),
        ({"bins": 2.5}, TypeError, "bins must be a whole number"),
        ({"bins": "best"}, ValueError, "one of auto, doane, .* not 'best'"),
        ({"bins": "sqrt", "range": (0, 1e9)}, ValueError, "bins must give 1 to 2097152 bins"),
        ({"range": (0, 10**400)}, ValueError, "range must be finite"),
        ({"bins": [1]}, ValueError, "bins must give"),
        ({"bins": [2, 1]}, ValueError, "must rise"),
        ({"bins": [0, np.nan]}, ValueError, "NaN"),
        ({"bins": [[0, 1]]}, ValueError, "a row of edges"),
        ({"range": (1, 0)}, ValueError, "range must be finite and must not fall"),
        ({"range": (0, np.inf)}, ValueError, "range must be finite"),
        ({"range": 3}, ValueError, "range must be a pair"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ts.histogram([1.0, 2.0], **arguments)


def test_the_most_bins():
    for device in ("cpu", "vulkan"):
        counts, _ = ts.histogram(np.arange(2.0**21), 2**21, device=device)
        assert (counts == 1).all()

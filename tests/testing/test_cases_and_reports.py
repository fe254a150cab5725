"""`cases`, and the report of `check`."""

import functools
import re

import numpy as np
import pytest
from broken_kernels import BROKEN
from seeds import SMALL
from valid_kernels import by_rows

import tensorstats as ts
from tensorstats import testing
from tensorstats.testing._bounds.verdict import judge

check, cases = (functools.partial(f, only=SMALL) for f in (testing.check, testing.cases))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", cases("std", ddof=1)[::20], ids=str)
def test_cases_as_parameters(case):
    case.check(ts.std(case.x, case.axis, ddof=1))
    with pytest.raises(AssertionError):
        case.check(np.full_like(ts.std(case.x, case.axis), -1))


def test_cases_are_seeded_and_their_ids_are_not():
    first, again, other = (cases("sum", ("float16", "int8"), seed=s) for s in (1, 1, 2))
    ids = [case.id for case in first]
    assert ids == [case.id for case in other]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"sum-(float16|int8)-[a-z]+-[\w-]+", name) for name in ids)
    data = [[case.x.tobytes() for case in made] for made in (first, again, other)]
    assert data[0] == data[1] != data[2]


@pytest.mark.parametrize("op", ["sum", "mean", "var", "norm", "prod", "min", "argmax"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_the_probes_notice_a_loss_at_any_position(op, dtype):
    (case,) = cases(op, dtype, only="probes-n257-rows")
    for position in range(0, 257, 16):
        actual = getattr(ts, op)(case.x, 1, where=np.arange(257) != position)
        assert judge(case._problem, actual).failed.any()


def test_a_kernel_may_overwrite_its_input():
    def in_place(x, axis):
        total = ts.sum(x, axis)
        x[...] = 7
        return total

    assert check(in_place, "sum").ok
    for case in cases("sum"):
        case.check(in_place(case.x, case.axis))


def test_a_kernel_may_reuse_its_output():
    buffer = np.zeros(70001, "f4")

    def off_by_one(rows):
        buffer[: len(rows)] = rows.max(1) + 1
        return buffer[: len(rows)]

    first = check(by_rows(off_by_one), "max").failures[0]
    assert re.search(r"exact +100.0\n +actual +101.0", first.message)


def test_conventions_decide_which_inputs_have_an_answer():
    def ids(**keywords):
        return {case.id.split("-", 2)[2] for case in cases("max", **keywords)}

    numpy, onnx = ids(), ids(conventions="onnx")
    assert "empty-vector" in onnx - numpy
    assert {"nans-n33-tail", "axes-3x5x7-no-axes"} <= numpy - onnx
    assert "strides-reversed-all" in numpy - ids(conventions="torch")
    assert "max-float32-empty-vector" in check(np.max, "max").left_out


def test_a_kernel_that_should_raise_on_overflow():
    assert check(ts.sum, "sum", "int64", overflow="raise").ok
    report = check(np.sum, "sum", "int64", overflow="raise")
    assert all("should have raised" in failure.cause for failure in report.failures)
    assert not report


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda x, axis: None, "the type of actual is object"),
        (lambda x, axis: np.sum(x, axis)[None], "actual has shape (1,"),
        (lambda x, axis: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_kernel_without_a_usable_result(fn, cause):
    report = check(fn, "sum")
    assert not report.passed
    assert all(cause in failure.cause for failure in report.failures)
    assert cause in str(report)


def test_a_report_is_short_and_its_inputs_are_small():
    text = str(check(BROKEN["keeps the length in 16 bits"].fn, "sum"))
    assert re.search(r"float32 +probes +\d+ +[1-9]\d* +0\n", text)
    assert 'x = np.full((1, 65536), 0.0, "float32")' in text
    assert len(text.splitlines()) < 30


@pytest.mark.parametrize("name", ["ignores strides", "skips NaN in max", "puts -0 above +0"])
def test_the_code_of_every_failure_fails_with_that_kernel_alone(name):
    broken = BROKEN[name]
    for failure in check(broken.fn, broken.op, **broken.keywords).failures:
        assert "testing.cases" not in failure.code or "broadcast" in failure.case.id
        with pytest.raises(AssertionError):
            exec(failure.code, {"fn": broken.fn})
        exec(failure.code, {"fn": getattr(ts, broken.op)})


def test_an_input_that_cannot_be_cut_down_is_named():
    def fn(rows):  # wrong only while the input is large and varied
        return rows.max(1) + (len(np.unique(rows)) > 1000)

    code = check(by_rows(fn), "max", seed=5).failures[-1].code
    assert 'testing.cases("max", "float32", seed=5, only=' in code
    with pytest.raises(AssertionError):
        exec(code, {"fn": by_rows(fn)})


def test_it_warns_when_most_cases_are_left_out():
    for run in (functools.partial(check, np.mean), cases):
        with pytest.warns(testing.InconclusiveWarning, match="most of mean of float32") as caught:
            run("mean", accumulate="bfloat16")
        assert [warning.filename for warning in caught] == [__file__]


def test_it_is_not_ok_to_have_tested_nothing():
    with pytest.warns(testing.InconclusiveWarning):
        assert not check(np.max, "max", only="empty-vector").ok


def test_ranges_can_be_quantized_or_given():
    quantization = {"scale": 0.5, "zero_point": 3}
    fn = lambda *ends, dtype: ts.arange(*ends, dtype=dtype, **quantization)  # noqa: E731
    assert len(check(fn, "arange", "int8", **quantization).passed) > 10
    report = check(lambda x, axis: np.arange(1, 9), "arange", "int32", stop=8)
    assert [failure.case.id for failure in report.failures] == ["arange-int32-given"]


@pytest.mark.parametrize(
    ("message", "op", "keywords"),
    [
        ("op is 'median'", "median", {}),
        ("dtypes is complex64", "sum", {"dtypes": ["complex64"]}),
        ("dtypes is empty", "sum", {"dtypes": ()}),
        ("seed is -1", "sum", {"seed": -1}),
        ("where", "sum", {"where": True}),
        ("no keyword 'axis'", "sum", {"axis": 0}),
        ("each entry is a shape", "sum", {"shapes": (8, 100)}),
        ("each entry is the shapes of a, b", "matmul", {"shapes": [(8, 100)]}),
        ("matmul takes", "matmul", {"shapes": [((8, 100), (8, 100))]}),
        ("length is negative", "sum", {"shapes": [(8, -1)]}),
        ("shapes is empty", "sum", {"shapes": []}),
        ("no input to take shapes", "arange", {"shapes": [(8,)]}),
        ("matches none of the .* like sum-float32-", "sum", {"only": "float16"}),
        ("no regular expression", "sum", {"only": "("}),
        ("as_ is 'keras'", "sum", {"as_": "keras"}),
        ("jax_enable_x64", "sum", {"as_": "jax", "dtypes": "float64"}),
        ("dtype contradicts dtypes", "arange", {"dtype": "int8"}),
    ],
)
def test_a_wrong_call_is_an_error_and_not_a_failure(message, op, keywords):
    with pytest.raises((TypeError, ValueError), match=message):
        check(np.sum, op, **keywords)

"""`shapes`, `only` and `as_`, and the cases of millions of elements."""

import jax
import numpy as np
import pytest
import reference
import torch
from seeds import LARGE

import tensorstats as ts
from tensorstats import testing
from tensorstats.testing._bounds.verdict import judge
from tensorstats.testing._problems.composite import SIGNATURES

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [(3, 257), (40, 8)]


def strictly(kernel, shapes):
    """It takes only contiguous tensors of these shapes, as a kernel in CUDA might."""

    def checked(x, *others):
        assert isinstance(x, torch.Tensor)
        assert x.is_contiguous()
        assert x.shape in shapes
        return kernel(x, *others)

    return checked


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_kernel_for_rows_of_tensors_is_checked_in_one_line(dtype):
    fitted = {"shapes": SHAPES, "only": "rows", "as_": "torch"}
    report = testing.check(strictly(lambda x, _: x.mean(1), SHAPES), "mean", dtype, **fitted)
    assert report.ok, report
    assert {name.split("-")[2] for name in report.passed} >= {"probes", "random", "nans", "scales"}

    broken = strictly(lambda x, _: x[:, :256].sum(1) / x.shape[1], SHAPES)
    failures = testing.check(broken, "mean", dtype, **fitted).failures
    assert "the last element of 257" in failures[0].cause
    for failure in failures[0], failures[-1]:
        with pytest.raises(AssertionError, match="is wrong"):
            exec(failure.code, {"fn": broken})


def test_so_is_one_with_several_inputs():
    shapes = [((5, 33), (33, 7))]
    report = testing.check(strictly(torch.mm, shapes[0]), "matmul", shapes=shapes, as_="torch")
    assert report.ok, report
    broken = strictly(lambda a, b: a[:, 1:] @ b[1:], shapes[0])
    failure = testing.check(broken, "matmul", shapes=shapes, as_=torch.tensor).failures[0]
    with pytest.raises(AssertionError, match="is wrong"):
        exec(failure.code, {"fn": broken, "as_": torch.tensor})


@pytest.mark.parametrize(
    ("op", "dtype"),
    list(zip([*reference.REDUCTIONS, "minmax"], reference.DTYPES * 2, strict=False)),
    ids=str,
)
def test_any_shape_is_reduced_over_each_axis(op, dtype):
    seen = set()

    def kernel(x, axis):
        seen.add((x.shape, axis))
        return getattr(ts, op)(
            x, axis, **{"overflow": "wrap"} if "prod" in op or "sum" in op else {}
        )

    report = testing.check(kernel, op, dtype, shapes=[(2, 1, 5), (), (0, 3)])
    assert not report.failures + report.weaknesses, report
    assert len(set(report.passed)) == len(report.passed)
    assert seen >= {*(((2, 1, 5), axis) for axis in (0, 1, 2, None)), ((), None), ((0, 3), 1)}


@pytest.mark.parametrize("op", ["sum", "var", "prod", "minmax", "argmin"])
def test_the_probes_of_a_single_row_visit_its_boundaries(op):
    made = testing.cases(op, shapes=[(1, 1000)], only="probes.*rows")
    for lost in (0, 256, 500, 999):
        where = np.arange(1000) != lost
        with pytest.raises(AssertionError):  # noqa: PT012
            for case in made:
                case.check(getattr(ts, op)(case.x, 1, where=where))


@pytest.mark.parametrize("op", ["max", "softmax"])
def test_only_changes_no_input(op):
    some, more = (testing.cases(op, only=only) for only in (r"random.*33\b", r"33\b"))
    known = {case.id: case.x.tobytes() for case in more}
    assert 0 < len(some) < len(more)
    assert all(case.x.tobytes() == known[case.id] for case in some)


def test_inputs_keep_their_strides_and_targets_their_values():
    tensors = testing.cases("sum", only="strides-(padded|reversed)-all", as_="torch")
    assert [case.x.stride() for case in tensors] == [(99, 1)]  # PyTorch's conventions
    (case,) = testing.cases("sum", only="reversed-all", as_=torch.from_numpy)
    case.check(case.x.sum())
    (case, *_) = testing.cases("cross_entropy", "bfloat16", shapes=[((4, 9), (4,))], as_="jax")
    assert [(isinstance(x, jax.Array), x.dtype) for x in case.inputs] == [
        (True, "bfloat16"),
        (True, "int32"),
    ]


@pytest.mark.parametrize(
    "op",
    [
        pytest.param(op, marks=[pytest.mark.full_only] * (op != "std"))
        for op in (*reference.REDUCTIONS, "minmax")
    ],
)
def test_a_reduction_that_stops_after_a_million_elements_fails(op):
    def kernel(x, axis):
        return getattr(ts, op)(x[: 2**20], axis)

    made = testing.cases(op, only=rf"{LARGE}probes-\d+-all")
    assert judge(made[-1]._problem, kernel(made[-1].x, None)).failed.any()


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_so_does_a_range(dtype):
    def kernel(*ends, dtype):
        return np.arange(*ends, dtype=dtype) % 2**21

    assert not testing.check(kernel, "arange", dtype, only=LARGE).ok


@pytest.mark.full_only
@pytest.mark.slow
@pytest.mark.parametrize("op", SIGNATURES)
def test_the_other_operations_have_large_cases_too(op):
    sizes = [sum(x.size for x in case.inputs) for case in testing.cases(op, only=LARGE)]
    assert max(sizes) > 2 * 10**6

"""No false alarm on products, scans, softmax, norms and attention."""

import warnings

import numpy as np
import pytest
from framework_ops import FRAMEWORKS, jax_layer_norm_with_wide_mean
from seeds import SEEDS, SMALL
from sound_ops import FLOATS, SOUND

from tensorstats import testing

KERNELS = SOUND | FRAMEWORKS
# ONNX Runtime's cross entropy raises where there are no rows, as the survey shows.
FAULTS = {"ONNX Runtime cross_entropy": ["empty"]}
STORE_THEIR_MEAN = ["JAX layer_norm float16", "JAX layer_norm bfloat16"]


def assert_passes(name, dtype, seed, only):
    op, fn, _, keywords = KERNELS[name]
    report = testing.check(fn, op, dtype, seed=seed, only=only, **keywords)
    faults = FAULTS.get(name.rpartition(" ")[0], [])
    assert [failure.case.family for failure in report.failures] == faults, report
    for finding in report.implausible:
        assert name in STORE_THEIR_MEAN, report
        with warnings.catch_warnings(action="error"):  # so that is the cause, and the alarm is true
            finding.case.check(jax_layer_norm_with_wide_mean(*finding.case.inputs))
    assert len(report.passed) > len(report.left_out)
    if name != f"JAX layer_norm {dtype}":  # its variance is from the mean of squares
        assert {weak.case.family for weak in report.weaknesses} <= {"scales"}, report


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel(name):
    """The kernels take turns at the types."""
    dtypes = SOUND[name].dtypes
    assert_passes(name, dtypes[list(SOUND).index(name) % len(dtypes)], 0, SMALL)


TORCH = [name for name in FRAMEWORKS if name.startswith("PyTorch")]


@pytest.mark.parametrize("name", [TORCH[i + i // 3 % 3] for i in range(0, len(TORCH), len(FLOATS))])
def test_torch(name):
    assert_passes(name, FRAMEWORKS[name].dtypes[0], 0, SMALL)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.slow
@pytest.mark.full_only
def test_every_type_and_seed(name):
    for dtype in KERNELS[name].dtypes:
        for seed in SEEDS:
            assert_passes(name, dtype, seed, SMALL if seed else None)


@pytest.mark.parametrize(
    ("op", "fn", "dtype"),
    [
        ("matmul", lambda a, b: a.astype("i4") @ b, "int8"),
        ("vecdot", lambda a, b: np.vecdot(a, b, dtype="i4"), "uint8"),
        ("cumsum", lambda x: np.cumsum(x, -1, "i4"), "int32"),
    ],
    ids=["matmul", "vecdot", "cumsum"],
)
def test_integers(op, fn, dtype):
    report = testing.check(fn, op, dtype, only=SMALL, dtype="int32")
    assert report.ok, report
    assert not report.left_out
    narrow = testing.check(lambda *xs: fn(*xs).astype("i2"), op, dtype, only="limits", dtype="i4")
    assert not narrow.ok


@pytest.mark.parametrize("op", dict.fromkeys(sound.op for sound in SOUND.values()))
@pytest.mark.slow
@pytest.mark.full_only
def test_the_large_cases_are_conclusive(op):
    for dtype in FLOATS:
        cases = testing.cases(op, dtype, only="-large-")
        assert len(cases) == 3
        assert max(sum(x.size for x in case.inputs) for case in cases) > 2_000_000

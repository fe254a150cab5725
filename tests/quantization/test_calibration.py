import itertools
import re
import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
from activations import layer_outputs
from onnxruntime.quantization.calibrate import HistogramCollector
from samples import SAMPLES, sample
from torch.ao.quantization import observer

import tensorstats as ts

METHODS = ["minmax", "percentile", "mse", "entropy"]
TYPES = ["int8", "uint8", "float8_e4m3fn", "float8_e5m2", "int4"]
pytestmark = pytest.mark.filterwarnings("ignore:torch.ao", "ignore:Please use quant_min")


def sqnr(x, p):
    return ts.cast_report(x, p).sqnr_db


def observed(kind, x, dtype, scheme, **options):
    watcher = kind(dtype=getattr(torch, f"q{dtype}"), qscheme=getattr(torch, scheme), **options)
    watcher(x)
    return [value.numpy() for value in watcher.calculate_qparams()]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_minmax_has_the_bits_of_torchs_observers(dtype, symmetric):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((5, 3000)) + rng.integers(-3, 4, 3000)) * 10.0 ** rng.integers(
        -9, 9, 3000
    )
    x[:, 0], x[:, 1] = 0, 7
    x, kind = torch.tensor(x, dtype=torch.float32), "symmetric" if symmetric else "affine"
    p = ts.calibrate(x, dtype, symmetric=symmetric, channel_axis=1)
    scales, zeros = observed(
        observer.PerChannelMinMaxObserver, x, dtype, f"per_channel_{kind}", ch_axis=1
    )
    assert (p.scale.tolist(), p.zero_point.tolist()) == (scales.tolist(), zeros.tolist())
    p = ts.calibrate(x, dtype, symmetric=symmetric)
    assert [p.scale, p.zero_point] == observed(
        observer.MinMaxObserver, x, dtype, f"per_tensor_{kind}"
    )


@pytest.mark.filterwarnings("ignore:.*mask sentinel", "ignore:.* clips ", "error::RuntimeWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("source", ["bool", "int64", "bfloat16", "float32", "float64"])
def test_any_data_gives_a_usable_scale(method, dtype, source):
    x = np.stack([*(sample(kind, source, 400) for kind in SAMPLES), np.zeros(400, source)])
    for data, channel_axis in ((x, 0), (x[0], None), (x[-1], None)):
        p = ts.calibrate(data, dtype, method=method, channel_axis=channel_axis)
        assert np.all(np.isfinite(p.scale) & (p.scale > 0))
        assert sqnr(data, p) >= 0


@pytest.mark.parametrize("method", METHODS)
def test_nonfinite_and_hidden_elements_change_nothing(method):
    x = sample("with_specials", np.float32, 20_000)
    clean = vars(ts.calibrate(x[np.isfinite(x)], method=method))
    assert vars(ts.calibrate(x, method=method)) == clean
    assert vars(ts.calibrate(ts.to_device(x), method=method)) == clean
    padded = np.append(x, np.float32(1e6))
    assert vars(ts.calibrate(padded, method=method, where=padded != 1e6)) == clean


@pytest.mark.filterwarnings("ignore:.* clips ")
@pytest.mark.parametrize("method", METHODS)
def test_each_channel_is_calibrated_as_if_alone(method):
    x = np.random.default_rng(0).laplace(size=(3000, 70)).astype("f4") * np.arange(
        1, 71, dtype="f4"
    )
    together = ts.calibrate(x, method=method, channel_axis=-1)
    for channel in (0, 63, 69):
        alone = ts.calibrate(x[:, channel], method=method)
        assert (alone.scale, alone.zero_point) == (
            together.scale[channel],
            together.zero_point[channel],
        )


@pytest.mark.filterwarnings("ignore:.* clips ")
def test_percentiles():
    x = np.random.default_rng(0).standard_normal(100_000) + 1
    p = ts.calibrate(x, method="percentile", percentile=99, symmetric=True)
    assert p.scale * 127.5 == pytest.approx(np.quantile(np.abs(x), 0.99), rel=0.01)
    p = ts.calibrate(x, "uint8", method="percentile", percentile=99)
    ends = p.scale * (np.array([0, 255]) - p.zero_point)
    assert ends == pytest.approx(np.quantile(x, [0.005, 0.995]), rel=0.015)


def test_float8_takes_the_peak_to_its_largest_value():
    p = ts.calibrate([-896.0, 3.0], torch.float8_e4m3fn)
    assert (p.scale, p.zero_point) == (2, 0)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("source", ["bfloat16", "float32"])
def test_mse_from_an_accumulator_is_near_the_best_of_a_search(dtype, source):
    x = np.random.default_rng(0).laplace(size=400_000).astype(source)
    accumulator = ts.Accumulator(distribution=True)
    accumulator.update(x)
    plain = ts.calibrate(accumulator, dtype, symmetric=True)
    best = max(
        ts.cast_report(x, dtype, scale=plain.scale * share, zero_point=plain.zero_point).sqnr_db
        for share in np.linspace(0.2, 1.5, 66)
    )
    assert sqnr(x, ts.calibrate(accumulator, dtype, method="mse", symmetric=True)) > best - 0.1


def test_mse_keeps_a_grid_that_is_already_exact():
    levels = np.append(np.random.default_rng(0).normal(0, 9, 10**6).round(), [-128, 127])
    assert ts.calibrate(levels.astype("f4") / 4, method="mse").scale == 0.25


@pytest.mark.parametrize("model", ["distilbert/distilgpt2", "microsoft/resnet-50"])
@pytest.mark.parametrize(("dtype", "symmetric"), [("uint8", False), ("int8", True)])
@pytest.mark.slow
def test_mse_on_real_layers(model, dtype, symmetric):
    scheme = "per_tensor_symmetric" if symmetric else "per_tensor_affine"
    for name, x in layer_outputs(model).items():
        accumulator = ts.Accumulator(distribution=True)
        accumulator.update(x)
        scale, zero_point = observed(observer.HistogramObserver, x, dtype, scheme)
        theirs = ts.cast_report(x, dtype, scale=scale, zero_point=zero_point).sqnr_db
        plain = sqnr(x, ts.calibrate(x, dtype, symmetric=symmetric))
        for data in (x, accumulator):
            ours = sqnr(x, ts.calibrate(data, dtype, method="mse", symmetric=symmetric))
            assert ours >= max(plain, theirs - 0.1), name


def onnx_runtimes_threshold(x):
    collector = HistogramCollector("entropy", True, 4096, 256, 99.999, "same")
    collector.collect({"x": [x]})
    low, high = collector.compute_collection_result()["x"][:2]
    return max(-low, high)


@pytest.mark.parametrize("law", ["standard_normal", "laplace", "logistic"])
@pytest.mark.slow
def test_entropy_is_near_onnx_runtimes_on_smooth_data(law):
    """docs/quantization.md explains the rest."""
    x = getattr(np.random.default_rng(0), law)(size=10**6).astype("f4")
    ours = 127.5 * ts.calibrate(x, method="entropy", symmetric=True).scale
    assert ours == pytest.approx(onnx_runtimes_threshold(x), rel=0.15)


def test_entropy_finds_the_least_divergence():
    x = np.random.default_rng(0).laplace(0, 2000, 10**5).astype("i2") | 1
    counts, edges = np.histogram(np.abs(x), 2048, (0, np.abs(x).max()))

    def divergence(cut):
        p = np.append(counts[: cut - 1], counts[cut - 1 :].sum())
        q = np.zeros(cut)
        for start, end in itertools.pairwise(np.rint(np.linspace(0, cut, 129)).astype(int)):
            q[start:end] = counts[start:end].sum() / max(np.count_nonzero(p[start:end]), 1)
        p, q = p[p > 0], np.maximum(q[p > 0], 1e-4)
        return np.sum(p * np.log(p / p.sum() / (q / q.sum())))

    best = edges[min(range(128, 2049, 8), key=divergence)]
    assert 127.5 * ts.calibrate(x, method="entropy", symmetric=True).scale == pytest.approx(best)


@pytest.mark.filterwarnings("ignore:.* clips ")
def test_entropy_ignores_zeros_and_clips_an_outlier():
    x = np.append(np.random.default_rng(0).standard_normal(10**5), 50)
    p = ts.calibrate(x, method="entropy", symmetric=True)
    assert 3 < p.scale * 127.5 < 8
    assert ts.calibrate(np.append(x, 0 * x), method="entropy", symmetric=True).scale == p.scale


@pytest.mark.parametrize(
    "sentinel",
    [
        *(
            torch.tensor(torch.finfo(t).min, dtype=t)
            for t in (torch.half, torch.bfloat16, torch.float)
        ),
        torch.tensor(-1e9),
        torch.tensor(-1e4, dtype=torch.bfloat16),
    ],
    ids=str,
)
def test_a_sentinel_is_named(sentinel):
    x = torch.stack([sentinel, torch.ones_like(sentinel)])
    with pytest.warns(UserWarning, match="mask sentinel") as caught:
        ts.calibrate(x)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        ts.calibrate(x, where=x > 0)
        ts.calibrate(np.int8([-128, 1]))
        ts.calibrate([-1e4, 9e3])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": []}, ValueError, "nothing to calibrate"),
        ({"x": [np.nan, np.inf], "method": "mse"}, ValueError, "nothing to calibrate"),
        ({"x": ts.Accumulator(0)}, ValueError, "nothing to calibrate"),
        ({"x": ts.Accumulator(0), "channel_axis": 1}, ValueError, "the accumulator's is 0"),
        ({"x": ts.Accumulator(), "where": True}, ValueError, "belong in its update"),
        ({"dtype": "float8"}, TypeError, "one of int8, uint8, float8_e4m3fn, .* uint4"),
        ({"method": "kl"}, ValueError, "method must be one of"),
        ({"percentile": 101}, ValueError, "at most 100"),
        ({"percentile": 0.999}, ValueError, "percentile is in percent"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ts.calibrate(**{"x": [1.0]} | arguments)


def with_an_outlier_channel():
    x = sample("ordinary", np.float32, (1000, 64))
    x[:, 7] *= 200
    return x


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4", "uint4"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_calibration_is_passed_on_as_it_is(dtype, symmetric):
    x, info = with_an_outlier_channel(), ml_dtypes.iinfo(dtype)
    x[:, 1], x[:, 2] = 0, 1e-42
    for channel_axis in (None, 1):
        p = ts.calibrate(x, dtype, method="mse", symmetric=symmetric, channel_axis=channel_axis)
        by_hand = {"scale": p.scale, "zero_point": p.zero_point, "channel_axis": channel_axis}
        assert vars(ts.cast_report(x, p)) == vars(ts.cast_report(x, dtype, **by_hand))
        if channel_axis is None:
            apply, numbers = torch.fake_quantize_per_tensor_affine, (p.scale, p.zero_point)
        else:
            apply = torch.fake_quantize_per_channel_affine
            numbers = torch.as_tensor(p.scale), torch.as_tensor(p.zero_point), p.channel_axis
        theirs = apply(torch.from_numpy(x), *numbers, info.min, info.max).numpy()
        # PyTorch multiplies by the scale's inverse, which moves a few near-ties.
        assert np.count_nonzero(ts.fake_quantize(x, p) != theirs) <= 3
    assert ts.cast_report(x, p).sqnr_db > 6 * info.bits - 9


def test_no_scale_is_ignored_in_silence():
    x = with_an_outlier_channel()
    p = ts.calibrate(x, channel_axis=1)
    assert ts.cast_report(x, p, channel_axis=-1).sqnr_db > 42
    assert ts.cast_report(x, ts.calibrate(x), channel_axis=1).worst_channel_sqnr_db < 3
    for clash in ({"scale": 1}, {"zero_point": 1}, {"block_size": 8}, {"channel_axis": 0}):
        with pytest.raises(ValueError, match="Calibration"):
            ts.fake_quantize(x, p, **clash)
    with pytest.raises(ValueError, match="the channel axis has 5"):
        ts.cast_report(x[:, :5], p)
    for call in (
        lambda: ts.calibrate(x, p),
        lambda: ts.arange(3, dtype=p),
        lambda: ts.cast_report(x, observer.MinMaxObserver(dtype=torch.int8)),
    ):
        with pytest.raises(TypeError, match="would be ignored"):
            call()


@pytest.mark.parametrize("dtype", ["int8", "uint4", "float8_e4m3fn", "float4_e2m1fn"])
def test_an_all_zero_channel_has_one_scale(dtype):
    x = np.float32([[0, 0, 0], [-1, 2, 3]])
    accumulator = ts.Accumulator(0, distribution=True)
    accumulator.update(x)
    for method, data in itertools.product(METHODS, (x, accumulator)):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            assert ts.calibrate(data, dtype, method=method, channel_axis=0).scale[0] == 2**-23
        assert ts.calibrate(x[0], dtype, method=method).scale == 2**-23


@pytest.mark.parametrize("case", ["outlier channel", "spike", "massive value"])
def test_costly_clipping_is_announced(case):
    x, method = with_an_outlier_channel(), "entropy"
    if case != "outlier channel":
        x = sample("ordinary", np.float32, 64_000)
    if case == "spike":
        x[::2] = 0.05
    elif case == "massive value":
        x[0], method = 3000, "percentile"
    with pytest.warns(UserWarning, match=f"the {method} method clips") as caught:
        p = ts.calibrate(x, method=method, symmetric=True)
    assert caught[0].filename == __file__
    percent, decibels = map(float, re.findall(r"([\d.]+)(?:%| dB)", str(caught[0].message)))
    assert percent == pytest.approx(100 * np.mean(abs(x) > 127.5 * p.scale), rel=0.2)
    assert decibels == pytest.approx(sqnr(x, ts.calibrate(x, symmetric=True)) - sqnr(x, p), abs=2)
    with warnings.catch_warnings(action="error"):
        ts.calibrate(sample("ordinary", np.float32, 64_000), method=method)


def test_clipping_methods_need_a_distribution():
    accumulator = ts.Accumulator()
    accumulator.update([0, 255])
    assert ts.calibrate(accumulator, "UINT8").scale == 1
    with pytest.raises(ValueError, match=r"the mse method needs .* distribution=True"):
        ts.calibrate(accumulator, method="mse")

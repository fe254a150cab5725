"""`assert_op`: its reference values, its bounds, its arguments and the causes that it names."""

import decimal
import json
import math
import pickle

import numpy as np
import pytest
import sound_ops
from sound_ops import SOUND, to_tf32

from tensorstats import testing
from tensorstats.testing.__main__ import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OPS = list(dict.fromkeys(sound.op for sound in SOUND.values()))
KERNELS = {sound.op: sound.fn for sound in reversed(SOUND.values())}


def inputs_of(op, dtype="float32", n=37, seed=0, rows=6):
    rng, x = np.random.default_rng(seed), (rows, n)
    shapes = {
        "matmul": [x, (n, 5)],
        "vecdot": [x, x],
        "rms_norm": [x, (n,)],
        "layer_norm": [x, (n,), (n,)],
        "attention": [(rows, 6), (n, 6), (n, 3)],
    }
    inputs = [rng.standard_normal(shape).astype(dtype) for shape in shapes.get(op, [x])]
    return (*inputs, rng.integers(n, size=rows)) if op == "cross_entropy" else tuple(inputs)


def in_decimals(op, *inputs):
    """The definitions, to 60 digits."""
    x, *others = (np.vectorize(decimal.Decimal, "O")(part.astype("f8")) for part in inputs)
    eps, log = decimal.Decimal(sound_ops.EPS), np.vectorize(decimal.Decimal.ln, "O")

    def total(values):
        return values.sum(-1, keepdims=True)

    def softmax(values):
        return np.exp(values) / total(np.exp(values))

    def normed(values):
        return values / np.sqrt(total(values * values) / values.shape[-1] + eps) * others[0]

    definitions = {
        "matmul": lambda b: x @ b,
        "vecdot": lambda b: (x * b).sum(-1),
        "cumsum": lambda: x.cumsum(-1),
        "logsumexp": lambda: log(np.exp(x).sum(-1)),
        "softmax": lambda: softmax(x),
        "log_softmax": lambda: log(softmax(x)),
        "cross_entropy": lambda _: -log(softmax(x))[range(len(x)), inputs[1]],
        "rms_norm": lambda _: normed(x),
        "layer_norm": lambda _, bias: normed(x - total(x) / x.shape[-1]) + bias,
        "attention": lambda k, v: softmax(x @ k.T / decimal.Decimal(x.shape[-1]).sqrt()) @ v,
    }
    with decimal.localcontext(prec=60):
        return definitions[op](*others)


@pytest.mark.parametrize("op", OPS)
def test_the_interval_of_float64_is_narrow_and_holds_the_truth(op):
    inputs = inputs_of(op, "float64")
    truth = in_decimals(op, *inputs)
    lo, hi = testing.interval(op, inputs)
    assert np.all((lo <= truth) & (truth <= hi))
    assert np.all(hi - lo < 1e-11)


@pytest.mark.parametrize("dtype", sound_ops.FLOATS)
@pytest.mark.parametrize("op", OPS)
def test_max_ulp_counts_from_the_correctly_rounded_result(op, dtype):
    inputs = inputs_of(op, dtype, n=9)
    truth = in_decimals(op, *inputs).astype("f8")
    guess = truth.astype(dtype)
    near = np.stack([(guess.view(f"i{guess.itemsize}") + k).view(dtype) for k in (0, -1, 1)])
    nearest = np.choose(np.abs(near.astype("f8") - truth).argmin(0), near)
    testing.assert_op(nearest, op, *inputs, max_ulp=0)
    nearest.view(f"i{guess.itemsize}").flat[1] += 2
    testing.assert_op(nearest, op, *inputs, max_ulp=2)
    with pytest.raises(AssertionError, match="wrong in 1 of"):
        testing.assert_op(nearest, op, *inputs, max_ulp=1)


def in_a_row(x):
    return np.cumsum(x, -1)[..., -1]


NARROW = {
    **{
        name: (s.op, s.fn.__wrapped__)
        for name, s in SOUND.items()
        if "norm" in name and s.dtypes == sound_ops.ALL
    },
    "matmul": ("matmul", lambda a, b: in_a_row(a[:, None] * b.T)),
    "vecdot": ("vecdot", lambda a, b: in_a_row(a * b)),
    "scan": ("cumsum", lambda x: sound_ops.doubling_scan.__wrapped__(x.copy())),
    "softmax": ("softmax", sound_ops.online_softmax.__wrapped__),
    "logsumexp": ("logsumexp", sound_ops.online_logsumexp.__wrapped__),
    "attention": (
        "attention",
        lambda *qkv: sound_ops.flash(*qkv, False, "f2", np.arange(len(qkv[1])))[0],
    ),
}


@pytest.mark.parametrize("name", NARROW)
def test_the_bounds_hold_where_every_step_rounds_to_11_bits(name):
    """With exact functions and few terms, errors come nearest to their bounds."""
    op, kernel = NARROW[name]
    for n in (1, 2, 3, 9, 70):
        for offset in (0, 3):
            x, *others = inputs_of(op, "float16", n, seed=n, rows=500)
            inputs = (x + offset, *others)
            lo, hi = testing.interval(op, inputs, accumulate="float16", function_ulp=1)
            actual = kernel(*inputs)
            assert actual.dtype == np.float16
            assert np.all((lo <= actual) & (actual <= hi))


@pytest.mark.parametrize("op", OPS)
def test_one_wrong_output_is_found(op):
    inputs = inputs_of(op)
    actual = KERNELS[op](*inputs)
    testing.assert_op(actual, op, *inputs)
    for wrong in (actual.flat[4] * 1.001 + 1e-3, 0, math.nan, math.inf):
        changed = actual.copy()
        changed.flat[4] = wrong
        with pytest.raises(AssertionError, match=r"wrong in 1 of(.|\n)*none of the usual"):
            testing.assert_op(changed, op, *inputs)


@pytest.mark.parametrize("op", OPS)
def test_layout_and_byte_order_change_nothing(op):
    inputs = inputs_of(op)
    others = tuple(np.asfortranarray(x).astype(x.dtype.newbyteorder()) for x in inputs)
    assert np.allclose(testing.interval(op, others), testing.interval(op, inputs), 1e-12, 0)


def test_large_problems_are_judged_in_strips(monkeypatch):
    q, k, v = (np.random.default_rng(0).standard_normal((2, 3, 40, 8), "f4") + i for i in range(3))
    inputs = q, k[:, :1], v[:1]
    whole = testing.interval("attention", inputs, causal=True)
    monkeypatch.setattr("tensorstats.testing._bounds.composed._BATCH_ELEMENTS", 1)
    monkeypatch.setattr("tensorstats.testing._bounds.composed._MATRIX_ELEMENTS", 280)
    assert np.allclose(testing.interval("attention", inputs, causal=True), whole, 1e-12, 0)
    testing.assert_op(
        sound_ops.flash_attention(*inputs, causal=True), "attention", *inputs, causal=True
    )


def test_small_integers_leave_no_room_for_error():
    a = np.ones((2, 50_000), "f4")
    assert np.all(np.equal(testing.interval("matmul", (a, a.T), operands="tf32"), 50_000))
    assert np.all(np.equal(testing.interval("cumsum", a[0]), np.arange(1, 50_001)))
    lo, hi = testing.interval("matmul", (a * 4097, a.T), operands="tf32", accumulate="float64")
    assert np.all((lo < 4096 * 50_000) & (hi > 4097 * 50_000))


def test_each_keyword_allows_what_it_describes():
    a, b = inputs_of("matmul", n=8)
    (x,), ones = inputs_of("softmax"), np.ones((4096, 1), "f4")
    terms = np.float32([[1] + [0.99 * 2**-23] * 4095])
    exps = np.exp(x) * np.float32(1 + 5e-5 * np.sign(x))
    for actual, op, inputs, keywords in [
        (to_tf32(a) @ to_tf32(b), "matmul", (a, b), {"operands": "TF32"}),
        (np.float32([[1]]), "matmul", (terms, ones), {"rounding": "truncate"}),
        (
            sound_ops.stored_softmax(x.astype("f2")).astype("f4"),
            "softmax",
            (x,),
            {"intermediate": "f2"},
        ),
        (exps / exps.sum(-1, keepdims=True), "softmax", (x,), {"function_ulp": 500}),
    ]:
        lo, hi = testing.interval(op, inputs, **keywords)
        assert np.all((lo <= actual) & (actual <= hi))
        with pytest.raises(AssertionError):
            testing.assert_op(actual, op, *inputs)


def test_integers_are_exact_and_wrap():
    a = np.int8([[127, -128, 100], [1, 2, 3]])
    wide = a.astype("i4") @ a.T
    testing.assert_op(wide, "matmul", a, a.T, dtype="int32")
    testing.assert_op(a @ a.T, "matmul", a, a.T)
    testing.assert_op(np.cumsum(a[:, ::2], -1), "cumsum", a[:, ::2])
    testing.assert_op(wide, "matmul", a, a.T)
    with pytest.raises(AssertionError):  # it wrapped at 8 bits, but returned 32
        testing.assert_op((a @ a.T).astype("i4"), "matmul", a, a.T)
    with pytest.raises(AssertionError, match="a lost tail: the last term of 3"):
        testing.assert_op(a[:, :2].astype("i4") @ a.T[:2], "matmul", a, a.T, dtype="int32")


def test_masks_and_special_values():
    inf, nan = math.inf, math.nan
    x = np.float32([[0, -inf, 0], [1, nan, 1], [-inf] * 3, [5, 5, -1e30]])
    right = np.float32([[0.5, 0, 0.5], [nan] * 3, [7] * 3, [0.5, 0.5, 0]])  # no rule for the third
    with pytest.warns(testing.InconclusiveWarning, match=r"3 of 12 outputs: that at \(2, 0\) has"):
        testing.assert_op(right, "softmax", x)
    for place, wrong in [((0, 1), nan), ((0, 1), 1e-30), ((1, 0), 0.5)]:
        changed = right.copy()
        changed[place] = wrong
        with pytest.raises(AssertionError):
            testing.assert_op(changed, "softmax", x)
    with pytest.raises(AssertionError):
        testing.assert_op(np.float32([0, nan]), "log_softmax", np.float32([0, -inf]))
    testing.assert_op(np.float32([-inf, inf]), "logsumexp", np.float32([[-inf, -inf], [inf, 0]]))
    testing.assert_op(np.float32([-inf]), "logsumexp", np.zeros((1, 0), "f4"))
    with pytest.warns(testing.WeaknessWarning, match="an infinity became NaN"):
        testing.assert_op(np.float32(nan), "logsumexp", x[2])


@np.errstate(all="ignore")
def test_what_only_a_plain_kernel_gives_is_a_weakness():
    x, weight, bias = inputs_of("layer_norm")
    for shift, cause in [(100, "overflow"), (-98, "underflow"), (-200, "underflow")]:
        terms = np.exp(x + shift)
        with pytest.warns(testing.WeaknessWarning, match=cause):
            testing.assert_op(terms / terms.sum(-1, keepdims=True), "softmax", x + shift)
    for shift in (100, -200):  # which excuses no other result
        with pytest.raises(AssertionError):
            testing.assert_op(np.full_like(x, 0.5), "softmax", x + shift)
    with pytest.warns(testing.WeaknessWarning, match="overflow"):
        testing.assert_op(0 * x + bias, "layer_norm", x * 1e20, weight, bias)
    x += 1000
    mean = x.mean(-1, keepdims=True)
    actual = (x - mean) / np.sqrt((x * x).mean(-1, keepdims=True) - mean * mean) * weight + bias
    with pytest.warns(testing.WeaknessWarning, match="cancellation"):
        testing.assert_op(actual, "layer_norm", x, weight, bias)


def test_split_keys_may_be_divided_by_a_rounded_logsumexp():
    q = np.random.default_rng(0).uniform(1000, 1001, (200, 1)).astype("f4")
    k, v = np.float32([[1], [0.993], [0.99]]), np.float32([[1], [1e-9], [1e-9]])
    lo, hi = testing.interval("attention", (q, k, v))
    actual = sound_ops.flash_attention(q, k, v, splits=3)
    assert np.all((lo <= actual) & (actual <= hi))


@np.errstate(over="ignore")
def test_a_truncating_accumulator_saturates():
    a, b = np.float32([[2e38] * 4 + [-1e38]]), np.ones((5, 1), "f4")
    with pytest.warns(testing.WeaknessWarning, match="overflow"):
        testing.assert_op(sound_ops.tensor_core(a, b), "matmul", a, b, rounding="truncate")


@pytest.mark.parametrize("x", [np.float16([[12, 0, 1]]), np.float32([[100, 0, 1]])], ids=str)
def test_saturation_excuses_no_impossible_softmax(x):
    with pytest.raises(AssertionError):
        testing.assert_op(np.full_like(x, 7), "softmax", x, rounding="truncate")


def test_a_store_does_not_saturate():
    x = np.float16([[300, 1, 2]])  # its square overflows float16, but not the accumulator
    with pytest.raises(AssertionError):
        testing.assert_op(np.full_like(x, 7), "rms_norm", x, x[0] / x[0], rounding="truncate")


@pytest.mark.parametrize("level", [1e7, -1e9, -1e30])
def test_a_far_row_is_held_to_its_range_and_to_max_ulp(level):
    x = np.float32([[0, 0], [1, 1], [level, level]])
    right = np.full_like(x, 0.5)
    with pytest.warns(testing.InconclusiveWarning, match="did not judge 2 of 6 outputs"):
        testing.assert_op(right, "softmax", x)
    for wrong in ([math.nan, -5], [0.5, 2]):
        with pytest.raises(AssertionError):
            testing.assert_op(np.float32([*right[:2], wrong]), "softmax", x)
    total = np.float32(x[:, 0].astype("f8") + math.log(2))
    for op, nearest in {
        "softmax": right,
        "log_softmax": 0 * x - math.log(2),
        "logsumexp": total,
    }.items():
        testing.assert_op(nearest, op, x, max_ulp=0)
        nearest[2] = np.nextafter(nearest[2], np.float32(0))
        with pytest.raises(AssertionError, match="max_ulp=0"):
            testing.assert_op(nearest, op, x, max_ulp=0)


def test_intervals_show_a_lost_key_where_overflow_might_occur():
    shapes = [((8, 64), (2049, 64), (2049, 64))]
    shown = 0
    for case in testing.cases("attention", "float16", shapes=shapes):
        (q, k, v), (lo, hi) = case.inputs, testing.interval("attention", case.inputs)
        actual = sound_ops.flash_attention(q, k[:-1], v[:-1])
        shown += np.any((actual < lo) | (actual > hi))
    assert shown


def test_a_wide_bound_warns_and_names_its_cure():
    (x,) = inputs_of("softmax", n=200_000, rows=1)
    actual = sound_ops.online_softmax(x)
    with pytest.warns(testing.InconclusiveWarning, match="order='tree' would narrow"):
        testing.assert_op(actual, "softmax", x)
    testing.assert_op(actual, "softmax", x, order="tree")


def _kept(kernel):
    return lambda x: kernel(np.pad(x, [(0, 0), (0, 27)]))[:, :37]


CAUSES = [
    ("matmul", lambda a, b: a[:, :32] @ b[:32], "a lost tail: the last 5 terms of 37"),
    ("matmul", lambda a, b: a @ b + a[:, 16:17] @ b[16:17], "a term taken twice: index 16 of"),
    ("matmul", lambda a, b: to_tf32(a) @ to_tf32(b), "pass operands='tf32'"),
    ("matmul", lambda a, b: (a @ b).astype("f2"), "pass dtype='float16'"),
    ("vecdot", lambda a, b: np.vecdot(a[:, 1:], b[:, 1:]), "a lost term: index 0 of 37"),
    ("cumsum", lambda x: x.cumsum(-1) - x, "an exclusive scan"),
    ("cumsum", lambda x: np.hstack([x[:, :32].cumsum(-1), x[:, 32:].cumsum(-1)]), "every 32"),
    ("cumsum", lambda x: x.astype("f2").cumsum(-1).astype("f4"), "pass accumulate='float16'"),
    ("softmax", _kept(sound_ops.online_softmax), "37 terms were filled to 64"),
    ("softmax", lambda x: 2**x / (2**x).sum(-1, keepdims=True), "a wrong base"),
    ("cross_entropy", lambda x, target: sound_ops.cross_entropy(x, target - 1), "the target -1"),
    ("rms_norm", lambda x, weight: sound_ops.rms_norm(x, 1 + weight), r"1 \+ weight"),
    ("rms_norm", lambda x, weight: sound_ops.rms_norm(x / 10, weight), "the result for 0.001"),
    (
        "layer_norm",
        lambda x, w, b: (x.T - x.mean(1)).T / x.std(1, ddof=1)[:, None] * w + b,
        "by 36",
    ),
    (
        "attention",
        lambda q, k, v: sound_ops.flash_attention(q * 6**0.5, k, v),
        "a wrong scale: 1\n?$",
    ),
    ("attention", lambda *qkv: sound_ops.flash_attention(*qkv, causal=True), "causal=True"),
]


@pytest.mark.parametrize(("op", "kernel", "cause"), CAUSES, ids=[row[2][:20] for row in CAUSES])
def test_a_cause_is_named_only_where_its_replay_gives_the_result(op, kernel, cause):
    inputs = inputs_of(op)
    actual, right = kernel(*inputs), KERNELS[op](*inputs)
    with pytest.raises(AssertionError, match=cause):
        testing.assert_op(actual, op, *inputs)
    with pytest.raises(AssertionError, match="none of the usual mistakes"):
        testing.assert_op(right + (actual - right) * np.float32(1.37), op, *inputs)


def test_no_mistake_is_singled_out_where_several_give_the_result():
    for n, cause in [(2, "the last term of 2; or a lost term: index 0"), (37, "several different")]:
        a = np.ones((4, n), "f4")
        with pytest.raises(AssertionError, match=cause):
            testing.assert_op(np.vecdot(a[:, 1:], a[:, 1:]), "vecdot", a, a)


def test_reductions_and_ranges_are_taken_too():
    (x,) = inputs_of("cumsum")
    testing.assert_op(x.var(1, ddof=1), "var", x, axis=1, ddof=1)
    testing.assert_op(x.max(0), "max", x, 0)
    testing.assert_op(np.arange(3), "arange", stop=3)
    with pytest.raises(AssertionError, match="sum of float32"):
        testing.assert_op(x[1:].sum(), "sum", x)


X = np.ones((2, 3), "f4")
REFUSED = [
    ("matmul", (X,), {}, r"takes the inputs \(a, b\), but got 1"),
    ("matmul", (X, X), {}, r"takes a\[..., m, n\], b\[..., n, p\], not the shapes"),
    ("vecdot", (X, np.ones((3, 3), "f4")), {}, "not the shapes"),
    ("softmax", (np.float32(1),), {}, "not the shapes"),
    ("softmax", (X,), {"axis": 0}, "takes no keyword 'axis'"),
    ("softmax", (X.astype("i4"),), {}, "x is int32"),
    ("softmax", (np.ma.array(X, mask=X > 0),), {}, "masked"),
    ("softmax", (X.astype("f8"),), {"max_ulp": 1}, "float64 is too coarse"),
    ("softmax", (X,), {"max_ulp": 1, "function_ulp": 2}, "max_ulp replaces"),
    ("softmax", (X,), {"function_ulp": math.nan}, "function_ulp is nan"),
    ("softmax", (X,), {"intermediate": "int8"}, "not a float type"),
    ("cumsum", (X,), {"rounding": "up"}, "rounding is 'up'"),
    ("cumsum", (X,), {"dtype": "int32"}, "on floats or on integers"),
    ("cumsum", (X.astype("f8") * 1e300,), {}, r"only up to 2\*\*250"),
    ("vecdot", (X, X), {"operands": "tf33"}, "operands is 'tf33'"),
    ("rms_norm", (X, X[0]), {"eps": -1}, "eps is -1"),
    ("cross_entropy", (X, np.array([0, -100])), {}, "target holds -100"),
    ("cross_entropy", (X, X[:, 0]), {}, "classes are integers"),
    ("attention", (X, X, X * math.inf), {}, "v is not finite"),
    ("attention", (X, X[:0], X[:0]), {}, "k is empty"),
    ("attention", (X, X, X), {"causal": "no"}, "causal is 'no'"),
    ("attention", (X, X, X), {"accumulate": "int32"}, "cannot hold"),
    ("sum", (X,), {"rounding": "truncate"}, "takes no keyword 'rounding'"),
    ("sum", (X, 0), {"axis": 1}, "one input and one axis"),
]


@pytest.mark.parametrize(("op", "inputs", "keywords", "message"), REFUSED)
def test_bad_arguments_are_named(op, inputs, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        testing.assert_op(X, op, *inputs, **keywords)


def test_a_finding_survives_a_pickle_and_its_code_shows_the_fault():
    def kernel(a, b):
        return np.vecdot(a[:, 1:], b[:, 1:])

    (finding,) = testing.check(kernel, "vecdot", only="probes.*-35x9$").failures
    with pytest.raises(AssertionError, match="a lost term"):
        exec(finding.code, {"fn": kernel})
    (finding,) = testing.check(np.hypot, "rms_norm", only="probes.*-35x9$", eps=0.1).failures
    copy = pickle.loads(pickle.dumps(finding))
    assert copy.message == finding.message
    assert [x.shape for x in copy.case.inputs] == [(35, 9), (9,)]


@pytest.mark.parametrize("op", OPS)
def test_exported_cases_judge_results(op, tmp_path, capfd):
    cases, results = tmp_path / "cases", tmp_path / "results"
    keywords = ["dtypes=bfloat16", "intermediate=bfloat16", "function_ulp=8", "operands=tf32"]
    assert main(["export", op, str(cases), *keywords, "--only", "strides"]) == 0
    results.mkdir()
    for entry in json.loads((cases / "index.json").read_text())["cases"]:
        arrays = {name: np.load(cases / file) for name, file in entry["files"].items()}
        actual = KERNELS[op](*(arrays[x["name"]].view(x["dtype"]) for x in entry["inputs"]))
        assert np.all((arrays["lo"] <= actual) & (actual <= arrays["hi"]))
        actual.tofile(results / f"{entry['id']}.bin")
    assert main(["check", str(cases), str(results)]) == 0
    (-actual).tofile(results / f"{entry['id']}.bin")
    assert main(["check", str(cases), str(results)]) == 1
    assert f"{op}: 1 failed, 0 weak" in capfd.readouterr().out

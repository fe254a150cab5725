"""Planted faults are found and named, and healthy models raise no alarm."""

from operator import call

import ml_dtypes
import numpy as np
import pytest
import torch
from models import Apply, Transformer, Wired, mlp, padded_ids, randn
from torch import nn

import tensorstats as ts

INF = torch.inf


def watched(model, *args, mask=None, **options):
    with ts.watch(model, **options) as run, run.masked(mask):
        model(*args)
    return run


def of_kind(kind, run):
    return [finding for finding in run.findings() if finding.kind == kind]


def recorded(x, **options):
    run = ts.Run(**options)
    run.record("x", x)
    return run


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_healthy_model_with_a_mask_of_minus_infinity_raises_no_alarm(dtype):
    ids = padded_ids()
    run = watched(Transformer().to(dtype), ids, mask=ids != 0, channel_axis=-1)
    assert run.first_nonfinite() is None
    assert run.findings() == []
    assert "no findings" in repr(run)


@pytest.mark.slow
def test_healthy_training_raises_no_alarm():
    model = mlp().append(nn.Tanh())
    optimizer, x = torch.optim.Adam(model.parameters(), 0.03), randn(128, 8)
    with ts.watch(model, gradients=True) as run:
        for _ in range(60):
            optimizer.zero_grad()
            run.record("loss", loss := (model(x) - x[:, :4].tanh()).square().mean())
            loss.backward()
            optimizer.step()
            run.step()
    assert run.stats("loss", -1).max < run.stats("loss", 0).max / 50
    assert run.findings() == []


@pytest.mark.parametrize("fill", [-INF, -1e4, -1e9, torch.finfo(torch.float32).min])
def test_modules_that_make_and_add_a_mask_are_healthy(fill):
    def attend(m, x):
        scores = m.add(x, m.mask(x))
        return m.softmax(scores), scores

    mask = Apply(lambda x: torch.full_like(x, fill).triu(1))
    model = Wired(attend, mask=mask, add=Apply(torch.add), softmax=nn.Softmax(-1))
    assert watched(model, randn(40, 40), channel_axis=-1).findings() == []


def test_the_maker_is_told_from_the_carriers():
    model = nn.Sequential(nn.Identity(), Apply(torch.sqrt), nn.ReLU(inplace=True), nn.Tanh())
    run = watched(model, torch.tensor([[1.0, 2], [-3, -4]]))
    found = run.first_nonfinite()
    assert (found.name, found.where, found.index) == ("1", "output", (1, 0))
    assert found.related == ("2", "3", "")
    assert "2 NaN among 4 float32 values" in found.message
    assert run.findings()[0] == found


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("add", [torch.add, torch.Tensor.add_])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_overflow_in_a_residual_sum_is_in_the_gap(mode, add, sign):
    children = {"branch": Apply(torch.clone), "norm": nn.LayerNorm(2).half()}
    model = Wired(lambda m, x: m.norm(add(m.branch(x), x)), **children)
    with mode():
        found = watched(model, sign * torch.tensor([1, 40000]).half()).first_nonfinite()
    assert (found.name, found.where, found.index) == ("norm", "input", (1,))
    assert "between the output of branch and the input of norm, in the code of the" in found.message


def test_an_overflow_at_the_end_of_a_block_is_the_blocks():
    block = Wired(lambda m, x: x + m.branch(x), branch=nn.Identity())
    found = watched(nn.Sequential(block, nn.Tanh()), torch.tensor([4e4]).half()).first_nonfinite()
    assert (found.name, found.where) == ("0", "output")
    assert 'own code, after the output of "0.branch"' in found.message


def test_a_module_that_works_in_place_is_the_maker():
    found = watched(nn.Sequential(Apply(torch.sqrt_)), -torch.ones(2)).first_nonfinite()
    assert (found.name, found.where) == ("0", "output")


def test_a_bad_input_is_no_modules_fault():
    model = Wired(lambda m, *, data: m.relu(data["x"]), relu=nn.ReLU())
    with ts.watch(model) as run:
        model(data={"x": torch.tensor([0, torch.nan])})
    assert (run.first_nonfinite().name, run.first_nonfinite().where) == ("", "input")


def test_a_bad_weight_is_named():
    model = mlp().requires_grad_(False)
    model[2].weight[1, 3] = torch.nan
    found = watched(model, randn(3, 8)).first_nonfinite()
    assert found.name == "2"
    assert "Its weight is not finite" in found.message


def test_a_row_that_is_all_padding_gives_a_real_nan():
    found = watched(Transformer(), padded_ids((5, 0))).first_nonfinite()
    assert (found.name, found.where, found.index) == ("blocks.0.softmax", "output", (1, 0, 0))
    assert "row that is all masked" in found.message


def test_a_nan_in_the_padding_counts_once_it_spreads():
    model = nn.Sequential(nn.Identity(), Apply(torch.sum))
    found = watched(model, torch.tensor([1, torch.nan]), mask=[1, 0]).first_nonfinite()
    assert found.name == "1"
    assert "in the padding" in found.message


@pytest.mark.parametrize("after", [nn.Identity(), nn.LayerNorm(3)])
def test_minus_infinity_is_a_fault_unless_it_is_absorbed(after):
    x = torch.tensor([2.0, 0, 3])
    found = watched(nn.Sequential(Apply(torch.log), after), x).first_nonfinite()
    assert (found.name, found.index, found.related) == ("0", (1,), ("1", ""))
    absorbed = watched(nn.Sequential(Apply(torch.log), nn.Softmax(0)), x)
    assert absorbed.first_nonfinite() is None
    assert absorbed.notes() == ['A -inf was taken for a mask in "0".']


def test_a_layer_that_overflows_downward_is_a_fault_even_if_absorbed():
    model = mlp().half().requires_grad_(False)
    model[0].weight[5] = -30000
    assert watched(model, torch.ones(1, 8).half()).first_nonfinite().name == "0"


def test_only_its_own_pass_carries_a_nan():
    model = nn.Sequential(nn.Identity(), Apply(torch.sqrt))
    with ts.watch(model) as run:
        for value in (1, -1, torch.nan):
            model(torch.tensor([float(value)]))
            run.step()
    found = run.first_nonfinite()
    assert (found.name, found.step, found.related) == ("1", 1, ("",))


def test_a_bad_gradient_does_not_hide_a_later_bad_output():
    model = nn.Sequential(nn.ReLU(), Apply(torch.sqrt))
    with ts.watch(model, gradients=True) as run:
        model(torch.zeros(2, requires_grad=True)).sum().backward()
        model(torch.tensor([INF]))
    assert [(f.name, f.tensor) for f in of_kind("nonfinite", run)] == [("0", "0:grad"), ("", "")]


def test_the_index_is_in_c_order_whatever_the_layout():
    x = np.zeros((400, 500), ml_dtypes.bfloat16, order="F")
    x[[0, 333, 334], [0, 444, 0]] = -np.inf, np.inf, np.nan
    assert recorded(x).first_nonfinite().index == (333, 444)
    assert recorded(np.ma.array([np.nan] * 2, mask=[1, 0])).first_nonfinite().index == (1,)


def test_recorded_tensors_have_an_origin_too():
    run = ts.Run()
    for _ in range(2):
        run.record("scores", [1.5, -np.inf])
        run.record("weights", [[1, 1], [np.nan, np.inf]], where=np.array([False, True]))
        run.record("output", [np.nan])
    found = run.first_nonfinite()
    assert (found.name, found.index, found.related[0]) == ("weights", (1, 1), "output")


def test_the_mask_keeps_padding_from_posing_as_an_outlier():
    model, ids = Transformer(), padded_ids()
    model.embed.weight[1:, 7] += 150
    model.embed.weight[0, 33] = 400
    (unmasked,) = of_kind("outliers", watched(model, ids, channel_axis=-1, include="embed"))
    masked = of_kind("outliers", watched(model, ids, mask=ids != 0, channel_axis=-1))[0]
    assert unmasked.channels == (33, 7)
    assert (masked.channels, masked.severity) == ((7,), "warning")
    assert {"embed", "blocks.2"} <= {masked.tensor, *masked.related}


def test_dead_units_are_counted_for_each_call_of_a_shared_relu():
    children = {name: nn.Linear(8, 40).requires_grad_(False) for name in "abc"}
    children["b"].bias[:11] = children["c"].bias[20:29] = -100
    model = Wired(
        lambda m, x: sum(m.relu(m._modules[n](x)) for n in "abc"), **children, relu=nn.ReLU()
    )
    run = watched(model, randn(500, 8), channel_axis=-1)
    assert [(f.name, f.tensor, f.channels) for f in of_kind("dead", run)] == [
        ("relu", "relu#2", tuple(range(11))),
        ("relu", "relu#3", tuple(range(20, 29))),
    ]
    assert run.to_dataframe().dead_channels["relu#2"] == 11
    assert of_kind("dead", watched(model, randn(2, 8), channel_axis=-1)) == []  # too few to tell


def test_an_output_of_zeros_is_dead_unless_it_is_a_side_output():
    model = nn.Sequential(Apply(lambda x: (x, 0 * x)), Apply(lambda pair: pair[1]))
    (finding,) = watched(model, randn(50)).findings()
    assert (finding.kind, finding.tensor, finding.related) == ("dead", "1", ("",))


def test_a_layer_that_explodes_downward_is_no_mask():
    assert [finding.kind for finding in recorded(np.float32([-7e22, 1])).findings()] == ["range"]


def test_many_findings_of_a_kind_are_folded():
    run = ts.Run(channel_axis=1)
    for count in range(1, 10):
        run.record("x" * count, np.tile(np.arange(10.0) >= count, (50, 1)) * 2.0)
    *told, rest = run.findings()
    assert [len(finding.channels) for finding in told] == [9, 8, 7, 6, 5]
    assert (rest.tensor, *rest.related) == ("xxxx", "xxx", "xx", "x")


@pytest.mark.parametrize(("factor", "kind"), [(3, "growth"), (0.3, "collapse")])
def test_trends_over_depth_and_over_steps(factor, kind):
    model = nn.Sequential(*(Apply(lambda x: x * factor) for _ in range(6)))
    (finding,) = of_kind(kind, watched(model, randn(50)))
    assert finding.name == "5"
    assert finding.message.startswith('Over depth, from "0" to "5"')

    run = ts.Run()
    for step in range(6):
        run.record("steady", randn(50))
        run.record("drifting", randn(50) * factor**step)
        run.step()
    (finding,) = of_kind(kind, run)
    assert (finding.name, finding.step, finding.related) == ("drifting", 5, ())


def test_vanishing_gradients():
    model = nn.Sequential(*(nn.Sigmoid() for _ in range(6)))
    with ts.watch(model, gradients=True) as run:
        model(randn(50).requires_grad_()).sum().backward()
    assert [(f.kind, f.tensor) for f in run.findings()] == [("collapse", "0:grad")]


@pytest.mark.parametrize(
    ("value", "dtype", "severity", "words"),
    [
        (60000, np.float16, "warning", "92% of float16's limit"),
        (-2e5, np.float32, "warning", "beyond float16's limit"),
        (416, ml_dtypes.float8_e4m3fn, "warning", "93% of float8_e4m3fn's limit"),
        (57344, ml_dtypes.float8_e5m2, "warning", "100% of float8_e5m2's limit"),
        (500, np.float32, "info", "float8 would need a scale"),
    ],
)
def test_values_near_a_limit(value, dtype, severity, words):
    (finding,) = recorded(np.array([1, value], dtype)).findings()
    assert (finding.kind, finding.severity) == ("range", severity)
    assert words in finding.message


def test_token_ids_are_not_near_a_limit():
    assert recorded(np.array([0, 150_000])).findings() == []


def test_the_worst_comes_first():
    run = recorded(np.float32([500]))
    run.record("large", np.float16([60000]))
    run.record("bad", [np.nan])
    assert [finding.name for finding in run.findings()] == ["bad", "large", "x"]


def test_a_shared_module_is_blamed_under_its_caller():
    root = Apply(torch.sqrt)
    model = Wired(lambda m, x: m.a(x) + m.b(-x), a=nn.Sequential(root), b=nn.Sequential(root))
    for include in (None, "a.0", "b.0"):
        assert watched(model, torch.ones(2), include=include).first_nonfinite().name == "b.0"
    assert watched(model, torch.ones(2)).names() == ["a.0", "a", "b.0", "b", ""]


def test_scores_with_a_mask_neither_make_nor_carry_a_nan():
    def attend(m, x, mask):
        hidden, bias = m.first(x, m.bias(x, mask))
        return m.last(m.broken(hidden), bias)

    keep = {name: Apply(lambda *both: both) for name in ("first", "last")}
    model = Wired(attend, bias=Apply(torch.add), broken=Apply(torch.sqrt), **keep)
    found = watched(model, -torch.ones(2), torch.tensor([0, -INF])).first_nonfinite()
    assert (found.name, found.related) == ("broken", ("last[0]", "[0]"))


def test_a_second_nan_is_not_the_first_ones():
    children = {name: Apply(torch.sqrt) for name in ("a", "b", "after_a", "after_b")}
    model = Wired(lambda m, x: sum(map(call, (m.after_a, m.after_b), (m.a(x), m.b(x)))), **children)
    assert watched(model, -torch.ones(2)).first_nonfinite().related == ("after_a", "")


def test_a_second_nan_is_named_as_it_may_hide_carriers():
    children = {name: Apply(torch.sqrt) for name in ("a", "b", "after")}
    model = Wired(lambda m, x: m.after(m.a(x) + m.b(x)), **children)
    message = watched(model, -torch.ones(2)).first_nonfinite().message
    assert message.count("Since b then returned another from finite inputs, not all") == 1


def test_a_mask_is_not_blamed_unless_a_row_is_all_masked():
    class Attention(nn.Module):
        def forward(self, x, mask):
            return (x * x + mask).softmax(-1)

    found = watched(Attention(), torch.full((2,), 1e30), torch.tensor([0, -INF])).first_nonfinite()
    assert "masked" not in found.message


def test_a_head_with_only_a_bias_may_write_a_mask():
    model = Wired(lambda m, x, hidden: (x + m.bias).masked_fill(hidden, -INF))
    model.bias = nn.Parameter(torch.ones(()))
    assert watched(model, randn(2), torch.tensor([True, False])).first_nonfinite() is None


def test_a_bad_weight_of_the_caller_is_named():
    model = Wired(lambda m, x: m.relu(x + m.positions), relu=nn.ReLU())
    model.positions = nn.Parameter(torch.tensor(torch.nan))
    assert "positions of (model) is not finite" in watched(model, randn(2)).findings()[0].message


@pytest.mark.parametrize(
    "function",
    [torch.fft.fft, torch.Tensor.numpy, lambda x: torch.distributions.Normal(x, 1, False)],
)
def test_the_headline_counts_what_was_not_read(function):
    run = watched(Apply(lambda x: (x, function(x * torch.nan))), randn(3))
    assert "no findings, but 1 output could not be read" in repr(run)
    assert repr(run.findings()) == "No findings, but 1 output could not be read."


@pytest.mark.slow
def test_a_nan_in_a_dtensor():
    from torch.distributed.tensor import DTensor, Partial, Shard, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        mesh = init_device_mesh("cpu", (2,))
        model = Apply(lambda x, placement: DTensor.from_local(x.sqrt(), mesh, [placement]))
        assert watched(model, torch.tensor([1, -1]), Shard(0)).first_nonfinite().index == (1,)
        assert "could not be read" in repr(watched(model, -torch.ones(2), Partial()))
    finally:
        torch.distributed.destroy_process_group()


def test_units_that_fire_rarely_are_not_dead():
    x = (randn(64, 512) - torch.linspace(1, 3.5, 512)).relu()
    assert (x.amax(0) == 0).sum() > 200
    assert of_kind("dead", recorded(x, channel_axis=1)) == []


@pytest.mark.parametrize(("scale", "severity"), [(0, "info"), (1, "warning")])
def test_feature_maps_that_were_pruned_are_no_warning(scale, severity):
    model = nn.Sequential(nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)).requires_grad_(False)
    model[0].weight[:4], model[0].bias[:4] = scale, -9
    (finding,) = watched(model, randn(4, 16, 8, 8), channel_axis=1).findings()
    assert (finding.channels, finding.severity) == ((0, 1, 2, 3), severity)


@pytest.mark.parametrize(("samples", "severity"), [(1, "info"), (50, "warning")])
def test_one_sample_does_not_make_an_outlier_a_warning(samples, severity):
    x = torch.ones(samples, 20).index_fill(1, torch.tensor(3), 100)
    assert [finding.severity for finding in recorded(x, channel_axis=1).findings()] == [severity]

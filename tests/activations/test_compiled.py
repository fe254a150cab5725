"""`watch` under torch.compile."""

import copy
import pickle

import pytest
import torch
from models import Apply, Transformer, Wired, hook_count, mlp, padded_ids, randn
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint

import tensorstats as ts

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]
BACKENDS = ["eager", "aot_eager", pytest.param("inductor", marks=pytest.mark.full_only)]


@pytest.fixture(autouse=True)
def no_graphs():
    yield
    torch.compiler.reset()


def network():
    """With a module called twice, a view changed in place, and several outputs."""

    def forward(m, x):
        hidden, other = m.split(m.relu(m.up(x))).values()
        return m.down(m.relu(hidden - 1) * other)

    torch.manual_seed(0)
    split = Apply(lambda x: {"low": x[..., :4] * 2, "high": x[..., 4:] + 1})
    relu = nn.ReLU(inplace=True)
    return Wired(forward, up=nn.Linear(8, 8), relu=relu, split=split, down=nn.Linear(4, 2))


def train(model, called=None, steps=2, **options):
    with ts.watch(model, gradients=True, **options) as run:
        for step in range(steps):
            with run.masked([[1, 1, 0], [1, step % 2, 0]]):
                (model if called is None else called)(
                    randn(2, 3, 8) + step
                ).square().sum().backward()
            run.step()
    return run


def assert_same(run, expected, tolerance=0, more_notes=()):
    assert sorted(run.names()) == sorted(expected.names())
    assert [*run.notes(), *more_notes] == expected.notes()
    for name in run.names():
        found, right = run.stats(name).to_dict(), expected.stats(name).to_dict()
        assert found == pytest.approx(right, rel=tolerance, abs=tolerance), name


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_that_has_run_is_recorded_and_then_runs_its_old_graph(backend):
    counter, x = CompileCounterWithBackend(backend), randn(2, 3, 8)
    model = torch.compile(network(), backend=counter, fullgraph=True)
    before = model(x)
    for _ in range(2):  # the second run finds the first one's graph
        run = train(model, parameters=True, inputs=True)
        model.zero_grad()
        assert counter.frame_count == 2
    expected = train(network(), parameters=True, inputs=True)
    assert_same(run, expected, 1e-5 * (backend == "inductor"))
    assert {"relu#2", "relu#2:in", "split[low]:grad", "up.weight:grad"} < set(run.names())
    assert torch.equal(model(x), before)
    assert (counter.frame_count, hook_count(model)) == (2, 0)
    assert "tensorstats" not in counter.graphs[0].code


@pytest.mark.parametrize("way", ["in place", "function", "graph break"])
def test_each_way_of_compiling(way):
    plain, options = network(), {"backend": "eager", "fullgraph": way != "graph break"}
    called = torch.compile((lambda x: plain(x)) if way == "function" else plain, **options)
    if way == "in place":
        (called := plain).compile(**options)
    if way == "graph break":
        plain.split.function = torch.compiler.disable(plain.split.function)
    called(randn(2, 3, 8))
    assert_same(train(plain, called), train(network()))


def test_more_blocks_than_the_limit_of_recompilations_share_a_graph():
    def blocks():
        torch.manual_seed(0)
        block = Wired(lambda m, x: m.linear(x).tanh(), linear=nn.Linear(8, 8))
        return nn.Sequential(nn.Linear(8, 8), *(copy.deepcopy(block) for _ in range(10)))

    counter, model = CompileCounterWithBackend("eager"), blocks()
    for block in model[1:]:
        block.compile(backend=counter, fullgraph=True)
    assert_same(train(model), train(blocks()))
    assert counter.frame_count == 1


def test_every_goes_back_and_forth_between_two_graphs():
    counter = CompileCounterWithBackend("eager")
    run = train(torch.compile(network(), backend=counter, fullgraph=True), steps=5, every=2)
    assert_same(run, train(network(), steps=5, every=2))
    assert counter.frame_count == 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_checkpointing_counts_once(backend):
    def model():
        return Wired(lambda m, x: checkpoint(m.mlp, x, use_reentrant=False) * 2, mlp=mlp())

    run = train(torch.compile(model(), backend=backend, fullgraph=True))
    assert_same(run, train(model()), 1e-5 * (backend == "inductor"))


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_a_nan_is_traced_to_its_module(backend):
    plain = mlp().half()
    nn.init.constant_(plain[2].weight, 6e4)
    messages = []
    for model in (plain, torch.compile(plain, backend=backend, fullgraph=True)):
        with torch.no_grad(), ts.watch(model) as run:
            model(randn(3, 8).half())
        assert run.first_nonfinite().name == "2"
        messages.append(run.first_nonfinite().message)
    assert messages[0] == messages[1]


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_ddp_with_several_buckets(backend, tmp_path, monkeypatch):
    plain = nn.Sequential(nn.Linear(8, 600), nn.Linear(600, 600), nn.Linear(600, 600))
    expected = train(plain)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model = nn.parallel.DistributedDataParallel(plain, bucket_cap_mb=1)
        run = train(plain, torch.compile(model, backend=backend))
    finally:
        torch.distributed.destroy_process_group()
    assert_same(run, expected, 1e-4 * (backend == "inductor"))


def test_the_roots_output_gets_no_gradient_from_inside_the_graph_and_a_note_says_so():
    plain = Wired(lambda m, x: {"logits": (y := m.mlp(x)), "loss": y.sum()}, mlp=mlp())
    with ts.watch(model := torch.compile(plain, backend="aot_eager"), gradients=True) as run:
        model(randn(3, 8))["loss"].backward()
    assert run.stats("mlp:grad").sum == 12
    assert run.notes() == ["No gradient arrived while the model was watched for (model)[logits]."]


def test_evaluation_is_left_out():
    model, x = torch.compile(mlp(), backend="eager", fullgraph=True), randn(3, 8)
    with ts.watch(model, optimizer=torch.optim.SGD(model.parameters())) as run:
        model(x)
        with torch.no_grad():
            model(x)
    assert run.stats("2").size == 12


def test_force_eager_gives_no_warning():
    model = torch.compile(Wired(lambda m, x: m.mlp(x), mlp=mlp(), unused=nn.Tanh()))
    with torch.compiler.set_stance("force_eager"):
        assert_same(train(model), train(model._orig_mod))


def test_an_older_pytorch_warns_of_what_its_graphs_may_hide(monkeypatch):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1"))
    model = torch.compile(Wired(lambda m, x: m.mlp(x), mlp=mlp(), hidden=nn.Tanh()))
    eager = torch.compiler.set_stance("force_eager")
    with eager, pytest.warns(RuntimeWarning, match="hidden.*force_eager"), ts.watch(model):
        model(randn(3, 8))


def test_a_copy_and_an_export_have_no_trace_of_the_hooks():
    plain, x = mlp(), randn(3, 8)
    (model := torch.compile(plain, backend="eager"))(x)
    stored = pickle.dumps(plain)
    with ts.watch(model):
        model(x)
        for twin in (copy.deepcopy(plain), pickle.loads(pickle.dumps(plain))):
            assert (hook_count(twin), type(twin._modules)) == (0, dict)
    assert pickle.dumps(plain) == stored
    with ts.watch(plain):
        plain(x)
        assert "tensorstats" not in torch.export.export(plain, (x,), strict=True).graph_module.code


def test_compare_models_sees_inside():
    plain = Transformer()
    plain.blocks = plain.blocks[:1]
    model = torch.compile(copy.deepcopy(plain), backend="eager", fullgraph=True)
    model.blocks[0].up.bias += 1
    assert ts.compare_models(model, plain, (padded_ids(),)).first_jump == "blocks.0.up"


@pytest.mark.parametrize(
    "backend", ["eager", pytest.param("inductor", marks=pytest.mark.full_only)]
)
@pytest.mark.full_only
@torch._dynamo.config.patch(error_on_recompile=True)
def test_a_language_model_with_changing_lengths(backend):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 50}
    plain = LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes))
    runs = []
    for model in (plain, torch.compile(plain, backend=backend, fullgraph=True, dynamic=True)):
        with ts.watch(model, include="?*", gradients=True) as run:  # the root: see above
            for length in (5, 7, 9):
                ids = torch.arange(3 * length).view(3, -1).clone()
                # A cache adds names only in eager mode, so the plain model goes without.
                model(ids, labels=ids, use_cache=model is not plain).loss.backward()
        runs.append(run)
    (note,) = runs[1].notes()
    assert "keys and values" in note
    assert_same(*runs, 1e-4 * (backend == "inductor"), more_notes=[note])

"""What `watch` records, under each thing that PyTorch models do."""

import contextlib
import copy
import dataclasses
import functools
import gc
import io
import pickle
import re
import sys
import threading
import tracemalloc
import warnings
import weakref

import pytest
import torch
from checks import allocated_bytes, counting, settings
from models import Apply, Transformer, Wired, hook_count, mlp, padded_ids, randn
from torch import nn
from torch.utils.checkpoint import checkpoint

import tensorstats as ts


def watched(model, *args, **options):
    with ts.watch(model, **options) as run:
        model(*args)
    return run


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("channel_axis", [None, -1, 1])
def test_batches_give_the_bits_of_one_call(dtype, channel_axis):
    model, batches = mlp().to(dtype), [randn(n, 5, 8).to(dtype) for n in (3, 1, 7)]
    with ts.watch(model, channel_axis=channel_axis) as run:
        outputs = torch.cat([model(x) for x in batches])
    axes = {None: None, -1: (0, 1), 1: (0, 2)}[channel_axis]
    assert run.names() == ["0", "1", "2", ""]
    assert run.stats("2") == run.stats("") == ts.stats(outputs, axes)
    assert run.stats("2", pooled=True) == ts.stats(outputs)


def test_an_output_is_read_before_it_is_changed_in_place():
    model, x = mlp(inplace=True), randn(4, 5, 8)
    run = watched(model, x)
    assert run.stats("0") == ts.stats(model[0](x))
    assert run.stats("0").min < run.stats("1").min == 0


class Passes(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.same, self.absent = nn.Linear(8, 8), nn.Identity(), None

    def forward(self, x):
        return self.same(self.layer(x)) if self.absent is None else x


class Adds(Passes):
    def forward(self, x):
        y = self.layer(x)
        y += x
        return y


class Overwrites(Passes):
    def forward(self, x):
        y = self.layer(x)
        y.data[0, 0] = 9  # which the version counter misses
        return y


def overwrite(module, args, output):
    output.data[0, 1] += 9


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("kind", [Passes, Adds, Overwrites])
@pytest.mark.parametrize("hooked", [None, "", "0", "0.layer", "0.same", "all"])
def test_an_output_that_is_passed_on_is_read_once_if_unchanged(mode, kind, hooked, monkeypatch):
    model, x, reads = nn.Sequential(kind()), randn(4, 8), []
    update = ts.Accumulator.update
    monkeypatch.setattr(ts.Accumulator, "update", lambda *given: reads.append(update(*given)))
    with contextlib.ExitStack() as stack:
        if hooked == "all":
            stack.enter_context(nn.modules.module.register_module_forward_hook(overwrite))
        elif hooked is not None:
            model.get_submodule(hooked).register_forward_hook(overwrite)
        with mode(), ts.watch(model, channel_axis=1) as run:
            outputs = torch.cat([model(x), model(x + 1)])
    assert run.stats("") == ts.stats(outputs, 0)
    if hooked is None and mode is torch.no_grad:
        assert len(reads) == (2 if kind is Passes else 4)


def test_an_output_that_a_given_function_changes_is_read_again():
    class Calls(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Tanh()

        def forward(self, x, change):
            change(x := self.layer(x))
            return x

    with ts.watch(model := Calls()) as run:
        output = model(randn(4, 8), lambda y: y.data.mul_(100))
    assert run.stats("") == ts.stats(output)


def test_the_input_of_a_call_that_has_ended_is_not_kept():
    model, x = nn.Tanh(), randn(4, 8)
    with ts.watch(model):
        model(x)
        x = weakref.ref(x)
        assert x() is None


@pytest.mark.parametrize("torch_threads", [1, 2])
def test_large_outputs_are_read_on_the_threads_of_pytorch(torch_threads, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(torch_threads)
    x = randn(4, 64, 2048) * 1e-38
    with settings(threads=2):
        with counting() as while_watching:
            run = watched(nn.Identity(), x, channel_axis=1)
        with counting() as afterwards:
            assert run.stats("") == ts.stats(x, (0, 2))
    assert bool(while_watching["pool_jobs"]) == (torch_threads == 1)
    assert afterwards["pool_jobs"]


@dataclasses.dataclass
class Pair:
    first: object
    second: object


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda x: None, []),
        (lambda x: (None, x, "text"), [""]),
        (lambda x: {"a": [x], "b": None}, [""]),
        (lambda x: (x, None, x), ["[0]", "[2]"]),
        (lambda x: {"a": x, "b": [x, {"c": x}]}, ["[a]", "[b][0]", "[b][1][c]"]),
        (lambda x: Pair(x, x), ["[first]", "[second]"]),
        (lambda x: {1: x, "1": x}, ["[1]", "[1]#2"]),
        (lambda x: x.max(0), ["[0]", "[1]"]),
        (lambda x: x.to(torch.float8_e4m3fn), [""]),
        (lambda x: x[:0], [""]),
    ],
)
def test_outputs_in_containers(function, names):
    model = Apply(function)
    run = ts.watch(model, channel_axis=-1)
    model(randn(3, 4))
    assert run.names() == names


def cycle(x):
    holder = [x]
    holder.append(holder)
    return holder


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (torch.fft.fft, "complex64"),
        (torch.Tensor.to_sparse, "sparse"),
        (lambda x: x.to("meta"), "meta"),
        (cycle, "cycle"),
    ],
)
def test_an_unreadable_output_is_named_and_the_model_goes_on(function, cause):
    run = watched(nn.Sequential(Apply(function), Apply(lambda _: torch.ones(2))), randn(3, 4))
    assert run.names() == ["1", ""]
    assert re.fullmatch(f'Skipped, as .*{cause}.*: "0".', *run.notes())


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.jacrev])
def test_a_model_under_a_transform_goes_on(transform):
    model, x = mlp(), randn(2, 3, 8)
    with ts.watch(model, gradients=True) as run:
        output = transform(model)(x)
    assert torch.equal(output, transform(model)(x))
    assert run.notes()[0].startswith("Skipped")


@pytest.mark.parametrize("include", [None, "relu"])
def test_a_shared_module_is_named_by_its_call(include):
    model, x = Wired(lambda m, x: m.relu(m.relu(x) - 1), relu=nn.ReLU()), randn(9)
    with ts.watch(model, include=include) as run:
        model(x)
        model(x)
    assert run.names()[:2] == ["relu", "relu#2"]
    assert run.stats("relu#2") == ts.stats((x.relu() - 1).relu().repeat(2))


def test_a_model_that_calls_itself():
    class Recursive(nn.Module):
        def forward(self, x, depth=2):
            return self(x + 1, depth - 1) * 2 if depth else x

    run = watched(Recursive(), torch.zeros(1))
    assert [(name, run.stats(name).max) for name in run.names()] == [("#3", 2), ("#2", 4), ("", 8)]


@pytest.mark.parametrize(
    ("include", "names"),
    [
        ("blocks.1", ["blocks.1"]),
        ("*.[02].up", ["blocks.0.up", "blocks.2.up"]),
        (re.compile(r"2\.n"), ["blocks.2.norm1", "blocks.2.norm2"]),
        ([nn.Embedding, ""], ["embed", ""]),
        (lambda name: name.endswith("0.qkv"), ["blocks.0.qkv"]),
    ],
)
def test_include(include, names):
    assert watched(Transformer(), padded_ids(), include=include).names() == names


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"include": "nothing"}, ValueError, "selects no module; the names begin '', '0'"),
        ({"include": 3}, TypeError, "include takes"),
        ({"channel_axis": 1.5}, TypeError, "integer"),
    ],
)
def test_bad_arguments_leave_no_hook(options, error, words):
    model = mlp()
    with pytest.raises(error, match=words):
        ts.watch(model, **options)
    assert hook_count(model) == 0
    with pytest.raises(TypeError, match=r"Run\.record"):
        ts.watch(lambda x: x)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_spoils_no_later_pass_and_leaves_no_hook(error):
    def fail_on_empty(x):
        if not len(x):
            raise error
        return x

    model = nn.Sequential(nn.ReLU(), Apply(fail_on_empty))
    with pytest.raises(error), ts.watch(model) as run:  # noqa: PT012
        with pytest.raises(error):
            model(randn(0))
        model(randn(3))
        model(randn(0))
    assert run.names() == ["0", "1", ""]
    assert hook_count(model) == 0


@pytest.mark.parametrize("include", [None, "*.0"])
@pytest.mark.parametrize("following", ["g", "d", "g.0"])
def test_ctrl_c_in_a_submodule_that_is_called_directly_changes_no_name(following, include):
    def interrupt_on_empty(x):
        if not len(x):
            raise KeyboardInterrupt
        return x

    gan = nn.ModuleDict({key: nn.Sequential(nn.ReLU(), Apply(interrupt_on_empty)) for key in "gd"})
    with ts.watch(gan, include=include) as run:
        with pytest.raises(KeyboardInterrupt):
            gan["g"](randn(0))
        for _ in range(3):
            gan.get_submodule(following)(randn(3))
    assert not [name for name in run.names() if "#" in name]
    assert run.stats(f"{following[0]}.0").size == 9


def test_no_python_runs_when_a_run_is_freed_since_it_would_swallow_ctrl_c():
    run, called = ts.watch(model := mlp(), gradients=True, parameters=True), []
    model(randn(3, 8)).sum().backward()
    while gc.collect():  # what other tests have left
        pass
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    try:
        run.close()
        del run, model
        gc.collect()
    finally:
        sys.setprofile(None)
    callbacks = [code for code in called if code.co_name in ("remove", "_remove")]
    assert [code for code in callbacks if "weakref" in code.co_filename] == []
    assert "__del__" not in {code.co_name for code in called}


def test_results_gradients_and_random_numbers_do_not_change():
    def train(model):
        torch.manual_seed(1)
        output = model(randn(4, 5, 8))
        output.square().sum().backward()
        return output, torch.rand(1), *(p.grad for p in model.parameters())

    plain, model = (mlp(inplace=True).append(nn.Dropout()) for _ in range(2))
    with ts.watch(model, channel_axis=-1, gradients=True, distribution=True):
        assert all(map(torch.equal, train(model), train(plain)))


@pytest.mark.filterwarnings("ignore:.*nested")
@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.slow
def test_the_stock_encoder_keeps_its_bits(norm_first):
    """It makes nested tensors without norm_first, and with it, hooks change its rounding."""
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(16, 4, 64, batch_first=True, norm_first=norm_first)
    model, real = nn.TransformerEncoder(layer, 2).eval(), padded_ids() != 0
    with torch.no_grad():
        expected = model(x := randn(8, 32, 16), src_key_padding_mask=~real)
        with ts.watch(model, channel_axis=-1) as run, run.masked(real):
            assert torch.equal(model(x, src_key_padding_mask=~real), expected)
    assert run.stats("layers.1") == ts.stats(expected[real], 0)
    assert run.stats("layers.0.linear1", pooled=True).size == real.sum() * 64
    assert run.unmasked() == []
    assert re.fullmatch("No hook fired.*layers.0.self_attn.out_proj and .*", *run.notes())


@pytest.mark.slow
def test_jagged_tensors():
    rows = [randn(2, 8), randn(5, 8)]
    run = watched(nn.ReLU(), torch.nested.nested_tensor(rows, layout=torch.jagged), channel_axis=2)
    assert run.stats("") == ts.stats(torch.cat(rows).relu(), 0)


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_inference_mode_and_autocast(mode):
    model = mlp()
    with mode(), ts.watch(model, gradients=True) as run:
        output = model(randn(3, 8))
    assert run.stats("2") == ts.stats(output)
    assert f"torch.{run.to_dataframe().dtype['2']}" == str(output.dtype)


def true_gradients(model, x):
    outputs = []
    for layer in model:
        outputs.append(x := layer(x))
    return torch.autograd.grad(x.square().sum(), outputs)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("shape", [(5, 8), (4, 5, 8)])
def test_gradients_survive_in_place_operations(inplace, shape):
    model, x = mlp(inplace), randn(*shape)
    with ts.watch(model, gradients=True, channel_axis=-1) as run:
        model(x).square().sum().backward()
    for layer, gradient in enumerate(true_gradients(mlp(), x)):
        assert run.stats(f"{layer}:grad") == ts.stats(gradient.flatten(0, -2), 0)
    assert run.notes() == []


def test_the_gradient_of_a_slice_that_is_changed_in_place():
    def gradients(inplace):
        cut = Apply(lambda x: (2 * x).mT[1:, ::2])
        model = nn.Sequential(cut, nn.ReLU(inplace))
        with ts.watch(model, gradients=True, channel_axis=0) as run:
            model(randn(6, 5).requires_grad_()).square().sum().backward()
        return run.stats("0:grad")

    assert gradients(True) == gradients(False)


def test_a_parameter_as_output_gets_one_hook_at_a_time():
    weight = nn.Parameter(torch.ones(3))
    model = Apply(lambda: weight)
    with ts.watch(model, gradients=True) as run:
        for _ in range(4):
            model().sum().backward()
    assert run.stats(":grad").size == 12
    assert not weight._backward_hooks


def test_a_gradient_that_never_came_is_noted():
    model = mlp()
    with ts.watch(model, include="2", gradients=True) as run:
        output = model(randn(3, 8))
    output.sum().backward()
    assert run.names() == ["2"]
    assert run.notes() == ['No gradient arrived while the model was watched for "2".']


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_changes_no_figure(reentrant):
    def train(call):
        torch.manual_seed(0)
        shared = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
        model = Wired(lambda m, x: call(m.shared, call(m.shared, x)), shared=shared)
        with ts.watch(model, gradients=True) as run:
            for _ in range(2):
                with run.masked(torch.tensor([1, 1, 0])):
                    loss = sum(model(randn(3, n, 8).requires_grad_()).sum() for n in (2, 5))
                loss.backward()
        return {name: run.stats(name) for name in run.names()}

    expected = train(lambda module, x: module(x))
    assert expected["shared.0#2:grad"].size == 2 * 2 * 7 * 8
    assert train(lambda module, x: checkpoint(module, x, use_reentrant=reentrant)) == expected


def test_a_checkpoint_around_the_whole_model():
    model, x = mlp(), randn(3, 8).requires_grad_()
    with ts.watch(model, gradients=True) as run:
        checkpoint(model, x, use_reentrant=True).square().sum().backward()
    assert run.stats("0:grad") == ts.stats(true_gradients(model, x)[0])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_says_what_was_missed():
    with pytest.warns(RuntimeWarning, match='cannot fire in TorchScript.*"0.0"'):
        run = watched(nn.Sequential(torch.jit.script(mlp())), randn(3, 8))
    assert run.names() == [""]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_watched_model_can_be_traced():
    model, x = mlp(), randn(3, 8)
    with ts.watch(model) as run:
        assert torch.equal(torch.jit.trace(model, x, check_trace=False)(x), model(x))
    assert run.stats("").size == 12


def test_a_model_that_was_never_called_warns():
    with pytest.warns(RuntimeWarning, match="No hook fired") as caught, ts.watch(mlp()):
        pass
    assert caught[0].filename == __file__


def test_copies_of_a_watched_model_are_not_watched():
    model, file = mlp(), io.BytesIO()
    with ts.watch(model) as run:
        torch.save(model, file)
        file.seek(0)
        for each in (model, copy.deepcopy(model), torch.load(file, weights_only=False)):
            each(randn(3, 8))
    assert run.stats("").size == 12


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_copy_has_no_trace_of_the_hooks():
    model, x = mlp(), randn(3, 8)
    before = pickle.dumps(model[1])
    with ts.watch(model):
        with ts.watch(model):
            model(x)
        with pytest.raises(AttributeError, match="script a deepcopy"):
            torch.jit.script(model)
        twin = copy.deepcopy(model)
        assert pickle.dumps(model[1]) == pickle.dumps(twin[1]) == before
    assert pickle.dumps(model[1]) == before
    assert torch.equal(torch.jit.script(twin)(x), model(x))


def test_an_output_can_be_saved_without_a_warning():
    model = mlp()
    with (
        ts.watch(model, gradients=True),
        warnings.catch_warnings(record=True, action="always") as seen,
    ):
        torch.save([model(randn(3, 8)), model(randn(2, 3, 8))], io.BytesIO())
    assert seen == []


def test_a_copy_keeps_the_users_own_hooks():
    model = nn.ReLU()
    handle = model.register_forward_hook(lambda module, args, output: output + 1)
    with ts.watch(model):
        twin = copy.deepcopy(model)
        handle.remove()
        assert (twin(torch.zeros(())), model(torch.zeros(()))) == (1, 0)


def test_computed_weights_are_no_activations():
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(8, 2)))
    run = watched(model, randn(3, 8))
    assert (run.names(), run.notes()) == (["0", ""], [])
    model[0].parametrizations.weight.original0.data[0] = torch.nan
    assert "original0 is not finite" in watched(model, randn(3, 8)).first_nonfinite().message


def test_the_root_goes_by_the_name_that_is_shown():
    run = watched(Apply(lambda x: (x, -x)), randn(3), include="(model)")
    assert run.stats("(model)[1]") == run.stats("[1]")
    assert watched(nn.ReLU(), torch.ones(3)).stats("(model)").sum == 3


def test_a_mask_applies_where_the_leading_axes_match():
    model, ids = Wired(lambda m, ids: m.body(ids).mean(1), body=Transformer()), padded_ids()
    with ts.watch(model) as run, run.masked((ids != 0).long()):
        model(ids)
    assert run.stats("body") == ts.stats(model.body(ids)[ids != 0])
    assert run.unmasked() == [""]
    assert "The mask did not match" in repr(run)


def test_threads_have_their_own_passes_and_masks():
    barrier = threading.Barrier(4, timeout=60)
    model = nn.Sequential(nn.ReLU(), Apply(lambda x: (barrier.wait(), x)[1]))

    def work(length):
        for _ in range(10):
            with run.masked(torch.arange(4) < length):
                model(torch.ones(4))

    with ts.watch(model) as run:
        threads = [threading.Thread(target=work, args=(n,)) for n in (1, 2, 3, 4)]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
    assert {name: run.stats(name).sum for name in run.names()} == {"0": 100, "1": 100, "": 100}


@pytest.mark.parametrize("gradients", [False, True])
def test_no_activation_is_kept(gradients):
    model, storages = mlp(inplace=True), []
    for layer in model:
        layer.register_forward_hook(
            lambda m, a, y: storages.append(weakref.ref(y.untyped_storage()))
        )
    gc.disable()
    try:
        with ts.watch(model, gradients=gradients):
            model(randn(4, 5, 8)).sum().backward()
            assert [storage() for storage in storages] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.slow
def test_memory_does_not_grow_without_steps():
    model, held = mlp(), []
    tracemalloc.start()
    with ts.watch(model, channel_axis=-1, gradients=True, include="1"):
        for batches in (100, 900):
            for _ in range(batches):
                model(torch.randn(3, 8)).sum().backward()
            gc.collect()
            sys._clear_type_cache()  # which is bounded, but fills slowly
            held.append((tracemalloc.get_traced_memory()[0], allocated_bytes()))
    tracemalloc.stop()
    in_python, in_c = ((late - early) / 900 for early, late in zip(*held, strict=True))
    assert in_python < 8  # less than a pointer a batch
    assert in_c < 100  # less than an accumulator

"""PyTorch's tensors, and `watch`. A subclass poses as a CUDA tensor, and lends the stand-in's."""

import dataclasses
import types
import weakref

import numpy as np
import pytest
import torch
from checks import counting
from stand_in_cuda import Stream, StreamTensor, no_waiting

import tensorstats as ts
from tensorstats._activations.capture import backlog


class CudaTensor(torch.Tensor):
    is_cuda, is_cpu = True, False

    def __dlpack_device__(self):
        return (2, 1)

    def cpu(self):
        raise AssertionError("the tensor was copied to the host")


@pytest.fixture(autouse=True)
def stream(monkeypatch):
    stream, lent = Stream(1, side=True), []

    def to_dlpack(tensor):
        array = ts.to_device(tensor.as_subclass(torch.Tensor), "cpu")
        assert not tensor.is_neg()
        lent.append(StreamTensor(array, idle))
        idle.precede(stream.handle)
        return lent[-1].__dlpack__(stream=-1)

    idle = Stream(1, side=True)  # which a capture does not hold up
    current = types.SimpleNamespace(cuda_stream=stream.handle)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: current)
    monkeypatch.setattr(torch.utils.dlpack, "to_dlpack", to_dlpack)
    ts.stats(np.float32([1]), device="cuda:1")
    return stream


def on_gpu(x):
    return x.as_subclass(CudaTensor)


def test_views_of_tensors():
    x = torch.randn(6, 40, generator=torch.manual_seed(0)).bfloat16().requires_grad_()
    for view in (x.T[1::3], torch._neg_view(x), x[:, :1].expand(6, 9), x[:0]):
        assert ts.stats(on_gpu(view), where=on_gpu(view > -1)) == ts.stats(view, where=view > -1)
    view = on_gpu(torch.ones(100)[8:])
    view.untyped_storage().resize_(0)
    with pytest.raises(BufferError, match="storage was freed"):
        ts.sum(view)


def make_model():
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(inplace=True), nn.Linear(16, 4))


X = torch.randn(2, 5, 8, generator=torch.manual_seed(1))


@pytest.mark.parametrize(
    "options", [{}, {"channel_axis": -1, "distribution": True}], ids=["pooled", "channels"]
)
def test_hooks_only_enqueue_and_the_run_is_the_cpus(options):
    runs = []
    for move in (on_gpu, torch.clone):
        model = make_model()
        with ts.watch(model, **options) as run:
            for _ in range(2):
                with no_waiting(), run.masked(np.arange(10).reshape(2, 5) < 8):
                    model(move(X))
                    model(X + 1)  # on the CPU, and in its turn
                run.step()
            model(move(X))
        runs.append(run)
    assert runs[0].names() == runs[1].names() == ["0", "1", "2", ""]
    assert runs[0].to_dataframe("step").equals(runs[1].to_dataframe("step"))
    assert runs[0].accumulator("1").to_bytes() == runs[1].accumulator("1").to_bytes()
    assert runs[0].notes() == runs[1].notes()


def test_inputs_only_enqueue():
    model = make_model()
    with ts.watch(model, inputs=True) as run, no_waiting():
        model(on_gpu(X))
    assert (run.stats(":in"), run.stats("1:in")) == (ts.stats(X), ts.stats(model[0](X)))


def test_a_peak_has_a_position_but_no_index():
    peaks = []
    for move in (on_gpu, torch.clone):
        model = make_model()
        with ts.watch(model, position_axis=1) as run, no_waiting():
            for x in (X, 2 * X, X):
                model(move(x))
        peaks.append(run.peak("0"))
    assert peaks[0] == dataclasses.replace(peaks[1], index=None)
    assert (peaks[0].batch, peaks[0].position) == (1, peaks[1].index[1])


def test_gradients_wait_their_turn():
    model = make_model()
    with ts.watch(model, gradients=True) as run, no_waiting():
        model(on_gpu(X)).sum().backward()
    assert run.stats("2:grad").sum == 40


def test_parameters_and_scaled_gradients_only_enqueue():
    runs = []
    for move in (on_gpu, torch.clone):
        model, scaler = make_model(), torch.amp.GradScaler("cpu")
        model[2].bias = torch.nn.Parameter(move(model[2].bias.detach()))
        options = {"gradients": True, "parameters": True, "scaler": scaler}
        with ts.watch(model, **options) as run, no_waiting():
            scaler.scale(model(move(X)).sum()).backward()
            scaler.step(torch.optim.SGD(model.parameters()))
        runs.append(run)
    assert runs[0].stats("2.bias:grad").sum == 40
    assert runs[0].to_dataframe("step").equals(runs[1].to_dataframe("step"))


def test_the_first_nan_is_found_afterwards_and_no_tensor_is_kept():
    model, outputs = make_model(), []
    model[0].register_forward_hook(lambda _, __, output: outputs.append(weakref.ref(output)))
    with ts.watch(model) as run, torch.no_grad():
        with no_waiting():
            model(on_gpu(X))
            model[2].weight[0, 0] = torch.nan
            model(on_gpu(X))
        assert [output() for output in outputs] == [None, None]
        found = run.first_nonfinite()
    assert (found.name, found.where, found.index, found.related) == ("2", "output", None, ("",))
    assert "10 NaN among 40 float32 values" in found.message
    assert "TENSORSTATS_CUDA=0" in found.message


def test_what_waits_on_the_device_is_bounded(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_CHANNELS", 2000)
    model = make_model()
    with ts.watch(model) as run:
        with counting() as taken:
            model(on_gpu(X))
        assert taken["bytes_from_device"] > 0
    assert run.stats("").size == 40


def test_an_interrupted_reading_loses_and_repeats_nothing(monkeypatch):
    model, stats = make_model(), ts.Accumulator.stats

    def interrupt_once(accumulator):
        monkeypatch.setattr(ts.Accumulator, "stats", stats)
        raise KeyboardInterrupt

    with ts.watch(model) as run:
        model(on_gpu(X))
        assert run.stats("0").size == 160
        model(on_gpu(X))
        monkeypatch.setattr(ts.Accumulator, "stats", interrupt_once)
        with pytest.raises(KeyboardInterrupt):
            run.names()
    assert [run.stats(name).size for name in run.names()] == [320, 320, 80, 80]


def test_during_a_capture_outputs_are_skipped_with_a_note(stream, monkeypatch):
    lent = StreamTensor(np.float32([1]), stream)
    monkeypatch.setattr(torch.utils.dlpack, "to_dlpack", lambda _: lent.__dlpack__(stream=-1))
    model = make_model()
    with stream.capture(), ts.watch(model) as run:
        model(on_gpu(X))
    assert run.names() == []
    assert "CUDA graph is being captured" in " ".join(run.notes())

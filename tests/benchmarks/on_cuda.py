"""What only a real card can show: PyTorch's streams and graphs, and what `watch` costs a model."""

import os

import torch
from tables import print_header, print_row
from torch import nn

import tensorstats as ts
from tensorstats._device_check.timings import best_times, verdict

WIDTH, HEADS, LAYERS, BATCH, TOKENS = 4096, 32, 8, 4, 2048
TARGET = 1.15


class Block(nn.Module):
    """As in Llama 2 7B, without the rotary embedding."""

    def __init__(self):
        super().__init__()
        hidden = WIDTH * 43 // 16
        self.norm_1, self.norm_2 = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.q, self.k, self.v, self.o = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(WIDTH, hidden, bias=False) for _ in range(2))
        self.activation, self.down = nn.SiLU(), nn.Linear(hidden, WIDTH, bias=False)

    def forward(self, x):
        y = self.norm_1(x)
        qkv = (f(y).unflatten(-1, (HEADS, -1)).transpose(1, 2) for f in (self.q, self.k, self.v))
        y = nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
        x = x + self.o(y.transpose(1, 2).flatten(2))
        y = self.norm_2(x)
        return x + self.down(self.activation(self.gate(y)) * self.up(y))


def check_a_side_stream(x):
    """The stream is far behind the host, and overwrites the tensor after each update."""
    accumulator, expected = ts.Accumulator(), ts.Accumulator()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        y = torch.empty_like(x)
        for scale in (1, 2, 4):
            torch.cuda._sleep(10**8)
            accumulator.update(torch.mul(x, scale, out=y))
        y.zero_()
    for scale in (1, 2, 4):
        expected.update((x * scale).cpu())
    assert accumulator.stats() == expected.stats(), "an update is out of order with its stream"


def check_a_capture(x):
    graph, refusal = torch.cuda.CUDAGraph(), ""
    with torch.cuda.graph(graph):
        y = x * 2
        try:
            ts.stats(y)
        except ts.DeviceError as error:
            refusal = str(error)
    assert "captured" in refusal, "a captured tensor was read"
    graph.replay()
    assert ts.stats(y) == ts.stats((x * 2).cpu()), "the capture was spoilt"


def time_watch(model, x):
    """A watched pass ends with `step`, which brings its results to the host."""

    def plain():
        model(x)
        torch.cuda.synchronize()

    def watched(**options):
        with ts.watch(model, **options) as run:
            output = model(x)
            run.step()
        return run, output

    run, output = watched()
    assert run.stats("") == ts.stats(output.cpu()), "watch differs from the CPU"
    calls = {"plain": plain, "pooled": watched, "channels": lambda: watched(channel_axis=-1)}
    times = best_times(calls, 10)
    print_header(
        f"Forward pass, bfloat16, {LAYERS} layers, {tuple(x.shape)}", "ms", "Time (target)"
    )
    for name, label, target in [
        ("pooled", "`watch`", TARGET),
        ("channels", "`watch`, per channel", None),
    ]:
        ratio = verdict(times[name] / times["plain"], target, "unwatched", at_most=True)
        print_row(label, f"{times[name] * 1e3:.1f}", ratio)


@torch.no_grad()
def main():
    os.environ["TENSORSTATS_CUDA"] = "1"
    print(f"\nPyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    with torch.device("cuda"):
        model = nn.Sequential(*(Block().bfloat16() for _ in range(LAYERS)))
        x = torch.randn(BATCH, TOKENS, WIDTH, dtype=torch.bfloat16)
    check_a_side_stream(x)
    check_a_capture(x)
    time_watch(model, x)


if __name__ == "__main__":
    main()

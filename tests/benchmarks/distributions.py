"""Times histograms, quantiles, accumulators, casts and compare, and weighs accumulators."""

from functools import partial

import numpy as np
import torch
from cases import MIB, normal, real_tensors
from checks import allocated_bytes, extra_memory
from tables import print_header, print_row, verdict
from timing import best_times

import tensorstats as ts

FRACTIONS = [0.001, 0.5, 0.999]


def torch_cast_report(x):
    cast = torch_float8(x)
    subnormal = (cast != 0) & (cast.abs() < 2**-6)
    counts = [mask.count_nonzero() for mask in (x.abs() > 464, (cast == 0) & (x != 0), subnormal)]
    return counts, 20 * torch.log10(x.norm() / (cast - x).norm())


def torch_compare(actual, reference):
    gaps = (actual - reference).abs()
    units = (reference.view(torch.int32) & 0x7F800000).view(torch.float32)
    norms = gaps.norm(), reference.norm(), actual.norm()
    mismatches = (actual.isfinite() != reference.isfinite()).count_nonzero()
    return gaps.max(0), (gaps / units).max(), norms, actual @ reference, mismatches


def torch_int8(x, scale):
    return (x / scale).round().clamp(-128, 127) * scale


def torch_float4(x):
    x = x.clamp(-6, 6)
    step = (x.view(torch.int32) & 0x7F800000).view(torch.float32).clamp(min=1) / 2
    return (x / step).round() * step


def torch_mx(x, emax, rounded):
    blocks = x.view(-1, 32)
    exponents = blocks.abs().amax(1, keepdim=True).view(torch.int32) >> 23
    scales = torch.exp2((exponents - emax).clamp(min=0) - 127.0)
    return rounded(blocks / scales) * scales


def torch_float8(x):
    return x.clamp(-448, 448).to(torch.float8_e4m3fn).float()


def torch_nvfp4(x):
    blocks = x.view(-1, 16)
    peaks = blocks.abs().amax(1, keepdim=True)
    whole = peaks.max() / 2688
    scales = torch_float8((peaks / 6 / whole).clamp(min=2**-6))
    return torch_float4(blocks * (1 / whole / scales)) * (whole * scales)


def torch_nf4(x):
    levels = torch.from_numpy(np.unique(ts.fake_quantize(np.linspace(-1, 1, 64), "nf4")))
    blocks = x.view(-1, 64)
    peaks = blocks.abs().amax(1, keepdim=True)
    cuts = (levels[:-1] + levels[1:]) / 2
    return levels[torch.bucketize(blocks * (1 / peaks.clamp(min=1e-38)), cuts)] * peaks


RECIPES = {
    "int8": partial(torch_int8, scale=0.04),
    "float8_e4m3fn": torch_float8,
    "mxfp8_e4m3": partial(torch_mx, emax=8, rounded=torch_float8),
    "mxfp4": partial(torch_mx, emax=2, rounded=torch_float4),
    "nvfp4": torch_nvfp4,
    "nf4": torch_nf4,
}


def accumulate(batches, channel_axis, distribution):
    accumulator = ts.Accumulator(channel_axis, distribution)
    for batch in batches:
        accumulator.update(batch)
    return accumulator


def compare_speeds(name, ours, rivals, target, rounds):
    times = best_times({"ours": ours} | rivals, rounds, budget=3)
    rival = min(rivals, key=times.get)
    ratio = verdict(times[rival] / times["ours"], target, rival)
    print_row(name, ratio, f"{times['ours'] * 1e3:,.1f}", f"{times[rival] * 1e3:,.1f}")


def run_counting(mebibytes, rounds):
    x = normal(mebibytes * MIB // 4)
    row = partial(compare_speeds, rounds=rounds)
    print_header(f"{mebibytes} MiB of float32", "Ratio", "tensorstats, ms", "The other, ms")
    for name, values in (("normal", x.copy()), ("ReLU output", np.maximum(x, 0))):
        rivals = {"PyTorch": partial(torch.histc, torch.from_numpy(values), 256)}
        row(f"`histogram`, 256 bins, {name}", partial(ts.histogram, values, 256), rivals, 8)
    batches = x.reshape(-1, MIB // 1024, 1024)
    for channel_axis, axis, kind in ((None, None, ""), (-1, 0, ", 1,024 channels")):
        rivals = {"`stats` of each": lambda axis=axis: [ts.stats(part, axis) for part in batches]}
        name = f"`update` in batches of 4 MiB{kind}, distribution"
        row(name, partial(accumulate, batches, channel_axis, True), rivals, 0.25)


def run_speeds(mebibytes, rounds):
    x = normal(mebibytes * MIB // 4)
    other = x * np.float32(1.001)
    tensor, other_tensor = torch.from_numpy(x.copy()), torch.from_numpy(other)
    row = partial(compare_speeds, rounds=rounds)
    print_header(f"{mebibytes} MiB of float32", "Ratio", "tensorstats, ms", "The other, ms")
    rivals = {"NumPy": partial(np.quantile, x, FRACTIONS)}
    row("`quantile` at three points", partial(ts.quantile, x, FRACTIONS), rivals, 10)
    batches = x.reshape(-1, MIB // 1024, 1024)
    for channel_axis, axis, kind in ((None, None, ""), (-1, 0, ", 1,024 channels")):
        rivals = {"`stats` of each": lambda axis=axis: [ts.stats(part, axis) for part in batches]}
        name = f"`update` in batches of 4 MiB{kind}"
        row(name, partial(accumulate, batches, channel_axis, False), rivals, 0.8)
    rivals = {"PyTorch": partial(torch_cast_report, tensor)}
    row("`cast_report` to float8", partial(ts.cast_report, x, "float8_e4m3fn"), rivals, 5)
    rivals = {"PyTorch": partial(torch_compare, other_tensor, tensor)}
    row("`compare`", partial(ts.compare, other, x), rivals, 5)
    for name, recipe in RECIPES.items():
        ours = partial(ts.fake_quantize, x, name, scale=0.04 if name == "int8" else None)
        assert np.array_equal(ours(), recipe(tensor).ravel())
        row(f"`fake_quantize` to {name}", ours, {"PyTorch": partial(recipe, tensor)}, 5)


def compare_updates(batches, channel_axis, rounds):
    accumulators = [ts.Accumulator(channel_axis) for _ in batches]
    axes = [channel_axis and (0, *range(2, x.ndim)) for x in batches]
    calls = {
        "update": lambda: list(map(ts.Accumulator.update, accumulators, batches)),
        "stats": lambda: list(map(ts.stats, batches, axes)),
    }
    times = best_times(calls, rounds)
    speed = sum(x.nbytes for x in batches) / times["update"] / 1e9
    return verdict(times["stats"] / times["update"], 0.8, "`stats`"), f"{speed:.3g}"


def run_real_updates(rounds):
    """Each layer has an accumulator, and a batch of 1,024 tokens or of four images."""
    print_header("`update` of", "Whole", "GB/s", "Per channel", "GB/s")
    for dtype in ("float32", "bfloat16"):
        for kind, tensors in real_tensors().items():
            batches = [np.concatenate([x.astype(dtype)] * 4) for x in tensors]
            whole, channels = (compare_updates(batches, axis, rounds) for axis in (None, 1))
            print_row(f"{kind} in {dtype}", *whole, *channels)


def run_memory(mebibytes):
    print_header("Memory", "MiB (target)", "After ten times the batches")
    set_up = f"x = np.random.default_rng(0).standard_normal({mebibytes * MIB // 4}, 'f4')"
    extra = extra_memory(set_up, f"ts.quantile(x, {FRACTIONS})")
    print_row("`quantile`, beyond its input", f"{extra / MIB:.1f} (64)", "")
    rng = np.random.default_rng(0)
    for distribution, target in ((False, 4), (True, 128)):
        held = []
        for count in (16, 160):
            before = allocated_bytes()
            batches = (rng.standard_normal((256, 4096)).astype("f4") for _ in range(count))
            accumulator = accumulate(batches, 1, distribution)
            held.append((allocated_bytes() - before) / MIB)
            del accumulator
        print_row(
            f"4,096 channels, 16 batches of 4 MiB{', distribution' * distribution}",
            f"{held[0]:.1f} ({target})",
            verdict(held[1] / held[0], 1.25, "as much", at_most=True),
        )


def run_distributions(mebibytes, rounds):
    run_speeds(mebibytes, rounds)
    run_memory(mebibytes)

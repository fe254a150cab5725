"""Times watch beside hand-written hooks and torchlens, describe, diff and the import."""

import copy
import gc
import pickle
import re
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial

import torch
import torchlens
from activations import IMAGE_MODEL, MODEL, photograph, token_ids
from checks import allocated_bytes, run_python
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from tables import print_header, print_row, verdict
from timing import best_times
from transformers import AutoModel, AutoModelForCausalLM, GPT2Config

import tensorstats as ts

MIB = 2**20


def hand_written(model, ids, per_channel):
    """What people write today: fewer statistics than ours, and none of them exact."""
    found = {}

    def hook(module, args, output):
        x = output if torch.is_tensor(output) else output[0]
        x = x.flatten(0, -2) if per_channel else x.flatten()
        zeros, nonfinite = (x == 0).sum(0), (~x.isfinite()).sum(0)
        found[module] = x.amin(0), x.amax(0), x.mean(0), x.std(0), zeros, nonfinite

    handles = [module.register_forward_hook(hook) for module in model.modules()]
    model(ids, use_cache=False)
    for handle in handles:
        handle.remove()


def with_torchlens(model, ids):
    with warnings.catch_warnings(action="ignore"):
        torchlens.trace(model, ids, {"use_cache": False}).cleanup()


def watched(model, **options):
    """A copy with the same weights, watched for as long as it lives, as in a training run."""
    twin = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    ts.watch(twin, **options)
    return twin


@torch.no_grad()
def run_overhead(rounds):
    text = AutoModelForCausalLM.from_pretrained(MODEL, use_cache=False), token_ids(8, 128), -1
    images = AutoModel.from_pretrained(IMAGE_MODEL), photograph().repeat(8, 1, 1, 1), 1
    print_header("Model", "No hooks, ms", "`watch`", "Per channel")
    for name, (model, x, axis) in {"distilgpt2, 8 x 128": text, "ResNet-50, 8": images}.items():
        models = {1: model, 1.05: watched(model), 1.1: watched(model, channel_axis=axis)}
        times = best_times({limit: partial(each, x) for limit, each in models.items()}, rounds, 8)
        plain = times.pop(1)
        ratios = (verdict(times[most] / plain, most, "the time", at_most=True) for most in times)
        print_row(name, f"{plain * 1e3:,.0f}", *ratios)


@torch.no_grad()
def run_rivals(rounds):
    ids, plain = token_ids(8, 128), AutoModelForCausalLM.from_pretrained(MODEL)
    models = {"no hooks": plain, "watch, with histograms": watched(plain, distribution=True)}
    calls = {name: partial(model, ids, use_cache=False) for name, model in models.items()}
    calls["hand-written hooks"] = lambda: hand_written(plain, ids, False)
    calls["hand-written hooks, per channel"] = lambda: hand_written(plain, ids, True)
    times = best_times(calls, rounds, budget=30)
    times |= best_times({"torchlens": lambda: with_torchlens(plain, ids)}, 2)  # it patches PyTorch

    print_header("distilgpt2, 8 x 128 tokens", "Ratio", "ms")
    for name, seconds in times.items():
        print_row(name, f"{seconds / times['no hooks']:.2f}", f"{seconds * 1e3:,.0f}")


def run_every(rounds, every=100):
    """Skipped steps are timed without the model's own work, in whose noise 1% would drown."""
    config = GPT2Config(vocab_size=1000, n_embd=256, n_layer=4, n_head=4)
    ids = token_ids(4, 128) % config.vocab_size

    def loop(is_watched):
        model = AutoModelForCausalLM.from_config(config)
        optimizer = torch.optim.AdamW(model.parameters())
        options = {"gradients": True, "parameters": True, "optimizer": optimizer, "every": every}

        def steps(count=every):
            model(ids, labels=ids, use_cache=False).loss.backward()
            for _ in range(count):
                optimizer.step()  # which has gradients to apply only the first time
                optimizer.zero_grad()

        return steps, ts.watch(model, **options) if is_watched else None

    (unwatched, _), (watched, run) = loop(False), loop(True)
    calls = {"step": lambda: unwatched(1), "unwatched": unwatched, "watched": watched}
    times = best_times(calls, rounds)
    plain, added = times["step"], times["watched"] - times["unwatched"]
    before = len(pickle.dumps(run))
    watched()
    size = round((len(pickle.dumps(run)) - before) / len(run.names()))

    print_header(f"Training a small GPT-2, every={every}", "Ratio", "Measured")
    cost = added / (every * plain)
    words = f"{cost:.2%}: {added * 1e3:,.0f} ms in {every} steps of {plain * 1e3:,.0f} ms"
    print_row("time added", verdict(cost / 0.01, 1, "1%", at_most=True), words)
    print_row("stored for a name", verdict(size / 128, 1, "128 B", at_most=True), f"{size} B")


@torch.no_grad()
def run_memory():
    layer = torch.nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 3)
    print_header("Memory of a run", "Ratio", "After 100 batches, KiB", "After 1,000, KiB")
    for name, axis in (("per tensor", None), ("per channel", -1)):
        held = []
        before = allocated_bytes()
        with ts.watch(model, channel_axis=axis):
            for batches in (100, 900):
                for _ in range(batches):
                    model(torch.randn(4, 16, 64))
                gc.collect()
                sys._clear_type_cache()  # which is bounded, but fills slowly
                held.append(allocated_bytes() - before)
        ratio = verdict(round(held[1] / held[0], 2), 1, "the memory", at_most=True)
        print_row(name, ratio, *(f"{size / 1024:,.0f}" for size in held))


def import_seconds(cache):
    """With bytecode, as after an installation."""
    source = "import numpy, ml_dtypes, threadpoolctl, tensorstats"
    log = run_python(
        "-X", "importtime", "-c", source, PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=cache
    ).stderr
    return int(re.search(r"(\d+) \| tensorstats$", log, re.MULTILINE)[1]) / 1e6


def run_describe(rounds):
    path = hf_hub_download("openai-community/gpt2", "model.safetensors")
    seconds = best_times({"describe": lambda: ts.describe(path)}, rounds)["describe"]
    tracemalloc.start()
    ts.describe(path)
    peak = tracemalloc.get_traced_memory()[1] / MIB
    tracemalloc.stop()
    with tempfile.TemporaryDirectory() as cache:
        importing = min(import_seconds(cache) for _ in range(rounds + 1))

    print_header("Work", "Ratio", "Measured")
    for name, value, limit, unit in (
        ("describe of GPT-2's safetensors file", seconds * 1e3, 1000, "ms"),
        ("its peak allocation", peak, 200, "MiB"),
        ("import tensorstats, beyond its dependencies", importing * 1e3, 30, "ms"),
    ):
        ratio = verdict(value / limit, 1, f"{limit:,} {unit}", at_most=True)
        print_row(name, ratio, f"{value:,.1f} {unit}")


def run_diff(rounds):
    """Every tensor differs, so its worst channel is sought too. Speeds are of the bytes read."""
    path = hf_hub_download("openai-community/gpt2", "model.safetensors")
    print_header("GPT-2 against itself in", "describe of both, ms", "diff, ms", "Relative speed")
    for dtype in (torch.bfloat16, torch.float32):
        with tempfile.NamedTemporaryFile() as other:
            save_file({n: (x * 1.01).to(dtype) for n, x in load_file(path).items()}, other.name)
            calls = {
                "describe": lambda: (ts.describe(other.name), ts.describe(path)),
                "diff": lambda: ts.diff(other.name, path),
            }
            times = best_times(calls, rounds)
        speed = verdict(times["describe"] / times["diff"], 0.5, "describe")
        print_row(str(dtype), *(f"{t * 1e3:,.0f}" for t in times.values()), speed)


def run_watching(rounds):
    run_describe(rounds)
    run_diff(rounds)
    run_memory()
    run_every(rounds)
    run_rivals(rounds)

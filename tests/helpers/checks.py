"""Comparisons with the reference, bit for bit, and ways to watch the package at work."""

import contextlib
import ctypes
import gc
import math
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import reference
import stand_in_cuda

import tensorstats as ts
from tensorstats import _tensorstats

ISAS = _tensorstats.supported_isas()


def bits(x):
    x = np.asarray(x)
    return x.view(f"u{x.itemsize}")


def assert_same_bits(actual, expected, context=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if actual.tobytes() == expected.tobytes():
        return
    differs = bits(actual) != bits(expected)
    raise AssertionError(
        f"{context}: at {np.argwhere(differs)[:3].tolist()}, "
        f"{actual[differs][:3].tolist()} is not {expected[differs][:3].tolist()}"
    )


def assert_same_stats(actual, expected, context=""):
    fields = actual.to_dict()
    assert list(fields) == list(expected)
    for name, value in fields.items():
        assert_same_bits(value, expected[name], f"{name} {context}")


@contextlib.contextmanager
def settings(isa=None, threads=None, shortcuts=True):
    saved_isa, saved_threads = _tensorstats.get_isa(), ts.get_num_threads()
    _tensorstats.set_isa(isa or saved_isa)
    ts.set_num_threads(threads or saved_threads)
    _tensorstats.allow_shortcuts(shortcuts)
    try:
        yield
    finally:
        _tensorstats.set_isa(saved_isa)
        ts.set_num_threads(saved_threads)
        _tensorstats.allow_shortcuts(True)


@contextlib.contextmanager
def device_limits(**ceilings):
    """csrc/gpu/vulkan/backend.h lists the limits."""
    _tensorstats.shrink_limits(**ceilings)
    try:
        yield
    finally:
        _tensorstats.shrink_limits()


@contextlib.contextmanager
def counting():
    """Yields a Counter that, after the block, says how often each rare path was taken."""
    before, taken = _tensorstats.counters(), Counter()
    yield taken
    taken.update({name: count - before[name] for name, count in _tensorstats.counters().items()})


@dataclass(frozen=True)
class OnCpu:
    isa: str
    threads: int | None
    shortcuts: bool

    def __call__(self, op, x, axis=None, **args):
        with settings(self.isa, self.threads, self.shortcuts):
            return getattr(ts, op)(x, axis, **args)


@dataclass(frozen=True)
class OnVulkan:
    """Also proves that shaders read every element."""

    resident: bool

    def __call__(self, op, x, axis=None, **args):
        if self.resident:
            x = ts.to_device(x)
        if self.resident and args.get("where") is not None:
            args["where"] = ts.to_device(args["where"])
        with counting() as taken:
            result = getattr(ts, op)(x, axis, **args, device="vulkan")
        assert taken["shader_elements"] == math.prod(np.shape(x))
        return result


VULKAN_PATHS = [OnVulkan(resident=False), OnVulkan(resident=True)]


@dataclass(frozen=True)
class OnCuda:
    """On the stand-in, from the host or from borrowed tensors with the same strides."""

    borrows: bool

    def __call__(self, op, x, axis=None, **args):
        if self.borrows and type(x) is np.ndarray:
            x = stand_in_cuda.tensor_like(x, offset=x.size % 2)
        if self.borrows and type(args.get("where")) is np.ndarray:
            args["where"] = stand_in_cuda.tensor_like(args["where"])
        with counting() as taken:
            result = getattr(ts, op)(x, axis, **args, device="cuda")
        assert taken["shader_elements"] == math.prod(np.shape(x))
        assert stand_in_cuda.take_complaint() == ""
        return result


CUDA_PATHS = [OnCuda(borrows=False), OnCuda(borrows=True)]
_gpu = "vulkan"
_left_to_stats = set()


def use_cuda():
    """From now on, every path and every place is on the stand-in."""
    global _gpu
    stand_in_cuda.load()
    _gpu = "cuda"


def leave_out_gpus():
    """From now on, every path and every place is on the CPU."""
    global _gpu
    _gpu = None


def gpu():
    return _gpu


def sample_on_vulkan():
    """A software driver takes a second to build the pipeline for each type and reduction. From now
    on, `stats` alone runs there on every type, and the others on a type of each kind."""
    global _left_to_stats
    _left_to_stats = {"int16", "int32", "uint8", "uint16", "uint32", "uint64", "bool"}
    _left_to_stats |= {"float16", "float8_e4m3fn", "float8_e5m2"}


def every_path(threads=(None,), op="stats", dtype=None):
    """Ways to call ts.<op>: on Vulkan, and on each instruction set both as shipped and with every
    output sent down the exact path."""
    if gpu() == "cuda":
        return CUDA_PATHS
    is_left_out = not gpu() or (op != "stats" and np.dtype(dtype).name in _left_to_stats)
    return ([] if is_left_out else VULKAN_PATHS) + [
        OnCpu(isa, count, shortcuts)
        for isa in ISAS
        for count in threads
        for shortcuts in (True, False)
    ]


@dataclass(frozen=True)
class Place:
    """Calls any function of x and `device` on an instruction set, on "vulkan" or "cuda", or with
    x "resident" on the first or "borrowed" on the second."""

    name: str

    def __call__(self, function, x, *arguments, **keywords):
        if self.name in ISAS:
            with settings(self.name):
                return function(x, *arguments, **keywords)
        x = ts.to_device(x) if self.name == "resident" else x
        x = stand_in_cuda.tensor_like(x) if self.name == "borrowed" else x
        with counting() as taken:
            result = function(x, *arguments, **keywords, device=gpu())
        assert taken["submissions"] > 0 or 0 in x.shape
        return result


def every_place():
    names = {"cuda": ("cuda", "borrowed"), "vulkan": (*ISAS, "vulkan", "resident"), None: ISAS}
    return [Place(name) for name in names[gpu()]]


def assert_within_one_unit(actual, expected, op, x, axis, where):
    """Where a product is not the correctly rounded one, it is under one unit from the truth."""
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    for i in np.flatnonzero(bits(actual) != bits(expected)):
        _, pairs = reference.slices(x, axis, where)
        truth, _ = reference.exact(op, *pairs[i])
        unit = reference.spacing(reference.binade(abs(truth)), actual.dtype)
        assert abs(Fraction(float(actual.flat[i])) - truth) < unit


def check(op, x, axis=None, threads=(None,), **args):
    """ts.<op> gives the reference's bits, or its exception, on every path."""
    try:
        expected = (
            reference.stats(x, axis, **args)
            if op == "stats"
            else reference.reduce(op, x, axis, **args)
        )
    except (OverflowError, ValueError) as error:
        expected = error
    work = f"{op} of {x.dtype}{x.shape} over {axis}"
    for path in every_path(threads, op, x.dtype):
        if isinstance(expected, Exception):
            with pytest.raises(type(expected), match=op):
                path(op, x, axis, **args)
            continue
        actual = path(op, x, axis, **args)
        context = f"{work} with {path}"
        if op == "stats":
            assert_same_stats(actual, expected, context)
        elif op.endswith("prod") and reference.is_float(expected.dtype):
            assert_within_one_unit(actual, expected, op, x, axis, args.get("where"))
        else:
            assert_same_bits(actual, expected, context)


def check_all(x, axis=None, ops=("stats", *reference.REDUCTIONS), **args):
    for op in ops:
        check(op, x, axis, **args)
        if op == "norm":
            check(op, x, axis, ord=1, **args)
            check(op, x, axis, ord=np.inf, **args)


def check_on_the_cpu(function, expected, *operands, **args):
    """On each instruction set and on the exact path, it gives the expected bits or overflow."""
    paths = [{"isa": isa} for isa in ISAS] + [{"shortcuts": False}]
    try:
        exact = expected(*operands, **args)
    except OverflowError:
        for path in paths:
            with settings(**path), pytest.raises(OverflowError, match="overflow='wrap'"):
                function(*operands, **args)
        return
    for path in paths:
        with settings(**path):
            assert_same_bits(function(*operands, **args), exact, f"{path} {args}")


def allocated_bytes():
    """What malloc has handed out. Unlike tracemalloc, it sees the library's own memory."""

    class Totals(ctypes.Structure):
        _fields_ = (("of", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Totals
    gc.collect()  # or earlier garbage might be freed between two measures
    totals = mallinfo().of
    return totals[4] + totals[7]  # in mappings of their own, and in the heap


def run_python(*arguments, cwd=None, check=True, **environment):
    """Runs a fresh interpreter, away from the source folder unless told otherwise."""
    with tempfile.TemporaryDirectory() as elsewhere:
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=cwd or elsewhere,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def run_script(source, **options):
    """Runs source that may use np, ts and the helpers in this folder."""
    prelude = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
        "import numpy as np, tensorstats as ts\n"
    )
    return run_python("-c", prelude + textwrap.dedent(source), **options)


def build_faulty_loader(folder):
    """Gives the environment in which tests/gpu/faulty_loader.c stands in for Vulkan's loader."""
    source, name = Path(__file__).parents[1] / "gpu/faulty_loader.c", "libvulkan.so.1"
    options = ["-shared", "-fPIC", f"-Wl,-soname,{name}"]
    subprocess.run(["cc", *options, source, "-o", folder / name], check=True)
    real = subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
    return {"LD_LIBRARY_PATH": str(folder), "REAL_LOADER": real}


def peak_memory():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def mapped_bytes():
    """Of private memory. Unlike resident pages, this does not move with the system's paging."""
    return 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def cap_memory(extra):
    """Lets this process allocate only so many more bytes. Mapped files do not count."""
    import resource  # which Windows lacks

    held = mapped_bytes()
    resource.setrlimit(resource.RLIMIT_DATA, (held + extra, resource.RLIM_INFINITY))


def extra_memory(set_up, call):
    """The bytes that a call adds to the peak of a fresh process."""
    script = f"""
        from checks import peak_memory
        open("/proc/self/clear_refs", "w").write("5")  # resets the peak
        before = peak_memory()
        {call}
        print(peak_memory() - before)
    """
    return int(run_script(textwrap.dedent(set_up) + "\n" + textwrap.dedent(script)).stdout)

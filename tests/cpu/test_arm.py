"""The CPU back end, cross-compiled for Arm and run under qemu, gives the reference's bits."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import reference
from checks import assert_same_bits, assert_within_one_unit
from samples import SAMPLES, cancelling, sample

ROOT = Path(__file__).parents[2]
COMPILER = [
    "ccache",
    "aarch64-linux-gnu-gcc",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    f"-I{ROOT}/csrc",
]

# In the order of the enumerations in csrc/core.
STATS = reference.STATS_COUNTS + reference.STATS_VALUES
STATISTICS = [*STATS, "count_nonzero", "sumsq", "norm1", "argmin", "argmax", "prod"]
STATUS_OF = {OverflowError: 2, ValueError: 3}

pytestmark = pytest.mark.slow
every_dtype = pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)


def build(folder, isa, optimization):
    """Compiles one instruction set's kernels, which then stand in for the other's too."""
    compiler = COMPILER + optimization
    other = "generic" if isa == "neon" else "neon"
    commands = [
        [
            f"-DISA={isa}",
            f'-DISA_HEADER="simd/{isa}.h"',
            "-c",
            source,
            "-o",
            f"{source.stem}.o",
        ]
        for source in ROOT.glob("csrc/kernels/**/*.c")
    ]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda args: subprocess.run(compiler + args, cwd=folder, check=True), commands)
        )
    sources = [*ROOT.glob("csrc/core/**/*.c"), *ROOT.glob("csrc/cpu/**/*.c"), *folder.glob("*.o")]
    link = [
        "-static",
        "-pthread",
        f"-Wl,--defsym=kernels_{other}=kernels_{isa}",
        Path(__file__).with_name("server.c"),
        *sources,
        "-lm",
        "-o",
        "server",
    ]
    subprocess.run(compiler + link, cwd=folder, check=True)
    return folder / "server"


# Without forced inlining, each kernel is compiled once and not for every type. Arm never chooses
# the generic kernels by itself, and every other test runs them on the host.
@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("neon", ["-Og", "-Dalways_inline="]), id="neon-plain"),
        pytest.param(("neon", ["-O2"]), id="neon", marks=pytest.mark.full_only),
        pytest.param(("generic", ["-O2"]), id="generic", marks=pytest.mark.full_only),
    ],
)
def server(request, tmp_path_factory):
    isa, optimization = request.param
    command = ["qemu-aarch64", build(tmp_path_factory.mktemp("arm"), isa, optimization)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().decode().split() == [isa] * 2
        yield process
    assert process.returncode == 0


def ask(server, settings, op, x, axis, where, outputs):
    """Returns the status, and an array for each (statistic, dtype) in `outputs`."""
    skip = 2 if op == "stats" else int(op.startswith("nan"))
    axes = 2**x.ndim - 1 if axis is None else 2**axis
    words = [*settings, skip, axes, reference.DTYPES.index(x.dtype), where is not None]
    words += [x.ndim, *x.shape[::-1], len(outputs)]
    for statistic, dtype in outputs:
        words += [STATISTICS.index(statistic), reference.DTYPES.index(dtype)]
    server.stdin.write(np.int64(words).tobytes() + x.tobytes())
    server.stdin.write(b"" if where is None else where.tobytes())
    server.stdin.flush()
    shape = () if axis is None else x.shape[:axis] + x.shape[axis + 1 :]
    status = np.frombuffer(server.stdout.read(8), np.int64)[0]
    return status, [
        np.frombuffer(server.stdout.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(
            shape
        )
        for _, dtype in outputs
    ]


def check(server, op, x, axis=None, where=None, threads=1):
    statistic, expected_status = op.removeprefix("nan"), 0
    if op == "stats":
        expected = reference.stats(x, axis, where=where)
    else:
        try:
            name, args = ("norm", {"ord": 1}) if op == "norm1" else (op, {})
            expected = {statistic: reference.reduce(name, x, axis, where=where, **args)}
        except (OverflowError, ValueError) as error:
            expected = {statistic: np.zeros((), reference.result_dtype(op, x.dtype))}
            expected_status = STATUS_OF[type(error)]
    outputs = [(name, values.dtype) for name, values in expected.items()]
    for settings in ((True, threads), (False, threads)):
        status, results = ask(server, settings, op, x, axis, where, outputs)
        assert status == expected_status
        for (name, values), actual in zip(expected.items(), results, strict=True):
            if status == 0 and name == "prod" and reference.is_float(values.dtype):
                assert_within_one_unit(actual, values, op, x, axis, where)
            elif status == 0:
                assert_same_bits(actual, values, f"{name} over {axis} with {settings}")


@every_dtype
@pytest.mark.parametrize("kind", SAMPLES)
def test_every_reduction_in_every_kernel_shape(server, dtype, kind):
    x = sample(kind, dtype, (67, 11))
    for axis in (None, 0, 1):
        for op in ("stats", "norm1", *reference.REDUCTIONS):
            check(server, op, x, axis)
        for op in ("stats", "nanargmax", "prod"):
            check(server, op, x, axis, sample("ordinary", bool, x.shape))


@every_dtype
def test_every_tail_length(server, dtype):
    for length in range(40):
        check(server, "stats", sample("with_specials", dtype, length))
        check(server, "sum", sample("ordinary", dtype, (65, length)), 1)


@pytest.mark.parametrize("dtype", [d for d in reference.DTYPES if d.itemsize <= 2], ids=str)
def test_every_bit_pattern(server, dtype):
    patterns = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    check(server, "stats", patterns.reshape(64, -1), 1)


def test_cancellation_on_several_threads(server):
    check(server, "stats", cancelling(np.float32, 200_000), threads=3)

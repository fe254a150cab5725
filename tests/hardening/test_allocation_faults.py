"""Each request for memory or a thread fails in turn. gpu/test_faults.py fails Vulkan's calls."""

import subprocess
import textwrap
from pathlib import Path

import pytest
import stand_in_cuda
from checks import run_script

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PRELUDE = f"""
import ctypes, itertools, os, traceback
sys.path.append({str(HERE)!r})
from workloads import X, accumulated, plain, workloads
"""
WITH_FAULTY_LIBC = """
libc = ctypes.CDLL(None)
spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if "_tensorstats" in line]
ctypes.c_size_t.in_dll(libc, "extension_start").value = int(spans[0][0], 16)
ctypes.c_size_t.in_dll(libc, "extension_end").value = int(spans[-1][1], 16)
countdown, blocks = (ctypes.c_int.in_dll(libc, n) for n in ("calls_until_failure", "live_blocks"))
"""


@pytest.fixture(scope="module")
def run_with_faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("libc") / "faulty.so"
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "faulty_libc.c", "-o", library], check=True)
    environment = {"LD_PRELOAD": str(library), **stand_in_cuda.environment()}
    prelude = PRELUDE + WITH_FAULTY_LIBC
    return lambda script: run_script(prelude + textwrap.dedent(script), **environment).stdout


def test_on_the_cpu(run_with_faults):
    output = run_with_faults("""
        from concurrent.futures import ThreadPoolExecutor
        ts.set_num_threads(3)

        def attempt(work, expected, calls):
            countdown.value = calls
            try:
                assert work() == expected
                outcome = "unharmed" if countdown.value > 0 else "coped"
            except MemoryError:
                outcome = "raised"
            countdown.value = 0
            assert blocks.value == 0 and work() == expected
            return outcome

        outcomes = ["unharmed", "coped", "raised", "wrong"]
        import dask.array
        dask.config.set(scheduler="sync")
        lazy = dask.array.from_array(X[:2000], 1000)
        in_chunks = {
            "passes": lambda: plain(ts.median(lazy)),
            "pieces": lambda: plain(ts.compare(lazy, lazy[::-1])),
        }
        for name, work in (workloads() | in_chunks).items():
            expected = work()
            for calls in itertools.count(1):
                if os.fork() == 0:  # a new process and thread have no pool and no scratch yet
                    trial = ThreadPoolExecutor().submit(attempt, work, expected, calls)
                    os._exit(outcomes.index("wrong" if trial.exception() else trial.result()))
                outcome = outcomes[os.waitstatus_to_exitcode(status := os.wait()[1])]
                assert os.WIFEXITED(status) and outcome != "wrong", (name, calls)
                print(outcome)
                sys.stdout.flush()
                if outcome == "unharmed":
                    break
    """)
    assert min(output.count("coped"), output.count("raised")) >= 20


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_on_opening_a_gpu(run_with_faults, device):
    output = run_with_faults(f"""
        def work():
            assert ts.stats(ts.to_device(X[:9], "{device}"), 0) == ts.stats(X[:9], 0)

        for calls in itertools.count(1):
            if os.fork() == 0:  # in which the driver has yet to start
                countdown.value = calls
                try:
                    work()
                except (MemoryError, ts.DeviceError):
                    print("raised", flush=True)
                spared, countdown.value = countdown.value > 0, 0
                work()
                held = blocks.value  # the pipelines
                work()
                print("leaked" * (blocks.value != held), end="", flush=True)
                os._exit(10 + spared)
            status = os.waitstatus_to_exitcode(os.wait()[1])
            assert status in (10, 11)
            if status == 11:
                break
    """)
    assert output.count("raised") >= 3
    assert "leaked" not in output


def test_in_the_layer_that_gpus_share(run_with_faults):
    output = run_with_faults("""
        from stand_in_cuda import take_complaint, tensor_like
        os.environ["TENSORSTATS_CUDA"] = "1"
        x = X[:9]
        tensor = tensor_like(x)
        for work in (
            lambda x: accumulated(x, 1),
            lambda x: ts.histogram(x, 100),
            lambda x: ts.quantile(x, 0.3, 1),
            lambda x: ts.cast_report(x, "int8", channel_axis=1),
            lambda x: ts.cast_report(x, "nvfp4"),
            lambda y: ts.compare(y, x[::-1], 0),
        ):
            expected = plain(work(x))
            assert plain(work(tensor)) == expected
            held = blocks.value  # the modules
            for calls in itertools.count(1):
                countdown.value = calls
                try:
                    assert plain(work(tensor)) == expected
                except (MemoryError, ts.DeviceError):
                    print("raised")
                spared, countdown.value = countdown.value > 0, 0
                assert blocks.value == held and take_complaint() == ""
                if spared:
                    break
    """)
    assert output.count("raised") >= 20


def test_in_the_interpreter():
    """It calls the binding directly where it can, since CPython 3.11 itself leaks the arguments of
    some calls that run out of memory."""
    script = """
        import _testcapi
        from tensorstats import _tensorstats as c
        from tensorstats._quantization.cast import read_cast
        x, mask, out = X[:3], X[:3] > 0, np.empty(40, "f4")
        resident, stored = ts.to_device(x), accumulated(x, 1)
        cast = read_cast(c.check_input(x), "nf4", None, 0, None, None, True, "floor")
        for work in (
            lambda: ts.stats(x, 0),
            lambda: ts.stats(x.T, where=mask.T),
            lambda: ts.minmax(x, (0,), initial=(0, 1)),
            lambda: ts.sum(resident, 0, out=out),
            lambda: tuple(c.supported_isas()),
            lambda: ts.max(x.view("float8_e4m3fnuz"), 0),
            lambda: (ts.vecdot(x, x), ts.matmul(x, x.T), ts.cumsum(x, 0)),
            lambda: (c.fake_quantize(cast), c.measure_cast(cast), c.compare(x, x, 0, None, None)),
            lambda: ts.Accumulator.from_bytes(stored).to_bytes(),
        ):
            expected, failures, references = plain(work()), 0, sys.getrefcount(x)
            for calls in range(400):
                _testcapi.set_nomemory(calls, calls + 1)
                try:
                    result = work()
                except Exception:
                    result = None
                _testcapi.remove_mem_hooks()
                failures += result is None
                assert result is None or plain(result) == expected
            print(failures > 0, result is not None, sys.getrefcount(x) == references)
    """
    assert run_script(PRELUDE + textwrap.dedent(script)).stdout == "True True True\n" * 9

"""Installs the committed package in every way that users do, and runs it away from the checkout.

The arguments are further Python interpreters to try the wheel on.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
JOB = """
import sys, numpy as np, tensorstats as ts
from tensorstats import testing
x = np.random.default_rng(0).standard_normal((999, 777)).astype("bfloat16")
accumulator = ts.Accumulator(1, distribution=True)
accumulator.update(ts.to_device(x))
assert ts.Accumulator.from_bytes(accumulator.to_bytes()).stats() == ts.stats(x, 0)
assert ts.median(x) == ts.median(x, device="vulkan") and ts.histogram(x)[0].sum() == x.size
for method in ("minmax", "percentile", "mse", "entropy"):
    assert ts.cast_report(x, "int8", scale=ts.calibrate(x, method=method).scale).sqnr_db > 20
assert "bfloat16" in str(ts.describe(x)) and testing.check(ts.var, "var").ok
print("Python", sys.version.split()[0], "NumPy", np.__version__, ts._tensorstats.COMPILER)
"""


def run(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\n{command} failed")
    return done.stdout


def install_and_run(title, python, *requirements, **environment):
    with tempfile.TemporaryDirectory() as venv:
        run(python, "-m", "venv", venv)
        run(f"{venv}/bin/pip", "install", "--quiet", *requirements, **environment)
        assert "vulkan:0" in run(f"{venv}/bin/tensorstats")
        without_driver = run(f"{venv}/bin/tensorstats", VK_ICD_FILENAMES="/absent.json")
        assert "no Vulkan driver was found; install" in without_driver
        print(f"{title}: {run(f'{venv}/bin/python', '-c', JOB)}", end="", flush=True)


def build():
    """The source distribution, and a wheel from that which auditwheel has accepted."""
    run("git", "clone", "--quiet", ROOT, "clone")
    run(sys.executable, "-m", "build", "--outdir", "dist", "clone")
    run(sys.executable, "-m", "auditwheel", "repair", "-w", "audited", *Path("dist").glob("*.whl"))
    (sdist,), (wheel,) = Path("dist").glob("*.tar.gz"), Path("audited").glob("*-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"tensorstats/py.typed", "tensorstats/_tensorstats.pyi"} <= set(archive.namelist())
        assert not any("vulkan" in name for name in archive.namelist())  # as it would be if linked
    assert wheel.stat().st_size < 8_000_000
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB", flush=True)
    return sdist, wheel


def main():
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sdist, wheel = build()
        install_and_run("wheel", sys.executable, wheel, "numpy==2.0.*")
        for python in (sys.executable, *sys.argv[1:]):
            install_and_run("wheel", python, wheel)
        install_and_run("sdist", sys.executable, sdist, CC="clang")
        install_and_run("git URL", [sys.executable, *sys.argv[1:]][-1], f"git+file://{ROOT}")


if __name__ == "__main__":
    main()

"""Builds the wheel for another platform, installs it in that platform's Python, and tests it.

Usage: foreign.py windows|arm|manylinux [PYTEST_ARGUMENT...]. It keeps everything in build/.
"""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

from toolchains import ROOT, clang_for, copy_vulkan_headers, script

REQUIREMENTS = ["numpy", "ml_dtypes", "threadpoolctl", "pytest", "hypothesis", "colorama"]


def run(*command, cwd=ROOT, **environment):
    if subprocess.run(command, cwd=cwd, env=os.environ | environment).returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed")


@dataclass
class Platform:
    name: str
    host: str  # Python's name for it
    conda: str  # conda's
    tag: str  # a wheel's
    target: str = ""  # Zig's

    def __post_init__(self):
        self.folder = ROOT / "build" / self.name
        self.prefix = self.folder / "python"
        self.site = self.folder / "site-packages"  # by this name, Hypothesis does not parse it all

    def install(self, *requirements):
        tags = {self.tag.replace("_2_28", f"_2_{minor}") for minor in range(17, 29)}
        options = ["--python-version=3.11", "--only-binary=:all:", f"--target={self.site}"]
        options += [f"--platform={tag}" for tag in tags]
        run("pip", "install", "--quiet", "--no-compile", "--upgrade", *options, *requirements)

    def set_up(self):
        if not (self.site / "pytest").exists():
            options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
            options += [f"--platform={self.conda}", f"--prefix={self.prefix}"]
            run("micromamba", "create", *options, "python=3.11", *self.conda_packages())
            self.install(*REQUIREMENTS)

    def toolchain(self):
        """The platform's own headers come first, since they give the sizes of C's types."""
        headers = [self.prefix / self.headers, self.site / "numpy/_core/include"]
        clang = shlex.join(["ccache", str(clang_for(self.target)), *(f"-I{h}" for h in headers)])
        copy_vulkan_headers(self.folder / "vulkan/include")
        sdk = str(self.folder / "vulkan")
        return {"CC": clang, "LDSHARED": f"{clang} -shared -s", "VULKAN_SDK": sdk}

    def build(self):
        base, wheels = self.folder / "build", self.folder / "wheels"
        for stale in (base, wheels):
            shutil.rmtree(stale, ignore_errors=True)
        base.mkdir()
        run(
            *(sys.executable, "-Wignore", "setup.py", "--quiet", "egg_info", "--egg-base", base),
            *("build", "--build-base", base, "build_ext", "--library-dirs", self.prefix / "libs"),
            *("bdist_wheel", "--skip-build", "--dist-dir", wheels),
            _PYTHON_HOST_PLATFORM=self.host,
            **self.toolchain(),
        )
        (wheel,) = wheels.glob("*.whl")
        return wheel

    def test(self, arguments):
        """Away from the checkout, whose tensorstats folder would hide the installed one."""
        self.python("-m", "tensorstats")
        self.python(os.path.relpath(ROOT / "tests/platforms/installed.py", self.folder), *arguments)


class Windows(Platform):
    headers = "include"

    def conda_packages(self):
        return []

    def python(self, *arguments):
        if not (self.folder / "wine").exists():
            self.wine("winecfg", "-v", "win10")
        self.wine(self.prefix / "python.exe", *arguments)

    def wine(self, *command):
        """Wine's Vulkan needs a screen. Its C runtime lacks functions that NumPy calls, and so
        gives way to Microsoft's, which comes with this Python. Its streams must be pipes."""
        piped = 'set -o pipefail; true | wine "$@" 2>&1 | cat'
        run(
            *("xvfb-run", "--auto-servernum", "bash", "-c", piped, "wine", *command),
            cwd=self.folder,
            PYTHONPATH=f"Z:{self.site}",
            WINEPREFIX=str(self.folder / "wine"),
            WINEDEBUG="-all",
            WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d",
        )


class Linux(Platform):
    """With glibc 2.28, on which the machine's Vulkan drivers do not load."""

    headers = "include/python3.11"

    def conda_packages(self):
        return [f"sysroot_{self.conda}=2.28", "libstdcxx"]

    def build(self):
        """auditwheel tags it with the glibc that it needs, and install() takes none above 2.28."""
        audited = self.folder / "wheels/audited"
        run("auditwheel", "repair", "--wheel-dir", audited, super().build())
        (wheel,) = audited.glob("*.whl")
        return wheel

    def python(self, *arguments):
        (glibc,) = self.prefix.glob("*/sysroot/lib64")
        command = ["qemu-aarch64"] * (self.name == "arm")
        command += [f"{glibc}/ld-2.28.so", "--library-path", f"{glibc}:{self.prefix}/lib"]
        command += [f"{self.prefix}/bin/python3.11"]
        python = script(self.prefix / "bin/foreign-python", f'exec {shlex.join(command)} "$@"')
        environment = {"PYTHONPATH": str(self.site), "PYTHONEXECUTABLE": str(python)}
        environment |= {"EMULATED": "1"} if self.name == "arm" else {}
        run(python, *arguments, cwd=self.folder, **environment)


class Manylinux(Linux):
    def toolchain(self):
        """This machine's compiler, as in a release. Only the C library is another."""
        (root,) = self.prefix.glob("*/sysroot")
        folders = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64"]
        return {"LDSHARED": shlex.join(["cc", "-shared", *folders])}


PLATFORMS = {
    "windows": Windows("windows", "win-amd64", "win-64", "win_amd64", "x86_64-windows-gnu"),
    "arm": Linux(
        "arm", "linux-aarch64", "linux-aarch64", "manylinux_2_28_aarch64", "aarch64-linux-gnu.2.28"
    ),
    "manylinux": Manylinux("manylinux", "linux-x86_64", "linux-64", "manylinux_2_28_x86_64"),
}

if __name__ == "__main__":
    platform = PLATFORMS[sys.argv[1]]
    platform.set_up()
    wheel = platform.build()
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB", flush=True)
    platform.install("--no-deps", wheel)
    platform.test(sys.argv[2:])

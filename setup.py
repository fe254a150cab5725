"""Builds the extension: the kernels once per instruction set, and the shaders into the binary."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, SetupError

# isort: split
from distutils.ccompiler import new_compiler  # setuptools supplies it

sys.path.insert(0, "shaders/cuda")
import to_ptx

# Such as linux-x86_64, macosx-11.0-arm64 or win-amd64. A cross build sets _PYTHON_HOST_PLATFORM.
TARGET = sysconfig.get_platform()
FOR_WINDOWS = TARGET.startswith("win")
MACHINE = TARGET.rpartition("-")[2]
if MACHINE == "universal2":  # each processor has kernels of its own, so a build serves only one
    MACHINE = platform.machine()
    os.environ["ARCHFLAGS"] = f"-arch {MACHINE}"

# The error bounds assume that each operation is rounded as written.
FLAGS = [
    "-std=gnu17",
    "-O2",
    "-g0",
    "-ffp-contract=off",
    "-fno-fast-math",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fopenmp-simd",  # only its pragmas: there is no OpenMP runtime
    "-fvisibility=hidden",
    "-pthread",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
]
if FOR_WINDOWS:
    FLAGS.append("-mno-ms-bitfields")  # stored structs are packed, as everywhere else

# Unaligned, a hot loop gains or loses up to a tenth whenever other code moves it.
AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi2", "-falign-loops=32"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
SPECIAL_ISAS = {
    "x86_64": {"avx512": AVX512, "avx2": AVX2},
    "amd64": {"avx512": AVX512, "avx2": AVX2},
    "aarch64": {"neon": []},
    "arm64": {"neon": []},
}
ISA_FLAGS = SPECIAL_ISAS.get(MACHINE, {}) | {"generic": []}


def files(*patterns: str) -> list[str]:
    return sorted(path.as_posix() for pattern in patterns for path in Path().glob(pattern))


def clang_for_windows() -> list[str]:
    """MSVC has no vector types. Zig's Clang brings the headers, the linker and the helpers for
    128-bit integers, and needs only the C runtime that Python itself uses."""
    if command := os.environ.get("CC"):
        return shlex.split(command, posix=os.name == "posix")
    zig = Path(find_spec("ziglang").origin).with_name("zig")
    return [str(zig), "cc", "-target", "x86_64-windows-gnu"]


class BuildExtension(build_ext):
    def build_extensions(self) -> None:
        if FOR_WINDOWS:
            self.compiler, clang = new_compiler(compiler="unix"), clang_for_windows()
            self.compiler.set_executables(compiler_so=clang, linker_so=[*clang, "-shared", "-s"])
            self.compiler.set_include_dirs(self.include_dirs)
            self.compiler.set_library_dirs(self.library_dirs)
        super().build_extensions()

    def get_libraries(self, ext: Extension) -> list[str]:
        """setuptools would link one release's DLL on Windows, and not that of the stable ABI."""
        return ["python3"] if FOR_WINDOWS else super().get_libraries(ext)

    def get_ext_filename(self, name: str) -> str:
        if FOR_WINDOWS:
            return f"{Path(*name.split('.'))}.pyd"
        return super().get_ext_filename(name)

    def build_extension(self, ext: Extension) -> None:
        self.prepare(ext)
        self.force = True  # timestamps cannot tell that the SDK has come or gone
        super().build_extension(ext)

    def prepare(self, ext: Extension) -> None:
        """Compiles the shaders and the kernels, and adds the GPU back ends to the sources."""
        Path(self.build_temp).mkdir(parents=True, exist_ok=True)
        if sdk := os.environ.get("VULKAN_SDK"):
            ext.include_dirs.append(f"{sdk}/include")
            os.environ["PATH"] += f"{os.pathsep}{sdk}/bin"
        ext.include_dirs += ["shaders", self.build_temp]
        has_vulkan = self.add_driver(ext, "vulkan", self.missing_vulkan_part(ext))
        has_cuda = self.add_driver(ext, "cuda", self.missing_cuda_part())
        if has_vulkan:
            self.compile_spirv()
        if has_cuda:
            self.compile_ptx()
        if has_vulkan or has_cuda:
            drivers = files("csrc/gpu/vulkan/*.c", "csrc/gpu/cuda/*.c")
            ext.sources += [path for path in files("csrc/gpu/**/*.c") if path not in drivers]
        ext.extra_objects = self.compile_kernels()

    def add_driver(self, ext: Extension, name: str, missing: str | None) -> bool:
        """Adds a driver layer to the sources, or else the file that says why there is none."""
        absent, switch = files(f"csrc/gpu/{name}/absent.c"), f"TENSORSTATS_REQUIRE_{name.upper()}"
        if not missing:
            ext.sources += [path for path in files(f"csrc/gpu/{name}/*.c") if path not in absent]
        elif os.environ.get(switch) == "1":
            raise SetupError(f"{switch} is set, but there is no {missing}")
        else:
            self.warn(f"building without the {name} back end, since there is no {missing}")
            ext.sources += absent
        return not missing

    def missing_vulkan_part(self, ext: Extension) -> str | None:
        if not shutil.which("glslc"):
            return "glslc on the PATH (on Debian, install glslc)"
        try:
            self.compiler.compile(
                ["csrc/gpu/vulkan/loader.c"], self.build_temp, include_dirs=ext.include_dirs
            )
        except CompileError:
            return "usable vulkan/vulkan.h (on Debian, install libvulkan-dev)"
        return None

    def missing_cuda_part(self) -> str | None:
        if to_ptx.can_compile(Path(self.build_temp)):
            return None
        return "Clang that compiles CUDA (on Debian, install clang)"

    def compile_spirv(self) -> None:
        for shader in files("shaders/**/*.comp"):
            words = Path(self.build_temp, f"{Path(shader).name}.inc")
            options = ["--target-env=vulkan1.1", "-O", "-Werror", "-mfmt=c"]
            subprocess.run(["glslc", *options, shader, "-o", words], check=True)

    def compile_ptx(self) -> None:
        folder = Path(self.build_temp)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            builds = [
                pool.submit(to_ptx.compile_shader, shader, variant, folder)
                for shader in map(Path, files("shaders/*.comp"))
                for variant in to_ptx.variants_of(shader)
            ]
        (folder / "ptx.inc").write_text("".join(build.result() for build in builds))

    def compile_kernels(self) -> list[str]:
        def compile_one(isa: str, source: str) -> str:
            (built,) = self.compiler.compile(
                [source],
                f"{self.build_temp}/{isa}",
                macros=[("ISA", isa), ("ISA_HEADER", f'"simd/{isa}.h"')],
                include_dirs=["csrc"],
                extra_postargs=FLAGS + ISA_FLAGS[isa],
            )
            return str(built)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            builds = [
                pool.submit(compile_one, isa, source)
                for source in files("csrc/kernels/**/*.c")
                for isa in ISA_FLAGS
            ]
        return [build.result() for build in builds]


class BuildLibrary(BuildExtension):
    description = "build libtensorstats.a, the C library alone"

    def build_extension(self, ext: Extension) -> None:
        self.compiler.set_include_dirs([])  # Python's
        ext.include_dirs = ["csrc"]
        ext.sources = [path for path in ext.sources if not path.startswith("csrc/python")]
        self.prepare(ext)
        objects = self.compiler.compile(
            ext.sources,
            self.build_temp,
            include_dirs=ext.include_dirs,
            extra_postargs=ext.extra_compile_args,
        )
        Path(self.build_lib, "libtensorstats.a").unlink(missing_ok=True)
        self.compiler.create_static_lib(objects + ext.extra_objects, "tensorstats", self.build_lib)


setup(
    ext_modules=[
        Extension(
            "tensorstats._tensorstats",
            sources=files(*(f"csrc/{layer}/**/*.c" for layer in ("api", "core", "cpu", "python"))),
            include_dirs=["csrc", np.get_include()],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=[*FLAGS, "-O3"],
            extra_link_args=[] if FOR_WINDOWS else ["-pthread"],
            libraries=["m", "dl"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildExtension, "build_library": BuildLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

"""Every C file compiles without a warning for macOS, which CI cannot run, and with Debian's Clang.

The headers of Python, NumPy and Vulkan are this machine's, and the shaders are left empty.
"""

import subprocess
import sysconfig

import numpy as np
import pytest
from toolchains import ROOT, clang_for, copy_vulkan_headers

# Without forced inlining, each kernel is compiled once and not for every type.
FLAGS = ["-std=gnu17", "-O0", "-g0", "-Dalways_inline=", "-fno-sanitize=undefined", "-Werror"]
FLAGS += ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-DPy_LIMITED_API=0x030B0000"]
AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "isa"),
    [("aarch64-macos.11.0", "neon"), ("x86_64-macos.11.0", "avx2"), ("native", "generic")],
)
def test_the_sources_compile(target, isa, tmp_path):
    copy_vulkan_headers(tmp_path)
    for shader in ROOT.glob("shaders/**/*.comp"):
        (tmp_path / f"{shader.name}.inc").write_text("{0}")
    (tmp_path / "ptx.inc").write_text('(void)shader, (void)print("");')
    clang = ["clang", "-fsyntax-only", "-Wno-unused-command-line-argument"]  # older than Zig's
    if target != "native":
        (tmp_path / "endian.h").touch()  # NumPy's headers were configured for Linux
        clang = [clang_for(target)]
    command = [*clang, *FLAGS, "-Icsrc", "-Ishaders", "-c", "-o", tmp_path / "out.o"]
    for folder in (tmp_path, sysconfig.get_path("include"), np.get_include()):
        command += ["-isystem", folder]
    kernel = [f"-DISA={isa}", f'-DISA_HEADER="simd/{isa}.h"', *(AVX2 if isa == "avx2" else [])]

    def compiles(source):
        options = kernel if source.is_relative_to(ROOT / "csrc/kernels") else []
        return subprocess.run([*command, *options, source], cwd=ROOT).returncode == 0

    sources = sorted(ROOT.glob("csrc/**/*.c"))
    assert len(sources) > 50
    assert [source for source in sources if not compiles(source)] == []

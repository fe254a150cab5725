"""Our declarations of the driver API, compiled against NVIDIA's own cuda.h."""

import subprocess
from pathlib import Path

import pytest
from stand_in_cuda import include_folder

HEADER = (Path(__file__).parents[2] / "csrc/gpu/cuda/libcuda.h").read_text()
CHECKS = """
#define SAME_VALUE(name, value) _Static_assert(name == value, #name);
FOR_EACH_CUDA_CONSTANT(SAME_VALUE)

// cuda.h renames each function to its symbol, with a macro.
#define TEXT(name) #name
#define EXPANDED(name) TEXT(name)
#define SAME_FUNCTION(name, version, ...)                                                      \\
    _Static_assert(!__builtin_strcmp(EXPANDED(cu##name), "cu" #name #version), #name);         \\
    _Static_assert(__builtin_types_compatible_p(typeof(&cu##name), typeof(ours.name)), #name);
CudaFunctions ours;
FOR_EACH_CUDA_FUNCTION(SAME_FUNCTION)

#define SAME_TYPES(a, b) _Static_assert(__builtin_types_compatible_p(a, b), #a);
"""


def compile_errors(header):
    types = []
    for line in header.splitlines():
        if line.startswith("typedef") and line.endswith(";"):
            first, *others = line.removeprefix("typedef ").removesuffix(";").split(", ")
            meaning, name = first.replace("*", "* ").rsplit(" ", 1)
            types += [f"SAME_TYPES({each}, {meaning})\n" for each in (name, *others)]
    assert len(types) > 10
    source = "#include <cuda.h>\n" + header.replace("#pragma once", "") + CHECKS
    command = ["cc", "-fsyntax-only", "-xc", f"-I{include_folder()}", "-"]
    result = subprocess.run(command, input=source + "".join(types), capture_output=True, text=True)
    return result.stderr if result.returncode else ""


def test_they_agree():
    assert compile_errors(HEADER) == ""


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("RELAXED, 2", "RELAXED, 1"),
        ("X(CtxPushCurrent, _v2", "X(CtxPushCurrent, "),
        ("X(MemFreeAsync, ", "X(MemFreeAsync, _v2"),
        ("size_t words", "int words"),
        ("unsigned long long CUdeviceptr", "unsigned CUdeviceptr"),
    ],
)
def test_a_wrong_one_would_show(right, wrong):
    assert right in HEADER
    assert "error" in compile_errors(HEADER.replace(right, wrong))

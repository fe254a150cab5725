"""Compiles a compute shader to PTX with Clang, for csrc/gpu/cuda/ptx.c to embed.

GLSL is nearly C++. The headers here supply its types and built-ins, and a few rules respell the
rest. The shader becomes the body of a class, so that its globals belong to one thread.

Specialisation constants stay blank in the PTX, and the driver folds them once the host has filled
them in. Clang does better with a constant that it knows, so common variants get texts of their own.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

CLANG = shlex.split(os.environ.get("CLANG", "clang"))
GLSL_FLAGS = ["-xc", "-E", "-P", "-DGL_core_profile", "-DKEEPS_DENORMALS=true"]
CUDA_FLAGS = [
    "-xcuda",
    "--cuda-device-only",
    "--cuda-gpu-arch=sm_75",
    *("-Xclang", "-target-feature", "-Xclang", "+ptx64"),
    *("--cuda-path=.", "-nocudainc", "-nocudalib"),  # a toolkit, if there is one, has no say
    "-std=c++20",
    "-S",
    "-O2",
    "-ffp-contract=off",  # this marks each operation `.rn`, which the driver may not fuse either
    "-fwrapv",
    "-fno-strict-aliasing",
    "-Wno-everything",
    "-Werror=uninitialized",  # in GLSL, the second x of `uint x = x` is an outer one
]
HEADER = Path(__file__).with_name("kernel.h")

# What a text is compiled for. BURST sizes an array of registers, so it cannot stay blank. It
# changes no result, so a text serves whatever burst the host asks for.
ANY_VARIANT = {"BURST": 2}
FLOAT = {"TYPE_IS_SIGNED": 1, "TYPE_IS_BOOL": 0}
COMMON_VARIANTS = {
    "summary": [  # bfloat16, float16 and float32
        FLOAT | {"TYPE_BITS": 16, "TYPE_SIGNIFICAND_BITS": 8, "LIMBS": 2, "BURST": 4},
        FLOAT | {"TYPE_BITS": 16, "TYPE_SIGNIFICAND_BITS": 11, "LIMBS": 2, "BURST": 4},
        FLOAT | {"TYPE_BITS": 32, "TYPE_SIGNIFICAND_BITS": 24, "LIMBS": 3, "BURST": 2},
    ]
}

SHARED_LENGTH = 1 << 16  # of every shared array, until the host fills in the true one
CONSTANT = r"(?m)^(?:layout\(constant_id = (.*?)\) )?const (u?int) (\w+) =\s([^;]*)"
BLOCK = r"layout\(binding = ([^)]*)\) {} \w+ {{\s*(\w+) (\w+)[][]*;\s*}}"


def variants_of(shader: Path) -> list[dict[str, int]]:
    """In the order in which the host tries them."""
    return [*COMMON_VARIANTS.get(shader.stem, []), ANY_VARIANT]


def with_includes(path: Path) -> str:
    text = re.sub(r"(?m)^#(version|extension).*", "", path.read_text())
    return re.sub(r'(?m)^#include "(.*)"', lambda m: with_includes(path.with_name(m[1])), text)


def parentheses(depth: int) -> str:
    """A pattern for a balanced pair."""
    return rf"\((?:[^()]|{parentheses(depth - 1)})*\)" if depth else r"\(\)"


def places(swizzle: str) -> str:
    return ", ".join(str("xyzw".index(letter)) for letter in swizzle)


class Kernel:
    """A shader on its way from GLSL to CUDA C++."""

    def __init__(self, shader: Path, known: dict[str, int]) -> None:
        self.known = known
        self.conditions = [f"shader == SHADER_{shader.stem.upper()}"]  # for the host to choose it
        self.shared_lengths: list[str] = []
        self.title = f"// {shader.stem}"  # the text's first line, which tells the variant
        source = with_includes(shader) + "\nBINDING_COUNT CONSTANT_COUNT CONSTANT_GROUP_THREADS"
        expanded = subprocess.check_output([*CLANG, *GLSL_FLAGS, "-"], input=source, text=True)
        self.body, *numbers = expanded.rsplit(maxsplit=3)
        self.binding_count, self.constant_count, self.group_threads = map(int, numbers)
        self.on_host = {"gl_WorkGroupSize.x": f"constants[{self.group_threads}]"}  # constants, in C
        self.structs = re.findall(r"struct (\w+)", self.body)
        self.respell()

    def respell(self) -> None:
        types = rf"\b(?:u?int|bool|float|double|[biud]?vec\d|mat4|{'|'.join(self.structs)})\b"
        # `T a, b[2];` becomes `T a; T b[2];`.
        later_array = (
            rf"((?:const |shared )?{types}) (\w+(?:[^;(){{}}]|{parentheses(8)})*?),\s*(\w+\[)"
        )
        while re.search(later_array, self.body):
            self.body = re.sub(later_array, r"\1 \2; \1 \3", self.body)
        rules = {
            r"layout\(local_size.*": "",
            CONSTANT: self.constant,
            BLOCK.format("uniform"): r"using Uniform = \2; const \2 &\3 = *(\2 *)bindings[\1]",
            BLOCK.format(r"(?:\w+ )*buffer"): self.buffer,
            r"shared (\w+) (\w+)\[(.*?)\]": self.shared_array,
            rf"({types})\[\w*\]\(": r"array_of<\1>(",
            rf"({types}) (\w+)\[(.*?)\]": r"Array<\1, \3> \2",
            r"\b(?:in)?out (\w+(?:<.*?>)?) ": r"\1 &",
            r"\.([xyzw]{2,4}) =\s([^;]*)": lambda m: f".assign<{places(m[1])}>({m[2]})",
            r"\.([xyzw]{2,4})\b": lambda m: f".swizzle<{places(m[1])}>()",
            r"\b\d+(\.\d*(e[-+]?\d+)?|e[-+]?\d+)(?![\w.])": r"\g<0>f",
            r"\?": "? Copy() =",
            r"\[\[unroll\]\]": '_Pragma("unroll")',
        }
        for pattern, replacement in rules.items():
            self.body = re.sub(pattern, replacement, self.body)

    def for_host(self, expression: str) -> str:
        """A constant expression as ptx.c can evaluate it."""
        return re.sub(r"[\w.]+", lambda m: self.on_host.get(m[0], m[0]), expression)

    def constant(self, match: re.Match[str]) -> str:
        """One that the host does not set keeps its value, and may then size an array."""
        identifier, kind, name, value = match.groups()
        index = sum(map(int, identifier.split("+"))) if identifier else self.constant_count
        if index < self.constant_count:
            value = self.known.get(name, f"blank<{index}>()")
            self.title += f" {name}=`constants[{index}]`"
            if name in self.known.keys() - ANY_VARIANT:
                self.conditions.append(f"constants[{index}] == {value}")
        on_host = self.for_host(re.sub(r"blank<(\d+)>\(\)", r"constants[\1]", str(value)))
        self.on_host[name] = f"({on_host})"
        qualifier = "const" if "constants[" in on_host else "static constexpr"
        return f"{qualifier} {kind} {name} = {value}"

    def buffer(self, match: re.Match[str]) -> str:
        binding, kind, name = match.groups()
        is_written = re.search(rf"\b{name}\[[^;=]*\]\S* \S?=\s", self.body)
        holder = f"Vectors<{kind}>" if "vec" in kind and not is_written else f"{kind} *"
        return f"{holder} {name}{{({kind} *)bindings[{binding}]}}"

    def shared_array(self, match: re.Match[str]) -> str:
        kind, name, length = match.groups()
        self.shared_lengths.append(self.for_host(length))
        return f"{kind} *{name} = shared_array<{len(self.shared_lengths) - 1}, {kind}>()"

    def source(self) -> str:
        addresses = [f"binding_{i}" for i in range(1, self.binding_count)]
        macros = {
            "BINDING_COUNT": self.binding_count,
            "CONSTANT_GROUP_THREADS": self.group_threads,
            "SHARED_LENGTH": SHARED_LENGTH,
            "ADDRESSES": ", ".join(addresses),
            "ADDRESS_PARAMETERS": ", ".join(f"void *{address}" for address in addresses),
        } | {f"{name}(...)": f"{name}{{__VA_ARGS__}}" for name in self.structs}
        definitions = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        return definitions + with_includes(HEADER).replace("SHADER_BODY", self.body)

    def statement(self, ptx: str) -> str:
        """The C that prints the PTX with its blanks filled in, if this is the text to use."""

        def shared_bytes(match: re.Match[str]) -> str:
            length = self.shared_lengths[int(match[2])]
            return f"{match[1]}[`{int(match[3]) // SHARED_LENGTH} * ({length})`]"

        ptx = re.sub(r"(?m)^\s*//.*\n|//.*", "", ptx).replace("%", "%%")
        ptx = re.sub(r"(\.b8 \w*shared_arrayILi(\d+)E\w*)\[(\d+)\]", shared_bytes, ptx)
        # Unless it is told that one block may fill a multiprocessor, ptxas spills to fit more.
        block = f".reqntid `constants[{self.group_threads}]`, 1, 1\n.minnctapersm 1"
        ptx = ptx.replace(")\n{", f")\n{block}\n{{", 1)
        pieces = f"{self.title}\n{ptx}".split("`")
        values = "".join(f", (Word)({value})" for value in pieces[1::2])
        text = json.dumps("%u".join(pieces[::2]))
        return f"if ({' && '.join(self.conditions)}) return print({text}{values});\n"


def run_clang(source: str, path: Path) -> str:
    """Names are relative, so that a compiler cache can serve builds in other folders."""
    path.with_suffix(".cu").write_text(source)
    command = [*CLANG, *CUDA_FLAGS, f"{path.name}.cu", "-o", f"{path.name}.ptx"]
    subprocess.run(command, cwd=path.parent, check=True)
    return path.with_suffix(".ptx").read_text()


def can_compile(folder: Path) -> bool:
    try:
        run_clang("void needs_cpp20(auto);", folder / "probe")
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


def compile_shader(shader: Path, known: dict[str, int], folder: Path) -> str:
    kernel = Kernel(shader, known)
    name = "_".join([shader.stem, *map(str, known.values())])
    return kernel.statement(run_clang(kernel.source(), folder / name))

"""Counts the vector instructions for each element in the shader's main loop on AMD RDNA2.

Mesa's RADV driver compiles for that GPU without having one.
"""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from tables import print_header, print_row

ROOT = Path(__file__).parents[2]
# The operation, the type, its elements in one load, and the target.
ROWS = [
    ("sum", "float32", 4, 13.2),
    ("stats", "float32", 4, 31.8),
    ("stats", "bfloat16", 8, 22),
    ("stats", "float16", 8, 22),
]
PRETEND_GPU = {
    "VK_ICD_FILENAMES": f"/usr/share/vulkan/icd.d/radeon_icd.{platform.machine()}.json",
    "RADV_FORCE_FAMILY": "navi21",
    "RADV_DEBUG": "shaders,nocache",
}
LOAD_OF_FOUR = "\tbuffer_load_dwordx4"


def build(folder):
    for shader in ROOT.glob("shaders/*.comp"):
        options = ["--target-env=vulkan1.1", "-O", "-mfmt=c"]
        subprocess.run(["glslc", *options, shader, "-o", folder / f"{shader.name}.inc"], check=True)
    sources = [Path(__file__).with_name("build_pipeline.c"), *ROOT.glob("csrc/core/**/*.c")]
    sources += [
        ROOT / f"csrc/gpu/{name}.c" for name in ("vulkan/loader", "vulkan/pipeline", "records")
    ]
    includes = [f"-I{path}" for path in (ROOT / "csrc", ROOT / "shaders", folder)]
    subprocess.run(["cc", *includes, *sources, "-lm", "-ldl", "-o", folder / "build"], check=True)
    return folder / "build"


def main_loop(listing):
    """The innermost loop around the vector loads, from its label to the branch back."""
    code = listing.split("\ndisasm:\n")[1]
    load = code.index(LOAD_OF_FOUR)
    for branch in re.compile(r"s_\w*branch\w* (BB\d+)").finditer(code, load):
        if (start := code.index(f"{branch[1]}:")) < load:
            return code[start : branch.end()]
    raise SystemExit("the loads are in no loop")


def main():
    print_header("Work", "RDNA2 vector instructions for each element", "Target")
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder))
        for op, dtype, per_load, target in ROWS:
            result = subprocess.run(
                [program, op, dtype],
                env=os.environ | PRETEND_GPU,
                stderr=subprocess.PIPE,
                check=True,
            )
            loop = main_loop(result.stderr.decode())
            instructions = loop.count("\tv_") / (per_load * loop.count(LOAD_OF_FOUR))
            print_row(f"{op}, {dtype}", f"{instructions:.1f}", f"at most {target}")


if __name__ == "__main__":
    main()

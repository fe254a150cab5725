"""Counts the vector instructions for each element in the shader's main loop on AMD RDNA2.

Mesa's RADV driver compiles for that GPU without having one.
"""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from tables import print_header, print_row, verdict

ROOT = Path(__file__).parents[2]
# The operation, the type, its elements in one load, and the target of the contiguous loop.
ROWS = [
    ("sum", "float32", 4, 13.2),
    ("stats", "float32", 4, 31.8),
    ("stats", "bfloat16", 8, 22),
    ("stats", "float16", 8, 22),
]
LAYOUTS, MOST_RATIO = ("columns", "masked"), 1.3  # against the contiguous loop
PRETEND_GPU = {
    "VK_ICD_FILENAMES": f"/usr/share/vulkan/icd.d/radeon_icd.{platform.machine()}.json",
    "RADV_FORCE_FAMILY": "navi21",
    "RADV_DEBUG": "shaders,nocache",
}
LOAD_OF_FOUR = "\tbuffer_load_dwordx4"


def build(folder):
    for shader in ROOT.glob("shaders/**/*.comp"):
        options = ["--target-env=vulkan1.1", "-O", "-mfmt=c"]
        subprocess.run(["glslc", *options, shader, "-o", folder / f"{shader.name}.inc"], check=True)
    sources = [Path(__file__).with_name("build_pipeline.c"), *ROOT.glob("csrc/core/**/*.c")]
    parts = ("vulkan/loader", "vulkan/pipeline", "device", "records", "variant")
    sources += [ROOT / f"csrc/gpu/{name}.c" for name in parts]
    options = [f"-I{path}" for path in (ROOT / "csrc", ROOT / "shaders", folder)]
    options += ["-ffunction-sections", "-Wl,--gc-sections"]  # the rest of a device is not needed
    subprocess.run(["cc", *options, *sources, "-lm", "-ldl", "-o", folder / "build"], check=True)
    return folder / "build"


def main_loop(listing):
    """The innermost loop around the vector loads, from its label to the branch back."""
    code = listing.split("\ndisasm:\n")[1]
    loops = [
        code[start : branch.end()]
        for branch in re.finditer(r"s_\w*branch\w* (BB\d+)", code)
        if (start := code.index(f"{branch[1]}:")) < branch.start()
    ]
    return min((loop for loop in loops if LOAD_OF_FOUR in loop), key=len)


def count(program, op, dtype, per_load, layout="contiguous"):
    arguments, environment = [program, op, dtype, layout], os.environ | PRETEND_GPU
    result = subprocess.run(arguments, env=environment, stderr=subprocess.PIPE, check=True)
    loop = main_loop(result.stderr.decode())
    return loop.count("\tv_") / (per_load * loop.count(LOAD_OF_FOUR))


def main():
    print_header("RDNA2 vector instructions for each element", "Contiguous (target)", *LAYOUTS)
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder))
        for *work, target in ROWS:
            contiguous = count(program, *work)
            others = [
                verdict(count(program, *work, layout) / contiguous, MOST_RATIO, "that", True)
                for layout in LAYOUTS
            ]
            text = f"{contiguous:.1f} ({target})"
            print_row(", ".join(work[:2]), text if contiguous <= target else f"**{text}**", *others)


if __name__ == "__main__":
    main()

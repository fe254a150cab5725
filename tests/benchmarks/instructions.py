"""Counts the vector instructions for each float32 element in the shader's main loop on AMD RDNA2.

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
TARGETS = {"sum": 14, "stats": 36}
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
    sources += [ROOT / f"csrc/gpu/vulkan/{name}.c" for name in ("loader", "pipeline", "records")]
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
        for op, target in TARGETS.items():
            result = subprocess.run(
                [program, op], env=os.environ | PRETEND_GPU, stderr=subprocess.PIPE, check=True
            )
            loop = main_loop(result.stderr.decode())
            instructions = loop.count("\tv_") / (4 * loop.count(LOAD_OF_FOUR))
            print_row(op, f"{instructions:.1f}", f"at most {target}")


if __name__ == "__main__":
    main()

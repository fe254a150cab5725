"""Counts the instructions for each element in the main loop of `stats` on NVIDIA's sm_90.

NVIDIA's assembler and disassembler need no GPU.
"""

import sys
import tempfile
from pathlib import Path

from tables import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "helpers"))
import ptx_tools
from ptx_tools import LAYOUTS, MOST_INSTRUCTIONS


def count(module):
    with tempfile.TemporaryDirectory() as folder:
        ptx_tools.assemble(module.text, "sm_90", Path(folder))
        return ptx_tools.instructions_for_each_element(module, Path(folder))


def main():
    calls = [call for _, call in LAYOUTS.values()]
    modules = ptx_tools.modules_loaded_by(calls, list(MOST_INSTRUCTIONS))
    print_header("sm_90 instructions for each element", "Contiguous (target)", *list(LAYOUTS)[1:])
    for dtype, target in MOST_INSTRUCTIONS.items():
        first, *others = (count(ptx_tools.stats_module(modules, dtype, name)) for name in LAYOUTS)
        text = f"{first:.1f} ({target})"
        cells = [text if first <= target else f"**{text}**", *(f"{n:.1f}" for n in others)]
        print_row(f"stats, {dtype}", *cells)


if __name__ == "__main__":
    main()

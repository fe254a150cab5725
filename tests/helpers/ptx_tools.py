"""The PTX that tensorstats hands to the driver, and what NVIDIA's assembler makes of it."""

import importlib.metadata
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import stand_in_cuda
from checks import run_script

LAYOUT = (Path(__file__).parents[2] / "shaders" / "layout.h").read_text()
FEATURES = {
    name: int(bit) for name, bit in re.findall(r"#define ((?:WANTS|READS)_\w+) (\d+)", LAYOUT)
}
STATS = sum(FEATURES[f"WANTS_{name}"] for name in ("EXTREMA", "NONZERO", "SUM", "SQUARES"))
# Each layout's features, and a call that has them.
LAYOUTS = {
    "contiguous": (FEATURES["READS_VECTORS"], "ts.stats(x)"),
    "columns": (FEATURES["READS_COLUMNS"], "ts.stats(x, 0)"),
    "masked": (FEATURES["READS_VECTORS"] | FEATURES["READS_MASK"], "ts.stats(x, where=mask)"),
}
MOST_INSTRUCTIONS = {"float32": 44, "bfloat16": 22, "float16": 22}  # of contiguous `stats`
LOAD_OF_16_BYTES = "LDG.E.128"


@dataclass
class Module:
    shader: str
    constants: dict[str, int]
    text: str


def modules_loaded_by(calls, dtypes):
    """Each call may use `x`, of each of the types, and `mask`. Both are on the device."""
    script = f"""
        mask = ts.to_device(np.ones((256, 256), bool), "cuda")
        for dtype in {dtypes}:
            x = ts.to_device(np.ones(mask.shape, dtype), "cuda")
            {"; ".join(calls)}
    """
    with tempfile.TemporaryDirectory() as folder:
        switches = {"TENSORSTATS_CUDA": "1", "STAND_IN_CUDA_MODULES": folder}
        run_script(script, **switches, **stand_in_cuda.environment())
        texts = sorted(path.read_text() for path in Path(folder).iterdir())
    titles = [text.partition("\n")[0] for text in texts]
    return [
        Module(title.split()[1], {k: int(v) for k, v in re.findall(r"(\w+)=(\d+)", title)}, text)
        for title, text in zip(titles, texts, strict=True)
    ]


def stats_module(modules, dtype, layout):
    info = ml_dtypes.finfo(dtype)
    wanted = {
        "TYPE_BITS": info.bits,
        "TYPE_SIGNIFICAND_BITS": info.nmant + 1,
        "FEATURES": STATS | LAYOUTS[layout][0],
    }
    (module,) = [
        m for m in modules if m.shader == "summary" and wanted.items() <= m.constants.items()
    ]
    return module


def run_tool(package, name, *arguments):
    (tool,) = [file.locate() for file in importlib.metadata.files(package) if file.name == name]
    result = subprocess.run([tool, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


def assemble(text, architecture, folder):
    """Leaves kernel.cubin in the folder. Returns the bytes of registers that spill to memory."""
    (folder / "kernel.ptx").write_text(text)
    options = [f"-arch={architecture}", "-v", "-Werror", "-o", folder / "kernel.cubin"]
    report = run_tool("nvidia-cuda-nvcc-cu12", "ptxas", *options, folder / "kernel.ptx").stderr
    return int(re.search(r"(\d+) bytes spill stores", report)[1])


def instructions_for_each_element(module, folder):
    """Of every kind, in the innermost loop around the vector loads of the folder's kernel."""
    code = run_tool("nvidia-cuda-nvdisasm", "nvdisasm", "-c", folder / "kernel.cubin").stdout
    loops = [
        code[start : branch.end()]
        for branch in re.finditer(r"BRA.*`\((\S+)\) ;", code)
        if (start := code.index(f"{branch[1]}:")) < branch.start()
    ]
    loop = min((loop for loop in loops if LOAD_OF_16_BYTES in loop), key=len)
    return loop.count(";") / (loop.count(LOAD_OF_16_BYTES) * 128 / module.constants["TYPE_BITS"])

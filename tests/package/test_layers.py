"""The layers of docs/architecture.md: imports and includes point down, and never in a circle."""

import ast
import graphlib
import re
from pathlib import Path

import pytest
from checks import run_python

ROOT = Path(__file__).parents[2]
PACKAGE, CSRC = ROOT / "tensorstats", ROOT / "csrc"

# For each folder, its parts from the bottom up. A part may import only those of earlier levels.
LEVELS = {
    "tensorstats": [
        "_tensorstats _public _old_pickles",
        "_inputs",
        "_display",
        "_functions",
        "__init__",
        "_quantization _checkpoints testing",
        "_activations",
        "_demo _device_check",
        "_command_line",
        "__main__",
    ],
    "tensorstats._activations": [
        "capture comparison sensitivities",
        "store",
        "findings",
        "views recorder",
        "output_errors",
        "own_errors",
        "watcher compare_models sensitivity",
        "training",
        "trainer_callback",
        "run",
    ],
    "tensorstats.testing": [
        "_problems",
        "_bounds",
        "_causes",
        "_assertions",
        "_cases",
        "_reports",
        "__init__",
        "__main__",
    ],
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")
}


def resolved(name):
    """The module that a dotted name is, or is in."""
    for candidate in (name, f"{name}.__init__"):
        if candidate in MODULES or candidate == "tensorstats._tensorstats":
            return candidate
    return resolved(name.rpartition(".")[0])


def imports(module):
    """Also those inside functions, and those that only a type checker reads."""
    tree = ast.parse(MODULES[module].read_text())
    if module == "tensorstats.__init__":  # it names the tools, but loads them only on first use
        tree.body = [node for node in tree.body if not isinstance(node, ast.If)]
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {resolved(name) for name in names if name.partition(".")[0] == "tensorstats"}


IMPORTS = {module: imports(module) for module in MODULES}


def test_there_is_no_import_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) > 50


@pytest.mark.parametrize("folder", LEVELS)
def test_imports_point_down(folder):
    levels = {part: i for i, parts in enumerate(LEVELS[folder]) for part in parts.split()}

    def part_of(module):
        return module.removeprefix(f"{folder}.").partition(".")[0]

    inside = {m for m in (*MODULES, "tensorstats._tensorstats") if m.startswith(f"{folder}.")}
    assert set(map(part_of, inside)) | {"__init__"} == levels.keys() | {"__init__"}
    upward = [
        f"{module} imports {target}"
        for module in inside & IMPORTS.keys()
        for target in IMPORTS[module] & inside
        if part_of(target) != part_of(module) and levels[part_of(target)] >= levels[part_of(module)]
    ]
    assert upward == []


def lines_without_docstrings(path):
    """Blank lines and comments count."""
    source = path.read_text()
    docstrings = (
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)
    )
    return len(source.splitlines()) - sum(node.end_lineno - node.lineno + 1 for node in docstrings)


def test_the_import_loads_under_2000_lines_and_no_tool():
    script = "import sys, tensorstats; print(*(n for n in sys.modules if 'tensorstats' in n))"
    names = [n for n in run_python("-c", script).stdout.split() if n.startswith("tensorstats")]
    loaded = set(map(resolved, names)) & MODULES.keys()
    assert "tensorstats.__init__" in loaded
    assert not [
        name for name in loaded if re.search("_activations|_checkp|_quantiza|testing", name)
    ]
    assert sum(lines_without_docstrings(MODULES[name]) for name in loaded) < 2000


# For each layer of the C, the other layers whose headers it may include.
MAY_INCLUDE = {
    "core": set(),
    "tensorstats.h": {"core"},
    "simd": {"core"},
    "kernels": {"simd", "core"},
    "cpu": {"kernels", "core"},
    "gpu": {"core"},
    "gpu/vulkan": {"gpu", "core"},
    "gpu/cuda": {"gpu", "core"},
    "api": {"core", "tensorstats.h"},
    "python": {"tensorstats.h"},
}
BACK_ENDS = {
    "cpu": ("cpu", "kernels", "simd"),
    "gpu": ("gpu", "gpu/vulkan", "gpu/cuda"),
    "vulkan": ("gpu/vulkan",),
    "cuda": ("gpu/cuda",),
}


def layer_of(path):
    name = path.relative_to(CSRC).as_posix()
    return re.match("gpu/vulkan|gpu/cuda|[^/]*", name)[0]


def code_of(*layers):
    """Without its comments."""
    paths = [path for path in CSRC.rglob("*.[ch]") if layer_of(path) in layers]
    assert paths
    return re.sub(r"(?m)(^|\s)//.*", "", "\n".join(path.read_text() for path in paths))


def test_each_c_file_is_in_a_layer():
    assert set(map(layer_of, CSRC.rglob("*.[ch]"))) == MAY_INCLUDE.keys()


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_includes_point_down(layer):
    code = code_of(layer)
    headers = [CSRC / name for name in re.findall(r'#\s*include "(.*)"', code)]
    assert not [header for header in headers if ".." in header.parts]
    assert {layer_of(h) for h in headers if h.exists()} <= MAY_INCLUDE[layer] | {layer}
    assert bool(re.search(r"<(Python\.h|numpy/)|\bPy[A-Z_]\w+", code)) == (layer == "python")
    assert bool(re.search(r"<vulkan/|\b(Vk[A-Z]|vk[A-Z]|VK_)", code)) == (layer == "gpu/vulkan")
    assert bool(re.search(r"\b(CU[a-z]|CU_|CUDA_ERROR)", code)) == (layer == "gpu/cuda")
    assert not re.search(r"\b(f?printf|puts|abort|exit|assert)\(", code)


def exported_functions(code):
    return set(re.findall(r"(?m)^(?!static|typedef|INLINE)\w[\w *]*?(\w+)\([^;{]*\) \{", code))


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_nothing_outside_a_back_end_calls_it_by_name(back_end):
    own = exported_functions(code_of(*BACK_ENDS[back_end]))
    outside = code_of(*MAY_INCLUDE.keys() - BACK_ENDS[back_end])
    local = set(re.findall(r"(?m)^(?:static|INLINE) [\w *]*?(\w+)\(", outside))
    assert len(own) > 10
    assert own & set(re.findall(r"(?<![.>\w])(\w+)\(", outside)) - local == set()


def test_what_every_gpu_shares_knows_nothing_of_a_driver():
    assert not re.findall(r"(?i)\w*(?:vulkan|spir_?v|glsl|cuda|ptx)\w*", code_of("gpu"))

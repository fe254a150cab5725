"""Building, importing, the environment, the command line and the manual's examples."""

import doctest
import functools
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from checks import ISAS, run_python, run_script

import tensorstats as ts
from tensorstats import testing

ROOT = Path(__file__).parents[2]


def test_import_loads_only_the_three_dependencies_and_no_vulkan():
    result = run_python(
        "-c",
        "import sys; before = set(sys.modules); import tensorstats; "
        "print(*sorted({name.split('.')[0] for name in set(sys.modules) - before} "
        "- sys.stdlib_module_names), 'libvulkan' in open('/proc/self/maps').read())",
    )
    assert result.stdout == "ml_dtypes numpy tensorstats threadpoolctl False\n"


def test_only_the_listed_names_are_public():
    names = [name for name in dir(ts) if not name.startswith("_")]
    assert sorted(ts.__all__) == [name for name in names if name != "testing"]  # once imported


def test_the_command_line_runs_on_every_device():
    output = run_python("-m", "tensorstats").stdout
    for device in ts.devices():
        assert f"{device}\n  Stats(size=3145728" in output
    assert output.endswith("The results are identical.\n")


@pytest.mark.parametrize("isa", ISAS)
def test_settings_from_the_environment(isa):
    result = run_script(
        "ts.show_config()", TENSORSTATS_ISA=isa.upper(), TENSORSTATS_NUM_THREADS="3"
    )
    assert f"instruction set  {isa}\n" in result.stdout
    assert "threads          3\n" in result.stdout


def test_the_instruction_sets_are_those_that_linux_reports():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"avx512": "avx512f avx512bw avx512dq avx512vl", "avx2": "avx2 fma", "neon": "asimd"}
    assert list(ISAS) == [*(isa for isa in needs if flags >= set(needs[isa].split())), "generic"]


def test_the_default_thread_count_follows_affinity():
    source = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    source += "import tensorstats; print(tensorstats.get_num_threads())"
    assert run_python("-c", source, TENSORSTATS_NUM_THREADS="").stdout == "1\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TENSORSTATS_ISA", "mmx"),
        ("TENSORSTATS_NUM_THREADS", "0"),
        ("TENSORSTATS_NUM_THREADS", "all"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    message = run_script("", check=False, **{name: value}).stderr.splitlines()[-1]
    assert message.startswith(f"ValueError: {name}")
    assert repr(value) in message


def test_an_unbuilt_source_folder_gives_the_cure(tmp_path):
    shutil.copytree(
        ROOT / "tensorstats", tmp_path / "tensorstats", ignore=shutil.ignore_patterns("*.so")
    )
    result = run_python("-S", "-c", "import tensorstats", cwd=tmp_path, check=False)
    assert "ImportError: tensorstats was imported from" in result.stderr
    assert "pip install -e ." in result.stderr


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_the_examples_in_the_manual(page):
    text = page.read_text().replace("```", "")
    runner = doctest.DocTestRunner()
    results = runner.run(doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0))
    assert (results.failed, results.attempted) == (0, text.count(">>> "))


def script_in(page, first_word):
    return re.search(f"```python\n({first_word}.*?)```", (ROOT / page).read_text(), re.S)[1]


@pytest.mark.slow
def test_the_example_that_watches_a_model():
    from activations import MODEL, AutoModel, AutoTokenizer

    batch = AutoTokenizer.from_pretrained(MODEL)("A few words.", return_tensors="pt")
    names = {"ts": ts, "model": AutoModel.from_pretrained(MODEL), "batch": batch}
    exec(script_in("README.md", "with ts.watch"), names)
    assert any(447 in finding.channels for finding in names["run"].findings())


def test_the_example_that_parametrizes_a_test():
    names = {"pytest": pytest, "testing": testing, "my_std": functools.partial(ts.std, ddof=1)}
    exec(script_in("docs/oracle.md", "@pytest"), names)
    cases = names["test_std"].pytestmark[0].args[1]
    assert len(cases) > 100
    for case in cases[::10]:
        names["test_std"](case)


@pytest.fixture
def path_without_compilers(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for tool in Path("/usr/bin").iterdir():
        if tool.name not in ("glslc", "clang"):
            (folder / tool.name).symlink_to(tool)
    return str(folder)


@pytest.mark.slow
def test_a_source_distribution_builds_without_gpu_compilers(tmp_path, path_without_compilers):
    build = ["-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    switches = {"TENSORSTATS_REQUIRE_VULKAN": "glslc", "TENSORSTATS_REQUIRE_CUDA": "Clang"}
    lenient = dict.fromkeys(switches, "") | {"PATH": path_without_compilers, "CLANG": "clang"}
    for switch, compiler in switches.items():
        extension = ["setup.py", "build_ext", "-b", tmp_path, "-t", tmp_path]
        demanding = run_python(*extension, cwd=ROOT, check=False, **lenient | {switch: "1"})
        assert demanding.returncode != 0
        assert f"{switch} is set, but there is no {compiler}" in demanding.stderr

    run_python(*build, **lenient)
    (wheel,) = tmp_path.glob("*-cp311-abi3-*.whl")
    assert wheel.stat().st_size < 5_000_000
    with zipfile.ZipFile(wheel) as archive:
        assert {"tensorstats/py.typed", "tensorstats/_tensorstats.pyi"} <= set(archive.namelist())
        archive.extractall(tmp_path / "site")
    source = "ts.show_config(); print(ts.sum([1, 2])); ts.stats(np.ones(2, 'f4'), device='vulkan')"
    result = run_script(source, cwd=tmp_path / "site", check=False)
    assert "built without the Vulkan SDK" in result.stdout
    assert "built without Clang" in result.stdout
    assert result.stdout.endswith("\n3\n")
    assert "DeviceError: this copy of tensorstats was built without" in result.stderr

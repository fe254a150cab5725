"""The `tensorstats` command."""

import json
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
from checks import run_python, run_script
from files import safetensors_bytes

import tensorstats as ts
from tensorstats import _command_line


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Calls the console script's function, in a folder with good.npy and bad.npz."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    main = EntryPoint("tensorstats", project["scripts"]["tensorstats"], "console_scripts").load()
    monkeypatch.chdir(tmp_path)
    np.save("good.npy", np.float32([1, 2, 6]))
    np.savez("bad.npz", **{"a.weight": [1.0], "a.bias": [np.nan], "\x1b[2Jnote": ["text"]})

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["tensorstats", *arguments])
        return main(), *capfd.readouterr()

    return call


def test_each_file_is_described(command):
    status, output, errors = command("good.npy", "bad.npz")
    assert (status, errors) == (0, "")
    assert output == f"good.npy: {ts.describe('good.npy')}\n\nbad.npz: {ts.describe('bad.npz')}\n"
    assert "1 with NaN or infinity; 1 skipped" in output
    assert "\\x1b[2Jnote  it has the unsupported type" in output


def test_a_bad_file_gets_one_line_and_the_rest_go_on(command):
    Path("cut.npy").write_bytes(Path("good.npy").read_bytes()[:-2])
    status, output, errors = command("no\nsuch.npy", "cut.npy", "good.npy")
    assert status == 2
    assert output.startswith("good.npy: 1 tensor, 3 elements")
    assert errors.splitlines() == [
        "tensorstats: no\\nsuch.npy: No such file or directory",
        "tensorstats: cut.npy: it is cut short: it has 138 bytes of 140",
    ]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["good.npy"], 0),
        (["bad.npz", "good.npy"], 1),
        (["bad.npz", "--include", "*.weight", "good.npy"], 0),
        (["bad.npz", "-i", "*.weight", "-i", "*.bias"], 1),
        (["bad.npz", "-i", "bias"], 2),
        (["missing", "bad.npz"], 2),
    ],
)
def test_the_exit_status(command, arguments, status):
    assert command("--fail-on-nonfinite", *arguments)[0] == status


@pytest.mark.parametrize(
    ("code", "data", "status"),
    [
        ("F8_E8M0", b"\x80\x00\x7f\xfe", 0),
        ("F8_E8M0", b"\x80\x00\x7f\xff", 1),
        ("F8_E4M3FNUZ", b"\0\0\0\x80", 1),
        ("F8_E5M2FNUZ", b"\0\0\0\x80", 1),
        ("F4", b"\xff\xff", 0),
        ("F6_E3M2", bytes(3), 2),
        ("C64", bytes(32), 2),
        ("F5_OF_TOMORROW", bytes(3), 2),
    ],
)
def test_no_floating_tensor_passes_unchecked(command, code, data, status):
    entry = {"dtype": code, "shape": [4], "data_offsets": [0, len(data)]}
    Path("a").write_bytes(safetensors_bytes(json.dumps({"w": entry}), data))
    assert command("a")[::2] == (0, "")
    errors = "tensorstats: a: could not check w\n" * (status == 2)
    assert command("a", "--fail-on-nonfinite")[::2] == (status, errors)


@pytest.mark.parametrize(
    ("tensors", "arguments", "status"),
    [
        ({"a.weight": np.float16([1]), "a.bias": [np.nan]}, ["-i", "a.*"], 0),
        ({"a.weight": [1.5], "a.bias": [np.nan]}, ["-i", "a.*"], 1),
        ({"a.weight": [1.0]}, ["-i", "*.weight"], 0),
        ({"a.weight": [1.0]}, ["-i", "*.bias"], 1),
        ({"a.weight": [1.0]}, ["-i", "nothing"], 2),
        ({"a.weight": [1j]}, [], 2),
    ],
)
def test_the_exit_status_of_a_comparison(command, tensors, arguments, status):
    np.savez("new.npz", **tensors)
    assert command("new.npz", "--against", "bad.npz", *arguments)[0] == status


def test_a_comparison_as_text_and_as_json(command):
    np.save("new.npy", [1, 2, 7])
    arguments = "new.npy", "--against", "good.npy"
    assert command(*arguments) == (1, f"new.npy: {ts.diff('new.npy', 'good.npy')}\n", "")
    (document,) = json.loads(command(*arguments, "--json")[1], parse_constant=pytest.fail)
    assert (document["tensors"]["new"]["max_abs"], document["only_in_actual"]) == (1, [])
    errors = "tensorstats: new.npy: lost: No such file or directory\n"
    assert command("new.npy", "--against", "lost") == (2, "", errors)


def test_a_missing_package_gets_one_line(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    Path("a").write_bytes(b"GGUF")
    errors = "tensorstats: a: reading a GGUF file needs gguf; install it with `pip install gguf`\n"
    assert command("a") == (2, "", errors)


@pytest.mark.parametrize(
    "arguments",
    [
        "--fail-on-nonfinite",
        "--against good.npy",
        "good.npy --against good.npy --fail-on-nonfinite",
    ],
)
def test_a_check_that_would_not_run_does_not_pass(command, arguments):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments.split())


def test_json_is_strict_and_exact(command):
    _, output, _ = command("--json", "good.npy", "bad.npz", "missing")
    good, bad, missing = json.loads(output, parse_constant=pytest.fail)
    assert good["tensors"]["good"].items() >= ts.stats([1, 2, 6]).to_dict().items()
    assert (bad["tensors"]["a.bias"]["mean"], bad["tensors"]["a.bias"]["nan_count"]) == (None, 1)
    assert list(bad["skipped"]) == ["\x1b[2Jnote"]
    assert missing == {"file": "missing", "error": "No such file or directory"}


@pytest.mark.parametrize(("terminal", "end"), [(False, "bad.npz\n"), (True, "\r\x1b[K")])
def test_long_work_shows_progress_beside_clean_output(command, monkeypatch, terminal, end):
    monkeypatch.setattr(_command_line.Progress, "DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    _, output, errors = command("--json", "bad.npz")
    assert "% of bad.npz" in errors
    assert errors.endswith(end)
    assert json.loads(output)[0]["file"] == "bad.npz"


def test_one_large_tensor_shows_progress_too(command, monkeypatch):
    shares = []
    monkeypatch.setattr(_command_line.Progress, "show", lambda _, title, done: shares.append(done))
    x = np.arange(1 << 27, dtype=np.uint8).reshape(2, -1)
    np.save("large.npy", x.T)
    summary = json.loads(command("--json", "large.npy")[1])[0]["tensors"]["large"]
    assert summary.items() >= ts.stats(x).to_dict().items()
    assert summary["histogram"] == [x.size // 16] * 16
    assert shares[:4] == [0.25, 0.5, 0.75, 1]


@pytest.mark.slow
def test_an_ascii_terminal_and_a_closed_pipe(tmp_path):
    np.savez(path := tmp_path / "many.npz", *np.ones((2000, 1)))
    assert "arr_1999" in run_python("-m", "tensorstats", path, PYTHONIOENCODING="ascii").stdout
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "tensorstats", path], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.slow
def test_files_larger_than_the_memory_allowed_are_mapped(tmp_path):
    size = 1 << 28
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (size // 4,))
    entry = {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}
    with (tmp_path / "b.safetensors").open("wb") as file:
        file.truncate(file.write(safetensors_bytes(json.dumps({"b": entry}))) + size)
    source = """
        from checks import cap_memory
        from tensorstats._command_line import main
        cap_memory(100 << 20)
        sys.argv[1:] = "a.npy", "b.safetensors"
        sys.exit(main())
    """
    output = run_script(source, cwd=tmp_path, TENSORSTATS_NUM_THREADS="2").stdout
    assert output.count("1 tensor, 67,108,864 elements") == 2

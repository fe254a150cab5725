"""Forged and fuzzed files get a quick ValueError, or a result that can be shown."""

import functools
import json
import struct
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from checks import run_script
from files import (
    forged_npy,
    npy_bytes,
    npz_bytes,
    onnx_model,
    run_bytes,
    safetensors_bytes,
    write_gguf,
)
from fuzzing import mutated, seeded_rounds

import tensorstats as ts

EMPTY_RUN = {"channel_axis": None, "distribution": False, "step": 0}
EMPTY_RUN |= {"tensors": [], "origins": [], "notes": []}
HUGE_ARRAY = forged_npy(str({"descr": "<f8", "fortran_order": False, "shape": (2**40,)}))


def many_members(count):
    """Only the directory, which is what would be parsed."""
    data = npz_bytes({"a.npy": b""})
    entry = data[data.index(b"PK\1\2") : data.index(b"PK\5\6")]
    directory = entry * count
    return (
        b"PK\3\4" + directory + struct.pack("<4s4HIIH", b"PK\5\6", 0, 0, 1, 1, len(directory), 4, 0)
    )


PAST_THE_LIMITS = {
    "header bytes": (lambda: struct.pack("<Q", 100_000_001) + b"{}", "limit is 100,000,000"),
    "nesting": (lambda: safetensors_bytes('{"a":' + "[" * 10**6), "nested more than 32"),
    "values": (lambda: safetensors_bytes('{"a":[' + "[]," * 10**7 + "0]}"), "6,000,000 brackets"),
    "digits": (lambda: safetensors_bytes('{"a":' + "9" * 10**7 + "}"), "not valid JSON"),
    "tensors": (
        lambda: safetensors_bytes(json.dumps(dict.fromkeys(range(200_001)))),
        "limit is 200,000",
    ),
    "npy header": (lambda: forged_npy(" " * 10**6), "header"),
    "npy nesting": (lambda: forged_npy("(" * 30_000 + ")" * 30_000), "header"),
    "npy operators": (lambda: forged_npy("1" + "+1" * 30_000), "header"),
    "npy length": (lambda: HUGE_ARRAY, "cut short"),
    "npz length": (lambda: npz_bytes({"a.npy": HUGE_ARRAY}), "cut short"),
    "npz members": (lambda: many_members(1_500_000), "limit is 200,000"),
    "npz names": (lambda: many_members(50_000), "the same name"),
    "run nesting": (lambda: run_bytes("[" * 10**6), "nested more than 32"),
    "run steps": (lambda: run_bytes(json.dumps(EMPTY_RUN | {"step": 10**9 + 1})), "limit is 1,"),
    "run names": (
        lambda: run_bytes(json.dumps(EMPTY_RUN | {"tensors": [0] * 100_001})),
        "limit is 100,000",
    ),
    "run block": (
        lambda: run_bytes(
            json.dumps(EMPTY_RUN | {"tensors": [["a", "a", False, [], "int8"]]}), b"\xff" * 8
        ),
        "damaged",
    ),
}


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_refusal_is_quick_under_a_cap_on_memory(name, tmp_path):
    make, words = PAST_THE_LIMITS[name]
    (tmp_path / "file").write_bytes(make())
    source = f"""
        import resource, time
        from checks import cap_memory
        sys.setrecursionlimit(10**7)  # as some programs do
        cap_memory(200 << 20)
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 4,) * 2)
        {"ts.Run.load" if name.startswith("run") else "ts.describe"}("file")
    """
    last_line = run_script(source, cwd=tmp_path, check=False).stderr.splitlines()[-1]
    assert last_line.startswith("ValueError: file: ")
    assert words in last_line
    assert len(last_line) < 400


ODD_VALUES = [None, True, -1, 0, 1, 2, 65, 2**31, 2**63, 10**400, 0.5, float("nan"), "", "\ud800"]
ODD_VALUES += ["F64", "BOOL", "bool", "float8_e5m2", "input", [], [0], [[]], [0, 2**62, 2**62], {}]
ODD_TEXTS = [b"'O'", b"'V0'", b"'S0'", b"'2f4'", b"'M8'", b"[('a','O')]", b"('f4',2)", b"()", b"{}"]
ODD_TEXTS += [b"(0,4611686018427387904,4)", b"-", b"L", b"\\", b"\n", b"'", b"\0", b"[]", b"'f4,,'"]


def mutate_bytes(data, rng):
    if rng.random() < 0.5:
        return mutated(rng, data)
    at, odd = rng.randrange(len(data) + 1), rng.choice([*ODD_TEXTS, rng.randbytes(1), b"\xff" * 4])
    return data[:at] + odd + data[at + rng.choice([len(odd)] * 9 + [len(data)]) :]


def mutate_json(value, rng):
    if not isinstance(value, list | dict) or not value or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutate_json(value[key], rng)
    return value


def fuzzed_npy(rng):
    x = np.arange(6).astype(rng.choice(["<f4", ">i2", "?", "f8", "bfloat16"])).reshape(2, 3)
    data = npy_bytes(x)
    if rng.random() < 0.5:
        return mutate_bytes(data, rng)
    fields = {"descr": repr(x.dtype.str), "fortran_order": "False", "shape": "(2, 3)"}
    fields[rng.choice(list(fields))] = rng.choice(ODD_TEXTS).decode()
    header = "{" + ", ".join(f"'{key}': {text}" for key, text in fields.items()) + "}\n"
    return forged_npy(header) + x.tobytes()


def fuzzed_npz(rng):
    compression = rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    if rng.random() < 0.3:
        return npz_bytes({"a.npy": fuzzed_npy(rng)}, compression)
    return mutate_bytes(
        npz_bytes(dict.fromkeys(["a.npy", "é.npy"], npy_bytes([1.5])), compression), rng
    )


def fuzzed_safetensors(rng):
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
        "b": {"dtype": "F8_E4M3", "shape": [3], "data_offsets": [16, 19]},
        "c": {"dtype": "I64", "shape": [0], "data_offsets": [19, 19]},
        "d": {"dtype": "F4", "shape": [1, 2], "data_offsets": [19, 20]},
    }
    if rng.random() < 0.5:
        return mutate_bytes(safetensors_bytes(json.dumps(header), rng.randbytes(20)), rng)
    return safetensors_bytes(json.dumps(mutate_json(header, rng)), rng.randbytes(20))


@functools.cache
def sound_file(kind):
    import torch

    tensors = {"a": np.ones((2, 3), "f4"), "b": np.ones(3, "int4")}
    if kind == "onnx":
        return onnx_model(tensors).SerializeToString()
    with tempfile.NamedTemporaryFile() as file:
        if kind == "gguf":
            write_gguf(file.name, {"a": tensors["a"], "b": (np.ones((1, 34), "u1"), "Q8_0")})
        else:
            state = {"a": [torch.ones(2, 3).T, "text"], "b": torch.eye(2).to_sparse()}
            torch.save(state, file.name, _use_new_zipfile_serialization=kind == "torch")
        return Path(file.name).read_bytes()


def split_run(data):
    end = 28 + struct.unpack_from("<Q", data, 12)[0]
    blocks, rest = [], data[end:-4]
    while rest:
        length = 8 + struct.unpack_from("<Q", rest)[0]
        blocks.append(rest[8:length])
        rest = rest[length:]
    return json.loads(data[28:end]), blocks


def fuzzed_run(header, blocks, version, rng):
    """With right checksums, or little would reach the parser."""
    blocks, at, choice = list(blocks), rng.randrange(len(blocks)), rng.random()
    if choice < 0.4:
        header = mutate_json(header, rng)
    elif choice < 0.6:
        blocks[at] = rng.choice(blocks)
    elif blocks[at].startswith(b"\x89TSACC"):
        body = mutate_bytes(blocks[at][24:-4], rng)
        blocks[at] = blocks[at][:24] + body + struct.pack("<I", zlib.crc32(body))
    else:
        blocks[at] = mutate_bytes(blocks[at], rng)
    joined = b"".join(struct.pack("<Q", len(b)) + b for b in blocks)
    data = run_bytes(json.dumps(header), joined, version)
    return mutate_bytes(data, rng) if rng.random() < 0.05 else data


def fuzz(make, read, use, path, count):
    """A failure leaves its file at `path`."""
    tried = refused = 0
    for rng in seeded_rounds(count):
        tried += 1
        path.unlink(missing_ok=True)
        path.write_bytes(make(rng))
        try:
            result = read(path)
        except ValueError as error:
            result = str(error)
        if isinstance(result, str):
            refused += 1
            assert result.startswith(f"{path}: ")
            assert result.isprintable()
        else:
            use(result)
    print(f"{tried:,} files, of which {refused:,} were refused")
    assert 0.02 < refused / tried < 0.98


def show(result):
    assert repr(result).replace("\n", "").isprintable()
    result._repr_html_().encode()


@pytest.mark.fuzz
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [fuzzed_npy, fuzzed_npz, fuzzed_safetensors])
def test_fuzzed_tensor_files(make, tmp_path):
    fuzz(make, ts.describe, show, tmp_path / "file", 2000)


@pytest.mark.fuzz
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["gguf", "onnx", "torch"])
def test_fuzzed_files_that_other_packages_read(kind, tmp_path):
    fuzz(lambda rng: mutate_bytes(sound_file(kind), rng), ts.describe, show, tmp_path / "file", 500)


@pytest.mark.fuzz
@pytest.mark.filterwarnings("error")
def test_fuzzed_shard_indices(tmp_path):
    shard = {"a": {"dtype": "F4", "shape": [2, 2], "data_offsets": [0, 2]}}
    (tmp_path / "a.safetensors").write_bytes(safetensors_bytes(json.dumps(shard), b"ab"))
    index = {"metadata": {"total_size": 2}, "weight_map": {"a": "a.safetensors"}}

    def make(rng):
        if rng.random() < 0.5:
            return mutate_bytes(json.dumps(index).encode(), rng)
        return json.dumps(mutate_json(index, rng)).encode()

    path = tmp_path / "model.safetensors.index.json"
    fuzz(make, lambda path: ts.diff(path, tmp_path / "a.safetensors"), show, path, 300)


@pytest.mark.fuzz
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", [1, 2, 3, 4])
@pytest.mark.slow
def test_fuzzed_runs(version, tmp_path):
    def use(run):
        show(run)
        run.record("hidden", np.ones((2, 4)))
        run.step()
        for name in run.names():
            run.stats(name, -1)
            run.peak(name)

    parts = split_run((Path(__file__).parents[1] / f"fixtures/run_v{version}.tsrun").read_bytes())
    fuzz(lambda rng: fuzzed_run(*parts, version, rng), ts.Run.load, use, tmp_path / "file", 250)

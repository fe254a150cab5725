"""Recording from any framework, steps, and the stored form."""

import copy
import functools
import os
import re
import struct
import sys
import zlib
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import torch
from runs import sample_run

import tensorstats as ts
from tensorstats._activations.store import recording

FIXTURES = [Path(__file__).parents[1] / "fixtures" / f"run_v{n}.tsrun" for n in (1, 2, 3, 4)]
FIXTURE = FIXTURES[-1]
X = np.random.default_rng(0).standard_normal((3, 6, 4), np.float32)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(ml_dtypes.bfloat16),
        lambda x: jax.numpy.asarray(x, "bfloat16"),
        lambda x: torch.tensor(x, requires_grad=True).bfloat16(),
        lambda x: torch._neg_view(-torch.tensor(x).bfloat16()),
        lambda x: np.asfortranarray(x.astype(ml_dtypes.bfloat16).astype(">f8")),
        lambda x: x.astype(ml_dtypes.bfloat16).tolist(),
        lambda x: ts.to_device(x.astype(ml_dtypes.bfloat16)),
    ],
)
def test_recording_a_name_again_adds_to_it(convert):
    run, x = ts.Run(channel_axis=-1), X * 1e5  # past float16, which other tools cast to
    run.record("x", convert(x[:1]))
    run.record("x", convert(x[1:]))
    assert run.stats("x") == ts.stats(x.astype(ml_dtypes.bfloat16), (0, 1))


def test_jax_records_through_a_callback():
    run = ts.Run()
    with pytest.raises(TypeError, match=r"jax\.debug\.callback"):
        jax.jit(lambda x: run.record("x", x))(X)
    jax.jit(lambda x: jax.debug.callback(functools.partial(run.record, "x"), x))(X)
    jax.effects_barrier()
    assert run.stats("x") == ts.stats(X)


def test_masks_nest_and_combine_with_where():
    run, mask = ts.Run(), np.array([1, 0, 1])
    with run.masked(mask):
        with run.masked(None):
            run.record("all", X)
        mask[:] = 1  # a loader may reuse its buffer
        run.record("some", X, where=X > 0)
        run.record("other", X[0])
    assert run.stats("all") == ts.stats(X)
    assert run.stats("some") == ts.stats(X[::2], where=X[::2] > 0)
    assert run.unmasked() == ["other"]


def test_an_additive_mask_is_refused():
    with pytest.raises(ValueError, match="mask == 0"), ts.Run().masked([0, -np.inf]):
        pass


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((3, X), TypeError),
        (("x", X.astype(complex)), TypeError),
        (("new", "text"), TypeError),
        (("x", X, np.ones(5, bool)), ValueError),
        (("n" * 1001, X), ValueError),
    ],
)
def test_a_failed_record_changes_nothing(arguments, error):
    run = ts.Run()
    run.record("x", X)
    with pytest.raises(error):
        run.record(*arguments)
    assert (run.names(), run.stats("x")) == (["x"], ts.stats(X))


def test_the_limits_on_names_and_steps(monkeypatch):
    monkeypatch.setattr(recording, "MAX_NAMES", 1)
    monkeypatch.setattr(recording, "MAX_STEPS", 1)
    run = ts.Run()
    run.record("x", X)
    run.step()
    with pytest.raises(ValueError, match="at most 1 names"):
        run.record("y", X)
    with pytest.raises(ValueError, match="at most 1 steps"):
        run.step()


@pytest.mark.parametrize(("channel_axis", "axes"), [(None, None), (-1, 0)])
def test_steps(channel_axis, axes):
    run = ts.Run(channel_axis=channel_axis)
    for step, x in enumerate(X):
        run.record("x", x[:2])
        run.record("x", x[2:])
        if step == 1:
            run.record("rare", x)
        assert run.stats("x", step) == run.stats("x", -1) == ts.stats(x, axes)
        assert run.stats("x") == ts.stats(np.concatenate(X[: step + 1]), axes)
        run.step()
    assert [run.stats("x", step) for step in range(3)] == [ts.stats(x, axes) for x in X]
    assert run.stats("x", -1, pooled=True) == ts.stats(X[2])
    assert run.stats("rare", 0).size == 0
    with pytest.raises(IndexError, match="no step 3"):
        run.stats("x", 3)
    with pytest.raises(KeyError, match="nearest are 'rare'"):
        run.stats("rarer")


def lines_run(function):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += "_activations" in frame.f_code.co_filename
        return trace

    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(None)
    return count


@pytest.mark.parametrize("pooled", [False, True])
def test_the_last_step_costs_the_same_however_many_steps_and_names_there_are(pooled):
    counts = []
    for size in (2, 200):
        run = ts.Run(channel_axis=0)
        for _ in range(size):
            run.record("x", [1.0])
            run.step()
        for number in range(size):
            run.record(f"other{number}", [1.0])
        run.record("x", [1.0])
        run.step()
        run.stats("x", -1, pooled=pooled)
        counts.append(lines_run(functools.partial(run.stats, "x", -1, pooled=pooled)))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("ndim", [33, 64])
def test_a_nan_and_a_peak_among_many_axes(ndim):
    run = ts.Run(channel_axis=-1, position_axis=0)
    x = np.float32([[1, np.nan, 2], [np.inf, 3, 1]]).reshape(2, *[1] * (ndim - 2), 3)
    with run.masked([1, 1]):
        run.record("x", x, where=x != 2)
    assert run.first_nonfinite().index == (*[0] * (ndim - 1), 1)
    assert run.peak("x").index == (1, *[0] * (ndim - 2), 1)
    assert copy.copy(run).findings() == run.findings()


def test_old_steps_keep_only_pooled_statistics():
    run, x = ts.Run(channel_axis=0), np.arange(400_000, dtype=np.int8)
    for _ in range(4):
        run.record("x", x)
        run.step()
    assert run.stats("x", 2).max.shape == x.shape
    assert run.stats("x", 1, pooled=True) == ts.stats(x)
    with pytest.raises(ValueError, match="from step 2 on; pass pooled=True"):
        run.stats("x", 1)


def test_changing_channels_are_pooled_and_nothing_is_lost():
    run = ts.Run(channel_axis=-1)
    run.record("x", X[..., :1])
    run.step()
    run.record("x", X[..., 1:])
    assert run.stats("x") == ts.stats(X)
    assert run.stats("x", 1) == ts.stats(X[..., 1:], (0, 1))
    assert run.notes()[0].endswith("so it is pooled, in x.")


def test_calibration_from_a_run_ignores_nan_and_batching():
    run = ts.Run(channel_axis=-1, distribution=True)
    for x in (*X, np.full((1, 4), np.nan, np.float32)):
        run.record("x", x)
    scale = ts.calibrate(run.accumulator("x", pooled=True), method="percentile").scale
    assert scale == ts.calibrate(X, method="percentile").scale
    assert (ts.calibrate(run.accumulator("x")).scale == ts.calibrate(X, channel_axis=2).scale).all()
    run.accumulator("x").update(X)
    assert run.stats("x").count.sum() == X.size


def contents(run):
    steps = [run.stats(name, step) for name in run.names() for step in (None, 0, 1, 2)]
    return run.names(), steps, run.findings(), run.notes(), repr(run)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_each_version_loads_saves_as_the_latest_and_can_go_on(fixture, tmp_path):
    loaded, run = ts.Run.load(fixture), sample_run(position_axis=1 if fixture == FIXTURE else None)
    loaded.save(tmp_path / "run")
    assert (tmp_path / "run").read_bytes()[:12] == FIXTURE.read_bytes()[:12]
    assert contents(loaded) == contents(ts.Run.load(tmp_path / "run")) == contents(run)
    assert loaded.to_dataframe("step").equals(run.to_dataframe("step"))
    for each in (loaded, run):
        each.record("hidden", X)
        each.step()
    assert contents(loaded) == contents(run)


def test_saving_writes_the_fixtures_bytes(tmp_path):
    sample_run(position_axis=1).save(tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == FIXTURE.read_bytes()


def test_a_type_that_numpy_has_no_name_for_is_kept_as_it_was_read(tmp_path):
    run = ts.Run()
    run.record("x", pd.Series([1.5, 2], dtype="Float64"))
    run.save(tmp_path / "run")
    assert ts.Run.load(tmp_path / "run").to_dataframe().dtype["x"] == "float64"


def test_an_empty_run_and_odd_names_are_kept(tmp_path):
    run = ts.Run()
    for name in (None, "", '"\\\n\0\ud800[{' * 40):
        if name is not None:
            run.record(name, 1.5)
        run.save(tmp_path / "run")
        assert repr(ts.Run.load(tmp_path / "run")) == repr(run)


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "run").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*{path}"):
        sample_run().save(path)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize("name", ["file/run", "missing/run", "loop/run", "loop", "n" * 300, "."])
@pytest.mark.parametrize("write", [ts.Run.save, ts.Run.to_html])
def test_a_path_that_cannot_be_written_is_the_one_named(write, name, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match=re.escape(f"'{tmp_path / name}'")):
        write(ts.Run(), tmp_path / name)
    assert {path.name for path in tmp_path.iterdir()} == {"file", "loop"}


def test_saving_keeps_a_link_and_its_files_permissions(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    sample_run(position_axis=1).save(link)
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (FIXTURE.read_bytes(), 0o600)


def with_checksum(data):
    return data[:-4] + struct.pack("<I", zlib.crc32(data[:-4]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:0], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "altered"),
        (lambda data: data.replace(b"hidden", b"Hidden"), "altered"),
        (lambda data: data[:8] + b"\5" + data[9:], "format version 5"),
        (lambda data: b"\x80\x04" + data, "not a saved run"),
        (lambda data: with_checksum(data.replace(b'"step":2', b'"step":1')), "damaged"),
        (lambda data: with_checksum(data.replace(b'"unmasked"', b'"whatever"')), "its notes"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, change, words):
    (path := tmp_path / "run").write_bytes(change(FIXTURE.read_bytes()))
    with pytest.raises(ValueError, match=f"^{path}: .*{words}"):
        ts.Run.load(path)


def test_where_inside_a_masked_block():
    run = ts.Run()
    with run.masked([1, 1, 1, 0]):
        run.record("x", [1, 2, 4, 8], np.ma.array([True, True, False, True], mask=[0, 1, 0, 0]))
        with pytest.raises(TypeError, match="where must be boolean"):
            run.record("x", [1, 2, 4, 8], np.ones(4))
    assert run.stats("x").sum == 1

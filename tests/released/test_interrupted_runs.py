"""An interrupt at any bytecode leaves a change to a run whole or absent."""

import itertools
import re
import zipfile

import numpy as np
import pytest
from interrupted_runs import ARCHIVE, NAMES, batch, ctrl_c, feed, interrupted, run_in_step

import tensorstats as ts


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """The bytes of a run's file, which must load."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # there are thousands of saves

    def save(run):
        run.save(tmp_path / "run")
        data = (tmp_path / "run").read_bytes()
        if data not in loaded:
            loaded.add(data)
            assert repr(ts.Run.load(tmp_path / "run")) == repr(run)
        return data

    loaded = set()
    return save


def with_nan():
    run = run_in_step(1)
    run.record("a", [[np.nan, 1]])
    return run


def record_unmasked_nan(run):
    with run.masked([1, 1, 0]):
        run.record("b", [[np.nan, 1]])


CHANGES = {
    "first step": (lambda: run_in_step(0), ts.Run.step),
    "later step": (with_nan, ts.Run.step),
    "new name": (lambda: run_in_step(0), lambda run: run.record("c", 1)),
    "other channels": (lambda: run_in_step(0), lambda run: run.record("a", [1, 2, 3])),
    "first NaN": (lambda: run_in_step(0), record_unmasked_nan),
    "carried NaN": (with_nan, record_unmasked_nan),
}


def at_each_point(make, change, handler, unit="opcode"):
    """Yields the run after each interruption."""
    for point in itertools.count():
        run = make()
        if not interrupted(lambda: change(run), point, lambda: handler(run), unit):  # noqa: B023
            return
        yield run


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.slow
def test_ctrl_c_leaves_a_change_whole_or_absent(name, saved):
    make, change = CHANGES[name]
    before, after = make(), make()
    change(after)
    states = [saved(before), saved(after)]
    seen = set()
    for run in at_each_point(make, change, lambda run: ctrl_c()):
        seen.add(state := states.index(saved(run)))
        if state == 0:
            change(run)
            assert saved(run) == states[1]
    assert seen == {0, 1}


def test_a_signal_handler_may_save_during_a_step(saved):
    files = set()
    for _ in at_each_point(with_nan, ts.Run.step, lambda run: files.add(saved(run)), "line"):
        pass
    after = with_nan()
    after.step()
    assert files == {saved(with_nan()), saved(after)}


def test_a_signal_handler_may_end_a_step_during_a_record():
    def record(run):
        run.record("a", batch("a", 1))

    expected = ts.stats([batch("a", 0), batch("a", 1)], (0, 1))
    for run in at_each_point(lambda: run_in_step(0), record, ts.Run.step, "line"):
        assert run.stats("a") == expected


def test_a_signal_handler_may_end_a_step_during_a_save(tmp_path, saved):
    path, after = tmp_path / "other", run_in_step(0)
    after.step()
    runs = at_each_point(lambda: run_in_step(0), lambda run: run.save(path), ts.Run.step, "line")
    assert {path.read_bytes() for _ in runs} == {saved(run_in_step(0)), saved(after)}


def test_ctrl_c_during_a_save_leaves_one_whole_file(tmp_path, saved):
    run, path = run_in_step(0), tmp_path / "other"
    attempts = at_each_point(
        lambda: path.write_text("old"), lambda _: run.save(path), lambda _: ctrl_c(), "line"
    )
    assert {path.read_bytes() for _ in attempts} == {b"old", saved(run)}


def locate_nothing(entry, series, earlier, reading, stats):
    series.batch_count = None


@pytest.fixture
def rounded_rows(monkeypatch):
    """As in the release, no step's exact state is kept, and no peak's place."""
    monkeypatch.setattr("tensorstats._activations.recorder.Entry._locate", locate_nothing)
    monkeypatch.setattr("tensorstats._activations.store.history._BODY", 0)


def released_files(story, tmp_path):
    """What release 0.1.0 saved after an interrupt, loaded. The first file is of a sound run."""
    with zipfile.ZipFile(ARCHIVE) as archive:
        names = [name for name in archive.namelist() if name.startswith(story)]
        assert len(names) > 2
        return [ts.Run.load(archive.extract(name, tmp_path)) for name in names]


@pytest.mark.parametrize(("story", "step"), [("first step", 0), ("second step", 1)])
@pytest.mark.usefixtures("rounded_rows")
def test_a_step_that_the_release_saved_half_done_is_finished(story, step, tmp_path, saved):
    run = run_in_step(step)
    absent, *others = map(saved, released_files(story, tmp_path))
    assert absent == saved(run)
    run.step()
    assert set(others) == {saved(run)}


@pytest.mark.usefixtures("rounded_rows")
def test_a_name_that_the_release_saved_with_no_batch_is_dropped(tmp_path, saved):
    run = run_in_step(1)
    before = saved(run)
    run.record("c", 1)
    assert set(map(saved, released_files("new name", tmp_path))) == {before, saved(run)}


@pytest.mark.parametrize("story", ["more records", "another step"])
def test_a_run_that_went_on_after_the_interrupt_is_right_or_says_so(story, tmp_path, saved):
    for run in released_files(story, tmp_path):
        saved(run)
        for name in NAMES:
            batches = [batch(name, step) for step in range(3)]
            is_right = run.stats(name) == ts.stats(batches, (0, 1))
            is_right &= run.stats(name, pooled=True) == ts.stats(batches)
            assert is_right or re.search(rf"counted twice, in.* {name}\b", "\n".join(run.notes()))
            assert run.stats(name, 0) == ts.stats(batches[0], 0)
        feed(run, 3)
        run.step()
        saved(run)

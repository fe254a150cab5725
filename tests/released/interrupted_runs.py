"""Interrupts a change at each point in turn. Under release 0.1.0, this saves what that left."""

import itertools
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import tensorstats as ts

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "release_0_1_0" / "interrupted_runs.zip"
NAMES = ("a", "b")


def interrupted(change, point, handler, unit="opcode"):
    """Calls `handler` before that opcode or line of the run's code. Says whether it was reached."""
    points = itertools.count()

    def trace(frame, event, argument):
        if "_activations" not in frame.f_code.co_filename:
            return None
        frame.f_trace_opcodes = True
        if event == unit and next(points) == point:
            handler()
        return trace

    sys.settrace(trace)
    try:
        change()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return next(points) > point


def ctrl_c():
    raise KeyboardInterrupt


def batch(name, step):
    return np.int8([[1, 2], [3, 4]]) * (step + 1) + NAMES.index(name)


def feed(run, step):
    for name in NAMES:
        run.record(name, batch(name, step))


def run_in_step(step):
    run = ts.Run(channel_axis=-1)
    feed(run, 0)
    for later in range(1, step + 1):
        run.step()
        feed(run, later)
    return run


# The step that is under way, the call that is interrupted, and what follows before the save.
STORIES = {
    "first step": (0, ts.Run.step, lambda run: None),
    "second step": (1, ts.Run.step, lambda run: None),
    "new name": (1, lambda run: run.record("c", 1), lambda run: None),
    "more records": (1, ts.Run.step, lambda run: feed(run, 2)),
    "another step": (1, ts.Run.step, lambda run: (feed(run, 2), run.step())),
}


def main():
    with (
        tempfile.NamedTemporaryFile() as file,
        zipfile.ZipFile(ARCHIVE, "x", zipfile.ZIP_DEFLATED) as archive,
    ):
        for story, (step, change, go_on) in STORIES.items():
            files = {}
            for point in itertools.count():
                run = run_in_step(step)
                if not interrupted(lambda: change(run), point, ctrl_c):  # noqa: B023
                    break
                go_on(run)
                run.save(file.name)
                files[Path(file.name).read_bytes()] = None
            for number, data in enumerate(files):
                archive.writestr(f"{story}/{number}", data)


if __name__ == "__main__":
    main()

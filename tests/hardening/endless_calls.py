"""Calls that would take hours, one for each loop that has to look out for interrupts."""

import numpy as np

import tensorstats as ts

ROW = np.random.default_rng(0).standard_normal(4096).astype("f4")
ROWS = np.broadcast_to(ROW, (2**32, 4096))
CHANNELS = np.broadcast_to(ROW.reshape(16, 256), (2**30, 16, 256))
NONE = np.broadcast_to(False, (2**32, 1))

ENDLESS_CALLS = {
    "along a run": lambda: ts.sum(ROWS),
    "across columns": lambda: ts.stats(ROWS, 0),
    "hidden rows": lambda: ts.sum(ROWS, 0, where=NONE),
    "channels": lambda: ts.var(CHANNELS, (0, 2)),
    "many outputs": lambda: ts.argmax(np.broadcast_to(ROW, (2**26, 4096)), 1),
    "histogram": lambda: ts.histogram(ROWS, 10, (0, 1)),
    "quantile": lambda: ts.quantile(ROWS, 0.5, 0),
    "cast_report": lambda: ts.cast_report(ROWS[: 2**26], "float16"),
    "compare": lambda: ts.compare(ROWS[: 2**26], ROWS[: 2**26], 0),
    "vecdot of rows": lambda: ts.vecdot(ROWS[: 2**26], ROW),
    "vecdot of columns": lambda: ts.vecdot(ROWS, ROWS, axis=0),
    "matmul": lambda: ts.matmul(ROWS[:, :30].T, ROWS[:, :30]),
    "calibrate": lambda: ts.calibrate(ROWS, channel_axis=1),
}

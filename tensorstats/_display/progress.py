"""How far long work has come, on the standard error stream."""

import shutil
import sys
import time

from tensorstats._display.words import printable

_BAR = 20  # characters


class Progress:
    """Says nothing about quick work. A terminal or a notebook gets a bar, and a log a few lines."""

    DELAY = 1.0  # seconds

    def __init__(self) -> None:
        self._in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._live = self._in_notebook or sys.stderr.isatty()
        self._next, self._drawn = time.monotonic() + self.DELAY, 0

    def show(self, title: str, done: float) -> None:
        if time.monotonic() < self._next:
            return
        self._next = time.monotonic() + (0.1 if self._live else 10)
        line = printable(f"{done:4.0%} of {title}")
        if self._live:
            line = f"[{'#' * int(done * _BAR):{_BAR}}] {line}"
            self._draw(line[: shutil.get_terminal_size().columns - 1])
        else:
            print(line, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            self._draw("")

    def _draw(self, line: str) -> None:
        rest = " " * (self._drawn - len(line)) + "\r" if self._in_notebook else "\x1b[K"
        print(f"\r{line}{rest}", end="", file=sys.stderr, flush=True)
        self._drawn = len(line)

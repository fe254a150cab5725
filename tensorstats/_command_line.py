"""The `tensorstats` command, which describes the tensors in files."""

import argparse
import io
import json
import math
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from tensorstats import __version__
from tensorstats._checkpoints.describe import Description, describe_file
from tensorstats._demo import show_devices
from tensorstats._device_check.report import check_devices
from tensorstats._display.words import printable

NONFINITE, UNREADABLE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class _Progress:
    """Says nothing about quick work. A terminal gets one changing line, and a log a few lines."""

    DELAY = 1.0  # seconds

    def __init__(self) -> None:
        self._live, self._next = sys.stderr.isatty(), time.monotonic() + self.DELAY
        self._drawn = False

    def show(self, title: str, done: float) -> None:
        if time.monotonic() < self._next:
            return
        self._next, self._drawn = time.monotonic() + (0.1 if self._live else 10), self._live
        line = printable(f"{done:4.0%} of {title}")
        if self._live:
            line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K"
        print(line, end="" if self._live else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._drawn = False


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tensorstats",
        description="Describe every tensor in .npy, .npz and .safetensors files. "
        "With no file, list the devices and describe a generated tensor on each.",
        epilog="The exit status is 2 if a file could not be read, else 1 if --fail-on-nonfinite "
        "found something, else 0.",
    )
    parser.add_argument("files", nargs="*", metavar="FILE")
    parser.add_argument(
        "-i",
        "--include",
        action="append",
        metavar="PATTERN",
        help="only the names that match a shell pattern such as '*.bias'; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument(
        "--fail-on-nonfinite",
        action="store_true",
        help="exit with status 1 if a tensor holds a NaN or an infinity",
    )
    parser.add_argument(
        "--check-devices",
        action="store_true",
        help="compare each GPU with the CPU and time it, within three minutes; the status is 1 "
        "for a fault, and 2 if the check is incomplete",
    )
    parser.add_argument("--version", action="version", version=f"tensorstats {__version__}")
    return parser


def _as_json(description: Description) -> dict[str, Any]:
    tensors = {
        name: {
            "shape": each.shape,
            "dtype": each.dtype,
            # JSON has no NaN or infinity.
            **{key: x if math.isfinite(x) else None for key, x in each.stats.to_dict().items()},
            "histogram": each.histogram.tolist(),
        }
        for name, each in description.items()
    }
    return {"tensors": tensors, "skipped": description.skipped}


def _read(
    file: str, title: str, include: list[str] | None, progress: _Progress
) -> Description | str:
    """The description, or why there is none."""
    try:
        return describe_file(Path(file), include, lambda done: progress.show(title, done))
    except OSError as error:
        return error.strerror or str(error)
    except MemoryError:
        return "one of its tensors does not fit in memory"
    except ValueError as error:
        return str(error)
    finally:
        progress.clear()


def _complain(message: str) -> None:
    print(printable(f"tensorstats: {message}"), file=sys.stderr)


def _describe_files(options: argparse.Namespace) -> int:
    status, documents, matches, progress = 0, [], 0, _Progress()
    for position, file in enumerate(options.files, 1):
        title = f"file {position} of {len(options.files)}, {file}" if options.files[1:] else file
        result = _read(file, title, options.include, progress)
        if isinstance(result, str):
            _complain(f"{file}: {result}")
            documents.append({"file": file, "error": result})
            status = UNREADABLE
            continue
        if options.json:
            documents.append({"file": file, **_as_json(result)})
        else:
            print(
                f"{printable(file)}: {result}",
                end="\n\n" if position < len(options.files) else "\n",
                flush=True,
            )
        matches += len(result) + len(result.skipped)
        if options.fail_on_nonfinite and result.nonfinite():
            status = max(status, NONFINITE)
    if options.json:
        print(json.dumps(documents, indent=2), flush=True)
    if options.include and not matches and not status:  # a typing error must not pass a check
        _complain("--include matches no name; a pattern must match all of one, as '*.bias' does")
        return UNREADABLE
    return status


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    if not options.files and (options.json or options.include or options.fail_on_nonfinite):
        parser.error("these options need a FILE")
    if options.files and options.check_devices:
        parser.error("--check-devices takes no FILE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has the histogram's blocks
    try:
        if options.check_devices:
            progress = _Progress()
            return check_devices(progress.show, progress.clear)
        return _describe_files(options) if options.files else show_devices()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return PIPE_CLOSED

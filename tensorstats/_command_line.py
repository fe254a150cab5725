"""The `tensorstats` command, which describes and compares the tensors in files."""

import argparse
import io
import json
import math
import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tensorstats import __version__
from tensorstats._checkpoints.describe import Description, describe_with_progress
from tensorstats._checkpoints.diff import Diff, diff_with_progress
from tensorstats._demo import show_devices
from tensorstats._device_check.report import check_devices
from tensorstats._display.progress import Progress
from tensorstats._display.words import all_named, printable

FOUND, UNREADABLE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tensorstats",
        description="Describe every tensor in safetensors, PyTorch, GGUF, ONNX, .npy and .npz "
        "files. A FILE may also be a model's folder or a shard index. "
        "With no file, list the devices and describe a generated tensor on each.",
        epilog="The exit status is 2 if a file could not be read, or if --fail-on-nonfinite or "
        "--against could not check a tensor; else 1 if they found something; else 0.",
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
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument(
        "--against",
        metavar="REFERENCE",
        help="compare each tensor with the reference's, and exit with status 1 if any value, name "
        "or shape differs",
    )
    checks.add_argument(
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


def _figures(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity."""
    return {key: None if x is None or not math.isfinite(x) else x for key, x in fields.items()}


def _as_json(result: Description | Diff) -> dict[str, Any]:
    if isinstance(result, Diff):
        document: dict[str, Any] = {
            "tensors": {name: _figures(asdict(error)) for name, error in result.items()},
            "only_in_actual": result.only_in_actual,
            "only_in_reference": result.only_in_reference,
            "shape_mismatches": result.shape_mismatches,
        }
    else:
        tensors = {
            name: {
                "shape": each.shape,
                "dtype": each.dtype,
                **_figures(each.stats.to_dict()),
                "histogram": each.histogram.tolist(),
            }
            for name, each in result.items()
        }
        document = {"tensors": tensors}
    return document | {
        "skipped": result.skipped,
        "unchecked": result.unchecked(),
        "notes": result.notes,
    }


def _is_check(options: argparse.Namespace) -> bool:
    return bool(options.fail_on_nonfinite or options.against is not None)


def _read(
    file: str, title: str, options: argparse.Namespace, progress: Progress
) -> Description | Diff | str:
    """The result, or why there is none."""
    show = partial(progress.show, title)
    try:
        if options.against is not None:
            return diff_with_progress(file, options.against, options.include, None, show)
        return describe_with_progress(file, options.include, show)
    except OSError as error:
        is_another = error.filename is not None and Path(error.filename) != Path(file)
        return f"{error.filename}: " * is_another + (error.strerror or str(error))
    except MemoryError:
        return "one of its tensors does not fit in memory"
    except (ValueError, ModuleNotFoundError) as error:
        return str(error).removeprefix(f"{file}: ")
    finally:
        progress.clear()


def _complain(message: str) -> None:
    print(printable(f"tensorstats: {message}"), file=sys.stderr)


def _describe_files(options: argparse.Namespace) -> int:
    status, documents, matches, progress = 0, [], 0, Progress()
    for position, file in enumerate(options.files, 1):
        title = f"file {position} of {len(options.files)}, {file}" if options.files[1:] else file
        result = _read(file, title, options, progress)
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
        found = result.differs if isinstance(result, Diff) else bool(result.nonfinite())
        matches += len(result) + len(result.skipped) + found
        if _is_check(options) and result.unchecked():
            _complain(f"{file}: could not check {all_named(result.unchecked())}")
            status = UNREADABLE
        elif _is_check(options) and found:
            status = max(status, FOUND)
    if options.json:
        print(json.dumps(documents, indent=2), flush=True)
    if options.include and not matches and not status:  # a typing error must not pass a check
        _complain("--include matches no name; a pattern must match all of one, as '*.bias' does")
        return UNREADABLE
    return status


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    if not options.files and (options.json or options.include or _is_check(options)):
        parser.error("these options need a FILE")
    if options.files and options.check_devices:
        parser.error("--check-devices takes no FILE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has the histogram's blocks
    try:
        if options.check_devices:
            progress = Progress()
            return check_devices(progress.show, progress.clear)
        return _describe_files(options) if options.files else show_devices()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return PIPE_CLOSED

"""`python -m tensorstats.testing`: exports cases, and checks a folder of results."""

import argparse
import ast
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorstats.testing import Conventions, cases
from tensorstats.testing._bounds.verdict import cannot_fail
from tensorstats.testing._problems.conventions import CHOICES
from tensorstats.testing._reports.folder import check_results, export
from tensorstats.testing._reports.header import SUFFIXES, export_header

_HEADER_CASE_SIZE = 100_000  # elements; compilers take about a second for each half million


def _value(text: str) -> Any:
    if "," in text:
        return tuple(map(_value, text.split(",")))
    try:
        return float(text) if text.lstrip("-") == "inf" else ast.literal_eval(text.capitalize())
    except (SyntaxError, ValueError):
        return text


def _shapes(text: str) -> list[Any]:
    """Such as 8x100,3x257, or for two inputs 8x100-100x3."""
    try:
        entries = [
            [tuple(map(int, shape.split("x"))) for shape in entry.split("-")]
            for entry in text.split(",")
        ]
    except ValueError:
        raise ValueError(f"shapes is {text!r}, not like 8x100,3x257 or 8x100-100x3") from None
    return [entry if entry[1:] else entry[0] for entry in entries]


_PARSERS: dict[str, Callable[[str], Any]] = {"shapes": _shapes, "only": str}


def _keywords(pairs: list[str]) -> dict[str, Any]:
    keywords = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"{pair!r} is not of the form NAME=VALUE")
        keywords[name] = _PARSERS.get(name, _value)(text)
    # `overflow` is an argument too, with the same meaning.
    if rules := {name: keywords.pop(name) for name in CHOICES if name in keywords}:
        framework = str(keywords.get("conventions", "numpy"))
        keywords["conventions"] = Conventions.of(framework, **rules)
    return keywords


def _export(options: argparse.Namespace) -> int:
    keywords = {"only": options.only} | _keywords(options.keywords)
    if "as_" in keywords:
        raise ValueError("as_ has no meaning for files; conventions= names a library's rules")
    with warnings.catch_warnings(record=True, action="always") as caught:
        made = chosen = cases(options.op, **keywords)
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    is_header = options.path.suffix.lower() in SUFFIXES
    if is_header and not keywords["only"] and "shapes" not in keywords:
        chosen = [case for case in made if sum(x.size for x in case.inputs) <= _HEADER_CASE_SIZE]
    large = len(made) - len(chosen)
    if vague := [case for case in chosen if cannot_fail(case._problem)]:
        fate = "they are left out" if is_header else "only the check command can judge them"
        print(
            f"warning: the intervals of {len(vague)} cases, such as {vague[0]}, mean nothing, "
            f"since a plain kernel may lose their results; {fate}",
            file=sys.stderr,
        )
        chosen = [case for case in chosen if not (is_header and case in vague)]
    if not chosen:
        raise ValueError("no case is left to write")
    (export_header if is_header else export)(chosen, options.path)
    print(f"Wrote {len(chosen)} cases to {options.path}")
    if large:
        print(
            f"Left out {large} of over {_HEADER_CASE_SIZE:,} elements, "
            "which are slow to compile; --only . writes them too"
        )
    return 0


def _check(options: argparse.Namespace) -> int:
    report = check_results(options.cases, options.results)
    print(report._text("Add --all to see every finding.", options.all))
    return 0 if report.ok else 1


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tensorstats.testing", description="Test a kernel in any language."
    )
    commands = parser.add_subparsers(required=True)
    writer = commands.add_parser("export", help="write cases, exact results and intervals")
    writer.add_argument("op", help="such as sum, var, argmax or arange")
    writer.add_argument(
        "path", type=Path, help="a new or empty folder, or a new C/C++ header: NAME.h"
    )
    writer.add_argument(
        "keywords",
        nargs="*",
        default=[],
        metavar="NAME=VALUE",
        help="keywords of `cases` and rules of `Conventions`, such as dtypes=float32,bfloat16 "
        "seed=1 order=tree ddof=1 conventions=onnx ties=any shapes=8x100,3x257; "
        "the shapes of several inputs are joined as in 8x100-100x3",
    )
    writer.add_argument("--only", default="", metavar="REGEX", help="only the ids that match")
    writer.set_defaults(run=_export)
    checker = commands.add_parser("check", help="check results; the status is 1 if any fails")
    checker.add_argument("cases", type=Path, help="the folder that export wrote")
    checker.add_argument("results", type=Path, help="a folder with ID.npy or ID.bin for each case")
    checker.add_argument("--all", action="store_true", help="show every finding")
    checker.set_defaults(run=_check)
    options, rest = parser.parse_known_args(arguments)
    if rest and (options.run is not _export or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # argparse takes no keywords after an option
        options.keywords += rest
    try:
        return int(options.run(options))
    except (OSError, OverflowError, TypeError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    sys.exit(main())

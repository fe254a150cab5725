"""`python -m tensorstats.testing`: exports cases, and checks a folder of results."""

import argparse
import ast
import re
import sys
from pathlib import Path
from typing import Any

from tensorstats.testing import Conventions, cases
from tensorstats.testing._problems.conventions import CHOICES
from tensorstats.testing._reports.folder import check_results, export


def _value(text: str) -> Any:
    if "," in text:
        return tuple(map(_value, text.split(",")))
    try:
        return float(text) if text.lstrip("-") == "inf" else ast.literal_eval(text.capitalize())
    except (SyntaxError, ValueError):
        return text


def _keywords(pairs: list[str]) -> dict[str, Any]:
    keywords = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"{pair!r} is not of the form NAME=VALUE")
        keywords[name] = _value(text)
    # `overflow` is an argument too, with the same meaning.
    if rules := {name: keywords.pop(name) for name in CHOICES if name in keywords}:
        framework = str(keywords.get("conventions", "numpy"))
        keywords["conventions"] = Conventions.of(framework, **rules)
    return keywords


def _export(options: argparse.Namespace) -> int:
    made = cases(options.op, **_keywords(options.keywords))
    chosen = [case for case in made if re.search(options.only, case.id)]
    if not chosen:
        raise ValueError(f"--only {options.only!r} matches none of the {len(made)} cases")
    export(chosen, options.folder)
    print(f"Wrote {len(chosen)} cases to {options.folder}")
    return 0


def _check(options: argparse.Namespace) -> int:
    report = check_results(options.cases, options.results)
    print(report)
    return 0 if report.ok else 1


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tensorstats.testing", description="Test a kernel in any language."
    )
    commands = parser.add_subparsers(required=True)
    writer = commands.add_parser("export", help="write cases, exact results and intervals")
    writer.add_argument("op", help="such as sum, var, argmax or arange")
    writer.add_argument("folder", type=Path, help="a new or empty folder")
    writer.add_argument(
        "keywords",
        nargs="*",
        default=[],
        metavar="NAME=VALUE",
        help="keywords of `cases` and rules of `Conventions`, such as dtypes=float32,bfloat16 "
        "seed=1 order=tree ddof=1 conventions=onnx ties=any",
    )
    writer.add_argument("--only", default="", metavar="REGEX", help="only the ids that match")
    writer.set_defaults(run=_export)
    checker = commands.add_parser("check", help="check results; the status is 1 if any fails")
    checker.add_argument("cases", type=Path, help="the folder that export wrote")
    checker.add_argument("results", type=Path, help="a folder with ID.npy or ID.bin for each case")
    checker.set_defaults(run=_check)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except (OSError, OverflowError, TypeError, ValueError, re.error) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    sys.exit(main())

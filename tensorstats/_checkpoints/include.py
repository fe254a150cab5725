"""The `include` argument, which selects tensors or modules."""

import fnmatch
import re
from collections.abc import Callable, Iterable

from tensorstats._display.words import shown

_Rule = str | re.Pattern[str] | type | Callable[[str], object]
Include = _Rule | Iterable[_Rule] | None


class Selection:
    """A rule is a name, a shell pattern, a compiled regular expression, a module class or a
    function of the name. Several rules select whatever any of them does."""

    def __init__(self, include: Include) -> None:
        if include is None:
            include = "*"
        several = isinstance(include, Iterable) and not isinstance(include, str)
        self._rules: list[object] = list(include) if several else [include]  # type: ignore[arg-type]
        for rule in self._rules:
            if not (isinstance(rule, str | re.Pattern) or callable(rule)):
                raise TypeError(
                    "include takes names, shell patterns, compiled regular expressions, module "
                    f"classes and functions of the name, not {type(rule).__name__}"
                )

    def __call__(self, name: str, module: object = None) -> bool:
        return any(_selects(rule, name, module) for rule in self._rules)


def _selects(rule: object, name: str, module: object) -> bool:
    if isinstance(rule, str):
        return rule in (name, shown(name)) or fnmatch.fnmatchcase(name, rule)
    if isinstance(rule, re.Pattern):
        return rule.search(name) is not None
    if isinstance(rule, type):
        return isinstance(module, rule)
    return callable(rule) and bool(rule(name))

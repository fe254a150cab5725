"""Pairs the modules of two models whose names differ."""

from collections.abc import Mapping
from typing import Any

from tensorstats._checkpoints.diff import Rename, check_rename
from tensorstats._checkpoints.include import Include, Selection


def _by_prefix(name: str, rename: Mapping[str, str]) -> Any:
    """A module's new name holds for all within it, and the longest match wins."""
    keys = name.split(".") if name else []
    for length in range(len(keys), -1, -1):
        if (start := ".".join(keys[:length])) in rename:
            new = rename[start]
            return ".".join(filter(None, [new, *keys[length:]])) if isinstance(new, str) else new
    return name


class Renaming:
    """From the names of the actual model's modules to the reference's."""

    def __init__(self, modules: dict[str, Any], rename: Rename) -> None:
        check_rename(rename)
        self._modules, self._twins = modules, dict[str, str]()
        self._given = rename if isinstance(rename, Mapping) else {}
        for name in modules:
            twin = rename(name) if callable(rename) and name else _by_prefix(name, self._given)
            if not isinstance(twin, str):
                raise TypeError(f"rename must give names, but gives {twin!r} for {name!r}")
            self._twins[name] = twin

    def __call__(self, module: str, name: str) -> str:
        """Of a call or an output of that module, such as "attn#2[0]"."""
        return self._given.get(name, self._twins[module] + name.removeprefix(module))

    def includes(self, include: Include, theirs: dict[str, Any]) -> tuple[Include, Include]:
        """For the reference and the actual model. What either side selects brings its twin."""
        selects = Selection(include)
        ours = {name for name, module in self._modules.items() if selects(name, module)}
        chosen = {name for name, module in theirs.items() if selects(name, module)}
        twins = {name: twin.partition("#")[0] for name, twin in self._twins.items()}
        ours |= {name for name, twin in twins.items() if twin in chosen}
        return (chosen | {twins[name] for name in ours}).__contains__, ours.__contains__

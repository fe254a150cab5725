"""Whatever `describe` and `diff` take, as named tensors that are read one at a time."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorstats._checkpoints import folders
from tensorstats._checkpoints.nesting import unique
from tensorstats._checkpoints.readers import files, read_file
from tensorstats._checkpoints.readers.files import Stored
from tensorstats._checkpoints.readers.objects import read_objects
from tensorstats._display.words import all_named, listed
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import is_float

Progress = Callable[[float], object]  # is told the share of the work that is done

SKIPPED = (TypeError, BufferError)  # what reading raises for a sound entry that is not supported


def cause_of(error: Exception) -> str:
    cause = str(error).partition("; tensorstats takes")[0]  # less the list of types
    return re.sub("^(x|the tensor) ", "it ", cause)


def is_path(x: object) -> bool:
    return isinstance(x, str | os.PathLike)


def _within(part: str, tensors: Iterable[Stored]) -> list[Stored]:
    """The errors of reading them name this part of the model."""
    return [each._replace(read=files.naming(part)(each.read)) for each in tensors]


def _as_bytes(stored: Stored) -> Stored:
    def read() -> object:
        data = view(stored.read())[0]
        return np.ascontiguousarray(data).view(np.uint8) if is_float(data.dtype) else data

    return stored._replace(read=read)


class Checkpoint(ExitStack):
    """A context manager, which holds the files open. Its errors do not name the path given."""

    def __init__(self, x: Any) -> None:
        super().__init__()
        if is_path(x) and not os.fspath(x):  # which Path would take for the current folder
            raise ValueError("the path is empty")
        self.notes: list[str] = []
        self.unread_parts: list[str] = []  # files that may be more than another copy of those read
        self.tensors: dict[str, Stored] = {}
        self._opened: set[Path] = set()
        try:
            if is_path(x):
                self._name(self._list(Path(x)))
            else:
                self._name(read_objects(x.state_dict() if hasattr(x, "state_dict") else x))
        except BaseException:
            self.close()
            raise
        self.is_lone = list(self.tensors) == [""]
        if self.is_lone and is_path(x):
            self.tensors = {Path(x).stem: self.tensors[""]}

    def each(self, names: list[str], progress: Progress) -> Iterator[tuple[str, Progress]]:
        """Each name, with a function that is told how much of that tensor is done."""
        total, done = max(sum(self.tensors[name].size for name in names), 1), 0
        for name in names:
            size = self.tensors[name].size
            yield name, lambda share: progress((done + share * size) / total)  # noqa: B023
            done += size

    def name_errors(self, label: str) -> None:
        """From now on, the errors of reading a tensor begin with this."""
        self.tensors = dict(zip(self.tensors, _within(label, self.tensors.values()), strict=True))

    def _name(self, tensors: Iterable[Stored]) -> None:
        repeats: Counter[str] = Counter()
        for stored in tensors:
            repeats[stored.name] += 1
            count = repeats[stored.name]  # spares unique() a search from 2
            name = f"{stored.name}#{count}" if count > 1 else stored.name
            self.tensors[unique(name, self.tensors)] = stored
        # bitsandbytes may declare its bytes to be floats, which would then seem to hold NaNs.
        for name in list(self.tensors):
            weight, found, _ = name.rpartition(".quant_state.bitsandbytes__")
            if found and weight in self.tensors:
                self.tensors[weight] = _as_bytes(self.tensors[weight])

    def _open(self, path: Path) -> BinaryIO:
        self._opened.add(path)
        return self.enter_context(files.open_regular(path))

    def _list(self, path: Path) -> Iterable[Stored]:
        if path.is_dir():
            return self._list_folder(path)
        if len(series := folders.series_of(path)) > 1:
            part = series.index(path) + 1
            self.notes.append(f"This is only part {part} of {len(series)}; its folder has all.")
        return self._list_file(path)

    def _list_file(self, path: Path) -> Iterable[Stored]:
        file = self._open(path)
        if not folders.is_index(path, file):
            return read_file(path, file)
        index = folders.read_index(file)
        tensors: dict[str, Stored] = {}
        shards = {files.path_beside(path.parent, name, "shard") for name in index.values()}
        folders.check_present(shards, path.parent)
        for shard in sorted(shards):
            with files.naming(part := f"the shard {shard.relative_to(path.parent).as_posix()!r}"):
                for stored in _within(part, read_file(shard, self._open(shard))):
                    if stored.name in tensors:
                        raise ValueError(f"{stored.name[:200]!r} is in another shard too")
                    tensors[stored.name] = stored
        if missing := [name for name in index if name not in tensors]:
            raise ValueError(f"it lists {all_named(missing)[:600]}, which no shard has")
        if unlisted := [name for name in tensors if name not in index]:
            self.notes.append(f"In a shard, but not in the index: {all_named(unlisted)}.")
        return sorted(tensors.values(), key=lambda stored: files.natural_order(stored.name))

    def _list_member(self, path: Path, root: Path) -> list[Stored]:
        folders.check_present(folders.series_of(path), root)
        with files.naming(part := path.relative_to(root).as_posix()):
            tensors = _within(part, self._list_file(path))
        return [each._replace(name=each.name or path.stem) for each in tensors]

    def _list_folder(self, root: Path) -> Iterator[Stored]:
        """Names begin with their folder if there are several, and with their file if they clash."""
        chosen, present = folders.choose_files(root)
        models = {p: self._list_member(p, root) for p in chosen if p not in self._opened}
        if others := {p: p.relative_to(root).as_posix() for p in present if p not in self._opened}:
            self.notes.append(f"Other files, which were not read: {listed([*others.values()], 6)}.")
        visited = {path.parent for path in self._opened}
        self.unread_parts = [name for path, name in others.items() if path.parent not in visited]
        files_with = Counter((p.parent, n) for p in models for n in {s.name for s in models[p]})
        clashing = {folder for (folder, _), count in files_with.items() if count > 1}
        is_spread = len({path.parent for path in models}) > 1
        for path, tensors in models.items():
            *inner, file = path.relative_to(root).parts
            parts = (inner if is_spread else []) + ([file] if path.parent in clashing else [])
            prefix = "".join(f"{part}/" for part in parts)
            yield from (each._replace(name=prefix + each.name) for each in tensors)

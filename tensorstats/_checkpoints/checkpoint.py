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


def _as_path(x: Any) -> Path:
    if not os.fspath(
        x
    ):  # as from a variable that is not set; Path would make it the current folder
        raise ValueError("the path is empty")
    return Path(x)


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
        self.notes: list[str] = []
        self.tensors: dict[str, Stored] = {}
        self._opened: set[Path] = set()
        try:
            if is_path(x):
                self._name(self._list(_as_path(x)))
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
            name = stored.name + (f"#{count}" if (count := repeats[stored.name]) > 1 else "")
            self.tensors[unique(name, self.tensors)] = stored
        # bitsandbytes may declare its bytes to be floats, which would then seem to hold NaNs.
        for name in list(self.tensors):
            weight, found, _ = name.rpartition(".quant_state.bitsandbytes__")
            if found and weight in self.tensors:
                self.tensors[weight] = _as_bytes(self.tensors[weight])

    def _list(self, path: Path) -> Iterable[Stored]:
        if path.is_dir():
            return self._list_folder(path)
        if len(series := folders.series_of(path)) > 1:
            part = series.index(path) + 1
            self.notes.append(f"This is only part {part} of {len(series)}; its folder has all.")
        return self._list_file(path, self.enter_context(files.open_regular(path)))

    def _list_file(self, path: Path, file: BinaryIO) -> Iterable[Stored]:
        self._opened.add(path)
        if not folders.is_index(file):
            return read_file(path, file)
        index = folders.read_index(file)
        paths = {shard: files.path_beside(path.parent, shard, "shard") for shard in index.values()}
        tensors = self._list_shards(sorted(set(paths.values())), path.parent)
        if missing := [name for name in index if name not in tensors]:
            raise ValueError(f"it lists {all_named(missing)[:600]}, which no shard has")
        if unlisted := [name for name in tensors if name not in index]:
            self.notes.append(f"In a shard, but not in the index: {all_named(unlisted)}.")
        return tensors.values()

    def _list_shards(self, paths: list[Path], folder: Path) -> dict[str, Stored]:
        names = {path: path.relative_to(folder).as_posix() for path in paths}
        if missing := [repr(names[path][:200]) for path in paths if not path.exists()]:
            verb = "shards are" if missing[1:] else "shard is"
            raise ValueError(f"{len(missing):,} {verb} missing: {listed(missing)}")
        tensors: dict[str, Stored] = {}
        for path, shard in names.items():
            self._opened.add(path)
            with files.naming(f"the shard {shard!r}"):
                found = list(read_file(path, self.enter_context(files.open_regular(path))))
            if twice := [stored.name for stored in found if stored.name in tensors]:
                raise ValueError(f"{twice[0][:200]!r} is in {shard!r} and in another shard")
            tensors |= {each.name: each for each in _within(f"the shard {shard!r}", found)}
        return dict(sorted(tensors.items(), key=lambda item: files.natural_order(item[0])))

    def _list_model(self, path: Path, root: Path) -> list[Stored]:
        if len(series := folders.series_of(path)) > 1:
            return list(self._list_shards(series, root).values())
        with files.naming(part := path.relative_to(root).as_posix()):
            file = self.enter_context(files.open_regular(path))
            tensors = _within(part, self._list_file(path, file))
        return [each._replace(name=each.name or path.stem) for each in tensors]

    def _list_folder(self, root: Path) -> Iterator[Stored]:
        """Names begin with their folder if there are several, and with their file if they clash."""
        chosen, present = folders.choose_files(root)
        models = {p: self._list_model(p, root) for p in chosen if p not in self._opened}
        if others := [p.relative_to(root).as_posix() for p in present if p not in self._opened]:
            self.notes.append(f"Other files, which were not read: {listed(others, 6)}.")
        files_with = Counter((p.parent, n) for p in models for n in {s.name for s in models[p]})
        clashing = {folder for (folder, _), count in files_with.items() if count > 1}
        is_spread = len({path.parent for path in models}) > 1
        for path, tensors in models.items():
            parts = path.relative_to(root if is_spread else path.parent).parts
            prefix = "".join(
                f"{part}/" for part in parts[: None if path.parent in clashing else -1]
            )
            yield from (each._replace(name=prefix + each.name) for each in tensors)

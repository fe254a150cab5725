"""Numbers, names and lists as they appear in sentences."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Spells out the characters that would move a terminal's cursor or reorder its line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e6 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(name: str) -> str:
    """A name as tables show it, with "(model)" for the root module's empty one."""
    return name if name[:1] not in "#[:" else f"(model){name}"


def unshown(name: str) -> str:
    """The reverse of `shown`."""
    return name.removeprefix("(model)") if isinstance(name, str) else name


def named(name: str) -> str:
    """A name as sentences show it, with quotes if it would read as a number."""
    return f'"{name}"' if name[:1].isdigit() else shown(name)


def all_named(names: Iterable[str], most: int = 3) -> str:
    return listed(list(map(named, names)), most)


def listed(words: Sequence[str], most: int = 3) -> str:
    """Such as "a, b, c and 7 more"."""
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))

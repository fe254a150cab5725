"""Finds a model's repeated blocks from its names alone: "h.3.mlp" is the role "mlp" in block 3."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

_NUMBER = re.compile(r"(?:^|(?<=\.))\d{1,9}(?=$|[.#\[:])")
_FEWEST_NAMES = 6


class Member(NamedTuple):
    """A name within a stack of blocks."""

    block: tuple[int, ...]
    """Two numbers or more where blocks are nested, as in "stages.1.layers.3"."""
    module: str
    """The block's name."""
    role: str
    """The rest of the name, which is empty for the block's own output."""


def _members(names: list[str], depth: int) -> dict[str, Member]:
    """Of the names that have so many numbers."""
    members = {}
    for name in names:
        if len(numbers := list(_NUMBER.finditer(name))[:depth]) == depth:
            block, end = tuple(int(number[0]) for number in numbers), numbers[-1].end()
            members[name] = Member(block, name[:end], name[end:].removeprefix("."))
    return members


def _stack(names: list[str]) -> dict[str, Member]:
    """Blocks are split further while that halves the roles, and leaves out only whole blocks."""
    members = _members(names, depth := 1)
    while inner := _members(list(members), depth := depth + 1):
        roles = [len({member.role for member in each.values()}) for each in (members, inner)]
        loses_parts = any(m.role[:1] not in "#[:" for n, m in members.items() if n not in inner)
        modules, blocks = {m.module for m in inner.values()}, {m.block for m in inner.values()}
        if loses_parts or len(modules) > len(blocks) or 2 * roles[1] >= roles[0]:
            break
        members = inner
    return members


def _has_roles(stem: str, members: dict[str, Member]) -> bool:
    """Whether one recurs. The layers "0", "1" and so on of a plain `Sequential` have none."""
    counts = Counter(member.role for member in members.values() if stem or member.role)
    return max(counts.values(), default=0) > 1


def stacks(names: list[str]) -> dict[str, dict[str, Member]]:
    """By what precedes the block's number, such as "h."."""
    by_stem = defaultdict(list)
    for name in names:
        if number := _NUMBER.search(name):
            by_stem[name[: number.start()]].append(name)
    found = {stem: _stack(each) for stem, each in by_stem.items() if len(each) >= _FEWEST_NAMES}
    return {stem: members for stem, members in found.items() if _has_roles(stem, members)}


def sections(names: list[str]) -> dict[str, str]:
    """For each name its block, or else its outermost module that holds no blocks."""
    found = stacks(names)
    blocks = {name: member.module for each in found.values() for name, member in each.items()}
    holders = {
        block[: dot.start()] for block in blocks.values() for dot in re.finditer(r"\.", block)
    }

    def outermost(name: str) -> str:
        module = re.split(r"[#\[:]", name)[0]
        prefixes = (module[: dot.start()] for dot in re.finditer(r"\.", module))
        return next((prefix for prefix in prefixes if prefix not in holders), module)

    return {name: blocks.get(name) or outermost(name) for name in names}

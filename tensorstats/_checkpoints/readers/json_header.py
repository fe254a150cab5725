"""Parses JSON from an untrusted file, in bounded time, memory and stack."""

import json
from typing import Any

import numpy as np

MAX_MARKS = 6_000_000  # a tensor takes about 22
MAX_DEPTH = 32
_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'"[]{},'))


def check_structure(text: bytes) -> None:
    """Refuses too many values or levels: a value costs 70 bytes, and a level a stack frame."""
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _ALL_BUT_MARKS)
    if len(marks) > MAX_MARKS:
        raise ValueError(f"its header has more than {MAX_MARKS:,} brackets, quotes and commas")
    codes = np.frombuffer(marks, np.uint8)
    structure = codes[~np.logical_xor.accumulate(codes == ord('"'))]
    moves = np.isin(structure, list(b"[{")).view(np.int8) - np.isin(structure, list(b"]}"))
    if moves.cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
        raise ValueError(f"its header is nested more than {MAX_DEPTH} deep")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f"the key {key[:200]!r} stands twice")
        entries[key] = value
    return entries


def parse(text: bytes, what: str = "its header") -> Any:
    check_structure(text)
    try:
        return json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None

"""Replaces a file whole, or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], parts: Iterable[bytes]) -> None:
    target = Path(os.path.realpath(path))  # a link keeps pointing at the file
    if os.path.lexists(target) and not os.path.isfile(target):  # noqa: PTH113 (it never raises)
        raise OSError(f"{str(path)!r} is not a regular file")
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):  # it is gone, or could never be made
            temporary.unlink()

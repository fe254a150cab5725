"""Clang for other systems. Zig ships it with their headers and the stubs of their libraries."""

import shutil
from importlib.metadata import version
from pathlib import Path

import ziglang

ROOT = Path(__file__).parents[2]


def script(path, text):
    """An executable, which is rewritten only if it differs, since ccache goes by its date."""
    text = f"#!/bin/sh\n{text}\n"
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    return path


def copy_vulkan_headers(folder):
    """They suit every system, and the rest of /usr/include does not."""
    for name in ("vulkan", "vk_video"):
        shutil.copytree(f"/usr/include/{name}", folder / name, dirs_exist_ok=True)


def clang_for(target):
    zig = Path(ziglang.__file__).with_name("zig")
    command = f"exec '{zig}' cc -target {target} \"$@\" # {version('ziglang')}"
    return script(ROOT / "build/toolchains" / target / "clang", command)

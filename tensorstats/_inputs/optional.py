"""Packages that only some features need."""

import importlib
from typing import Any


def require(package: str, purpose: str) -> Any:
    """Imports a package, or says how to install it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(
            f"{purpose} needs {package}; install it with `pip install {package}`", name=package
        ) from None

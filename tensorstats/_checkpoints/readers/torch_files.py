"""Files of `torch.save`. PyTorch's restricted unpickler reads them, and runs none of their code."""

import re
import warnings
from pathlib import Path
from typing import BinaryIO

from tensorstats._inputs.optional import require

OLD_FORMAT_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")


def _cause(error: Exception) -> str:
    text = str(error)
    if found := re.search(r"GLOBAL (\S+)", text):
        what = f"it holds a pickled {found[1][:100]}"
    elif "TorchScript" in text:
        what = "it is a TorchScript program"
    else:
        detail = text.rpartition("WeightsUnpickler error:")[2].strip() or repr(error)
        return f"PyTorch cannot read it: {detail.splitlines()[0][:200]}"
    return f"{what}, and loading that can run code; save only the tensors, as in a state_dict"


def load_torch(source: Path | BinaryIO) -> object:
    """A path is mapped, which takes a ZIP archive with no compressed member."""
    torch = require("torch", "reading a PyTorch file")
    try:
        # Indices that are not checked could crash the process when they are used.
        with (
            warnings.catch_warnings(action="ignore"),
            torch.sparse.check_sparse_tensor_invariants(),
        ):
            return torch.load(source, "cpu", weights_only=True, mmap=isinstance(source, Path))
    except Exception as error:  # a damaged pickle can raise anything
        raise ValueError(_cause(error)) from None

"""Knows quantized weights by their names. Their figures are those of codes, and not of weights."""

from collections.abc import Container, Iterable

from tensorstats._display.words import all_named

_PACKED = "Packed by {}, and shown as the integers that are stored and not as weights"
_SCALED = "Shown as stored, without the scales that lie beside them"

# How a tensor's name ends, how that of a companion ends instead, and what the two mean.
_SIGNS = (
    ("qweight", "qweight", _PACKED.format("GPTQ or AWQ")),
    ("qzeros", "qweight", _PACKED.format("GPTQ or AWQ")),
    ("", ".absmax", _PACKED.format("bitsandbytes")),
    ("weight", "SCB", _PACKED.format("bitsandbytes")),
    ("weight_packed", "weight_packed", _PACKED.format("compressed-tensors")),
    ("blocks", "scales", _PACKED.format("an MXFP4 quantizer")),
    ("_Q4", "_scales", _PACKED.format("ONNX Runtime")),
    ("_quantized", "_scale", _SCALED),
    ("weight", "weight_scale", _SCALED),
    ("weight", "weight_scale_inv", _SCALED),
)


def packing_notes(shown: Iterable[str], names: Container[str]) -> list[str]:
    """Of the tensors that are shown, among all the names of their checkpoint."""
    found: dict[str, list[str]] = {}
    for name in shown:
        for end, companion, meaning in _SIGNS:
            if name.endswith(end) and name.removesuffix(end) + companion in names:
                found.setdefault(meaning, []).append(name)
                break
    return [f"{meaning}: {all_named(packed)}." for meaning, packed in found.items()]

"""The words for what a run could not see, or had to assume."""

from collections.abc import Iterable

from tensorstats._activations.capture.layout import span_along
from tensorstats._activations.capture.masks import NO_MATCH
from tensorstats._activations.store.recording import Note, Recording, group_notes
from tensorstats._display.words import all_named

FORCE_EAGER = "run under torch.compiler.set_stance('force_eager')"

# By a note's code. The note's detail fills the braces, and its names follow.
WORDS = {
    "unmasked": "The mask was not applied, as {}, so any padding is counted, in",
    "assumed": "The mask was applied to the leading axes, though {}, in",
    "skipped": "Skipped, as {}:",
    "scripted": "Hooks cannot fire in TorchScript, so watch the original model to see",
    "compiled": f"Hooks cannot fire inside torch.compile, so {FORCE_EAGER} to see",
    "uncalled": "No hook fired, because the module was unused, fused, compiled or run by "
    ".forward(), for",
    "no_gradient": "No gradient arrived while the model was watched for",
    "interrupted": "A step was interrupted, so its batches may be split or counted twice, in",
    "evaluation": "Passes without gradients or in eval mode were left out, as evaluation, of",
    "overflow": "A NaN or infinity was taken for an overflow from the loss scale, and so for no "
    "error, in",
    "rounded": "Single steps were merged from rounded statistics, so last bits may differ, in",
    "resumed": "A pass went on from a cache whose filling was not the last thing seen, so the "
    "earlier positions are blank, in",
    "unplaced": "No axis was sure to hold the sequence, so positions are missing, in",
    "pooled": "The channel axis is missing, too long or of changing length, so it is pooled, in",
    "mask_like": "A -inf was taken for a mask in",
}
_NO_MATCH = "The mask did not match the leading axes, so any padding is counted, in"


def words(code: str, detail: str = "") -> str:
    return _NO_MATCH if (code, detail) == NO_MATCH else WORDS[code].format(detail)


def sentences(recording: Recording, notes: Iterable[Note]) -> list[str]:
    """For these notes, and for what the totals show. The caller holds the recording's lock."""
    groups = group_notes(notes)
    for name, series in recording.series.items():
        total = series.total()
        if recording.channel_axis is not None and not total.channels and series.shape:
            groups.setdefault(("pooled", ""), []).append(name)
        has_axis = span_along(recording.position_axis, series.shape) and not series.is_parameter
        if has_axis and series.peak and (series.peak.position is None or not series.positions):
            groups.setdefault(("unplaced", ""), []).append(name)
        if not recording.origins and total.pooled.stats().neginf_count:
            groups.setdefault(("mask_like", ""), []).append(name)
    return [
        f"{words(code, detail)} {all_named(names, 8)}." for (code, detail), names in groups.items()
    ]

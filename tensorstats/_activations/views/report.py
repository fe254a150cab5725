"""A run as one HTML page."""

import base64
import io
import os

from tensorstats._activations.findings import checks
from tensorstats._activations.store.atomic import write_atomically
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.views import plots, positions, tables
from tensorstats._display.figures import bare_figure
from tensorstats._display.tables import fragment, paragraph

# The policy makes the browser refuse scripts and anything from the network.
_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>tensorstats report</title>
<style>
:root{color-scheme:light dark}
body{font:15px/1.45 system-ui,sans-serif;max-width:100em;margin:2em auto;padding:0 1em}
h1{font-size:1.5em} h2{font-size:1.15em;margin:1.6em 0 .5em}
p{overflow-wrap:anywhere}
img{width:100%;max-width:1100px;border-radius:6px}
body .tensorstats .ts-scroll{max-height:90vh}
</style></head><body>
"""


def _picture(run: Recording, kind: str, title: str) -> str:
    image = io.BytesIO()
    figure = plots.draw(run, kind, None, bare_figure)
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<h2>{title}</h2><img alt="{title}" src="{source}">'


def write(run: Recording, notes: list[str], path: str | os.PathLike[str]) -> None:
    findings, tensors = checks.findings(run), run.snapshots()
    parts = [f"<h1>{tables.headline(run, findings)}</h1>", *(f._paragraph() for f in findings)]
    if notes:
        parts += ["<h2>Notes</h2>", *map(paragraph, notes)]
    pictures = [
        ("range", "Range over depth", True),
        ("positions", "Magnitude by position", positions.can_draw(tensors)),
        ("steps", "Change over steps", run.step > 0),
        ("channels", "Magnitude by channel", any(tensor.channels for tensor in tensors)),
        ("histograms", "Histograms", run.distribution),
    ]
    if tensors:
        parts += [_picture(run, kind, title) for kind, title, possible in pictures if possible]
        parts += ["<h2>All tensors</h2>", tables.folded(run, findings).html()]
    write_atomically(path, [f"{_HEAD}{fragment(*parts)}</body></html>\n".encode()])

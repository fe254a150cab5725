"""The notebooks run on real models, and show what their text says."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = Path(__file__).parents[2] / "docs" / "notebooks"
SHOWN = {
    "outlier-channels": [
        "h.1.mlp.c_proj has the outlier channels 447, 138",
        "The peak is at position 0",
        "at position 0, whatever the token: True",
        "keys recorded for 15 tokens",
    ],
    "float16-overflow": [
        "was made by resnet.encoder.stages.1.layers.1.layer.1.convolution",
        "To cure it, keep resnet.encoder in float32",
        "all logits are finite: True",
        "first NaN or infinity: None\nprediction: military uniform",
    ],
    "bfloat16-error": [
        "first jump: h.2.attn.c_proj",
        "The first jump is at h.2.attn:",
        "also stands out in h.4.mlp.act.",
        "No error is over twice its rounding.",
    ],
    "weight-formats": ["worst: int8 float8 NVFP4 NF4 MXFP4", "4 wide layers of 25 recover 9"],
}
IN_CI = ("outlier-channels",)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.full_only] * (path.stem not in IN_CI))
        for path in sorted(NOTEBOOKS.glob("*.ipynb"))
    ],
)
@pytest.mark.slow
def test_notebook(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=tmp_path, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(each.get("text") or each.data["text/plain"] for each in outputs)
    assert [words for words in SHOWN[path.stem] if words not in text] == []
    assert sum("image/png" in each.get("data", ()) for each in outputs) == 2

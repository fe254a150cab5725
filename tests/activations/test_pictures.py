"""Plots, tables and the report show the run's figures, and names stay text in all of them."""

import io
import re
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib import pyplot
from models import Wired, mlp, randn
from runs import sample_run

import tensorstats as ts

HOSTILE = '_<script>alert("x")</script>$\\bad{$\x1b[2J\u202e'
SPELLED_OUT = '_<script>alert("x")</script>$\\bad{$\\x1b[2J\\u202e'
KINDS = ("range", "positions", "channels", "histograms", "steps")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_plots_show_the_runs_figures():
    run = sample_run(position_axis=1)
    pooled, channels = run.stats("hidden", pooled=True), run.stats("hidden")
    first = {kind: run.plot(kind, "hidden").axes[0] for kind in KINDS}
    assert [line.get_ydata()[0] for line in first["range"].lines] == [pooled.absmax, pooled.rms]
    assert first["positions"].images[0].get_array().tolist() == [[6, 4, None]]
    assert list(first["channels"].lines[0].get_ydata()) == list(channels.absmax)
    assert first["histograms"].patches[0].get_data().values.sum() == pooled.count
    over_steps = [run.stats("hidden", step, pooled=True).rms for step in range(3)]
    assert list(first["steps"].lines[0].get_ydata()) == over_steps


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("x", [[0.0, 0.0], [np.nan, np.inf], [-1.7e308, 1.7e308], [5e-324, 0], []])
def test_odd_data_can_be_drawn(x, tmp_path):
    run = ts.Run(channel_axis=0, distribution=True)
    run.record("x", x)
    run.step()
    run.to_html(tmp_path / "report.html")
    assert len(Page((tmp_path / "report.html").read_text()).links) == (4 if x else 3)


@pytest.mark.full_only
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("x", [[0.0, 0.0], [np.nan, np.inf], [-1.7e308, 1.7e308], [5e-324, 0], []])
def test_odd_data_in_blocks_can_be_drawn(x, tmp_path):
    run = ts.Run(position_axis=0)
    for name in ("x", *(f"h.{n}.{role}" for n in range(3) for role in "ab")):
        run.record(name, x)
    run.to_html(tmp_path / "report.html")
    assert len(Page((tmp_path / "report.html").read_text()).links) == (2 if x else 1)


def stacked(pattern, roles, blocks):
    """Role i of block j reaches 10^i (j + 1)."""
    run = ts.Run(position_axis=0)
    run.record("embed", [1.0, 2.0])
    for j, block in enumerate(blocks):
        for i, role in enumerate(roles):
            run.record(pattern.format(*block) + role, [0, 10.0**i * (j + 1)])
    return run


def lines_of(axes):
    return {line.get_label().strip(): list(line.get_ydata()) for line in axes.lines}


def test_the_range_plot_has_a_line_for_each_role():
    run = stacked("h.{}", [".attn", ".mlp._fc$"], [(n,) for n in range(11)])
    for n in range(11):  # as dropout does, it only passes values on
        run.record(f"h.{n}.drop", [0, n + 1.0])
    peaks, rms, others = run.plot().axes
    assert lines_of(peaks)["attn"] == list(range(1, 12))
    assert lines_of(rms)[r"mlp._fc\$"] == [run.stats(f"h.{n}.mlp._fc$").rms for n in range(11)]
    assert "drop" not in lines_of(peaks)
    assert [text.get_text() for text in others.get_yticklabels()] == ["embed"]


def test_nested_blocks_are_in_order_and_the_first_nan_is_marked():
    blocks = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]
    run = stacked("stages.{}.layers.{}", [".conv", ""], blocks)
    run.record("stages.1.layers.0.conv", [np.nan])
    peaks = run.plot().axes[0]
    assert [text.get_text() for text in peaks.get_xticklabels()] == [f"{a}.{b}" for a, b in blocks]
    assert lines_of(peaks)["(block)"] == [10, 20, 30, 40, 50]
    (marker,) = (line for line in peaks.lines if line.get_label() == "first in conv")
    assert list(marker.get_xdata()) == [3, 3]


def test_positions_take_labels_and_a_lone_value_shows_among_many():
    run = ts.Run(position_axis=0)
    run.record("x", np.where(np.arange(5000) == 1234, 99.0, 1))
    axes = run.plot("positions", labels=[f"${n}$" for n in range(5001)]).axes[0]
    assert axes.images[0].get_array().max() == 99
    assert r"\$1234\$  1234" in [text.get_text() for text in axes.get_xticklabels()]
    with pytest.raises(ValueError, match="3 labels for 5,000 positions"):
        run.plot("positions", labels=range(3))
    with pytest.raises(TypeError, match="list of tokens"):
        run.plot("positions", labels="a text")
    with pytest.raises(ValueError, match="for the kind 'positions'"):
        run.plot(labels=[])


def test_labels_that_fit_an_encoder_and_a_decoder_go_on_neither():
    run = ts.Run(position_axis=0)
    run.record("encoder", [1.0, 2, 3])
    run.record("decoder", [1.0, 2])

    def words(include):
        figure = run.plot("positions", include, labels=["out"] * 3)
        return str([(axes.get_xticklabels(), axes.get_xlabel()) for axes in figure.axes])

    assert "out" not in (both := words(None))
    assert "fit both panels" in both
    assert "out  1" in words("decoder")


def test_integer_inputs_alone_can_be_drawn(tmp_path):
    (run := ts.Run()).record("tokens:in", np.arange(4))
    assert run.plot().axes[0].lines[0].get_ydata()[0] == 3
    run.to_html(tmp_path / "report.html")
    assert len(Page((tmp_path / "report.html").read_text()).links) == 1


def test_the_table_folds_by_block_with_the_worst_first():
    run = stacked("h.{}", [".attn", ".mlp"], [(n,) for n in range(20)])
    run.record("h.3.mlp", [500.0])
    run.record("h.7.attn", [4e4])
    run.record("h.11.attn", [np.nan])
    folds = re.findall(r"<details( open)?><summary>(.*?)<", html := run._repr_html_())
    assert folds[:4] == [(" open", "h.11"), ("", "h.7"), ("", "h.3"), ("", "h.0")]
    assert len(folds) == 20
    assert all(f">{name}<" in html for name in run.names())


def test_a_plot_that_cannot_be_drawn_says_what_it_needs():
    run = ts.Run()
    with pytest.raises(ValueError, match="nothing was recorded"):
        run.plot()
    run.record("x", [1.0])
    needs = {
        "positions": "position_axis",
        "channels": "channel_axis",
        "histograms": "distribution=True",
        "steps": "step()",
    }
    for kind, words in (needs | {"pie": "one of 'range'"}).items():
        with pytest.raises(ValueError, match=words):
            run.plot(kind)


def test_data_frames():
    run = sample_run()
    assert list(run.to_dataframe().index) == run.names()
    assert run.to_dataframe().loc["hidden", "std"] == run.stats("hidden", pooled=True).std
    assert run.to_dataframe("step").loc[("logits", 1), "nan_count"] == 1
    assert run.to_dataframe("channel").loc[("hidden", 2), "max"] == run.stats("hidden").max[2]
    assert ts.Run().to_dataframe().empty


@pytest.mark.slow
def test_the_report_loads_nothing_and_keeps_names_as_text(tmp_path):
    run = sample_run(HOSTILE)
    run.record(HOSTILE + "!", np.float16([60000]))
    run.to_html(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 4
    assert not page.tags & {"script", "link", "iframe", "object"}
    assert "url(" not in page.text
    assert f"{SPELLED_OUT}! reaches 60000" in page.text
    assert not pyplot.get_fignums()


def test_names_stay_text_in_notebooks_and_terminals():
    model = Wired(lambda m, x: m._modules[HOSTILE](x), **{HOSTILE: mlp()})
    run = ts.Run()
    run.record(HOSTILE, np.nan)
    results = [run, run.findings(), run.first_nonfinite(), ts.describe({HOSTILE: 1, "s": HOSTILE})]
    for result in (*results, ts.compare_models(model, model, randn(3, 8))):
        page = Page(result._repr_html_())
        assert "script" not in page.tags
        for text in (page.text, repr(result), str(result)):
            assert SPELLED_OUT in text
            assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text_in_plots(kind):
    image = io.StringIO()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        sample_run("_<b>$\\bad{$\n", position_axis=1).plot(kind).savefig(image, format="svg")
    assert "_&lt;b&gt;$\\bad{$\\n</text>" in image.getvalue()


def test_stats_have_html():
    assert "3.5" in Page(ts.stats([3, 4])._repr_html_()).text
    assert ts.stats(np.ones((2, 1000)), 0)._repr_html_().count("<tr>") == 18


@pytest.mark.parametrize(
    ("package", "call"),
    [
        ("torch", lambda: ts.watch(None)),
        ("torch", lambda: ts.compare_models(None, None)),
        ("matplotlib", lambda: sample_run().plot()),
        ("matplotlib", lambda: sample_run().to_html("unwritten.html")),
        ("pandas", lambda: sample_run().to_dataframe()),
        ("pandas", lambda: ts.describe([1]).to_dataframe()),
    ],
)
def test_a_missing_package_is_named_with_its_install_command(package, call, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        call()

"""Plots, tables and the report show the run's figures, and names stay text in all of them."""

import io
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
KINDS = ("range", "channels", "histograms", "steps")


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
    run = sample_run()
    pooled, channels = run.stats("hidden", pooled=True), run.stats("hidden")
    first = {kind: run.plot(kind, "hidden").axes[0] for kind in KINDS}
    assert [line.get_ydata()[0] for line in first["range"].lines] == [pooled.absmax, pooled.rms]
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


def test_a_plot_that_cannot_be_drawn_says_what_it_needs():
    run = ts.Run()
    with pytest.raises(ValueError, match="nothing was recorded"):
        run.plot()
    run.record("x", [1.0])
    needs = {"channels": "channel_axis", "histograms": "distribution=True", "steps": "step()"}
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
        sample_run("_<b>$\\bad{$\n").plot(kind).savefig(image, format="svg")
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

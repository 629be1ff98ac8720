"""Shared report components: the directory, CSV files, labels and figure styles."""

import csv
import dataclasses
import errno
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import get_font_names

from feedgym.api.data import write_csv
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.reports import directory, style
from feedgym_baselines.reports.descriptions import describe_policy, format_number
from feedgym_baselines.reports.labels import compute_text_width, shorten_labels
from feedgym_baselines.reports.page import Report, Text

FIXTURES = Path(__file__).parents[1] / "fixtures"


def read_files(output_directory):
    return {
        p.relative_to(output_directory).as_posix(): p.read_bytes()
        for p in output_directory.rglob("*")
        if p.is_file()
    }


def write_report(output_directory, **tables):
    report = Report("Title", "study")
    for name, value in tables.items():
        report.attach(f"{name}.csv", pd.DataFrame({"a": [value]}))
    return report.write(output_directory)


def test_a_report_replaces_its_own_files_and_no_others(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_report(tmp_path, runs=1, old=2, edited=3)
    (tmp_path / "edited.csv").write_text("mine now")
    write_report(tmp_path, runs=4)
    files = read_files(tmp_path)
    assert files.keys() == {"notes.txt", "edited.csv", "runs.csv", "report.html", ".report.json"}
    assert files["runs.csv"] == b"a\n4\n"


@pytest.mark.parametrize("has_previous_report", [False, True])
@pytest.mark.parametrize("name", ["runs.csv", "report.html"])
def test_a_foreign_file_is_rejected_and_no_file_is_modified(tmp_path, name, has_previous_report):
    if has_previous_report:
        write_report(tmp_path, runs=1)
    (tmp_path / name).write_text("foreign")
    before = read_files(tmp_path)
    with pytest.raises(ValueError, match=f"{name} was not written by a report"):
        write_report(tmp_path, other=1, runs=2)
    assert read_files(tmp_path) == before


def test_a_report_of_another_kind_is_not_replaced(tmp_path):
    write_report(tmp_path, runs=1)
    before = read_files(tmp_path)
    with pytest.raises(ValueError, match=r"another kind of report \(study\)"):
        Report("Audit", "audit").write(tmp_path)
    assert read_files(tmp_path) == before


def test_a_full_disk_preserves_the_previous_report(tmp_path, monkeypatch):
    def raise_disk_full(table, path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    write_report(tmp_path, runs=1)
    before = read_files(tmp_path)
    monkeypatch.setattr(directory, "write_csv", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*runs\.csv"):
        write_report(tmp_path, runs=2)
    assert read_files(tmp_path) == before


def test_a_format_1_report_is_replaced(tmp_path):
    output_directory = shutil.copytree(FIXTURES / "report_v1", tmp_path / "out")
    write_report(output_directory, other=1)
    assert read_files(output_directory).keys() == {"other.csv", "report.html", ".report.json"}


def test_a_legacy_report_without_a_manifest_is_replaced(tmp_path):
    (tmp_path / "report.html").write_text("<body><p>2 runs by feedgym 0.1.0: policies × variants")
    for name in ("runs.csv", "table1.csv", "mine.csv"):
        (tmp_path / name).write_text("old")
    directory.mark_outdated(tmp_path)
    assert "Out of date" in (tmp_path / "report.html").read_text("utf-8")
    assert "Out of date" not in write_report(tmp_path, runs=1).read_text("utf-8")
    assert read_files(tmp_path).keys() == {"runs.csv", "mine.csv", "report.html", ".report.json"}


def test_user_text_is_html_escaped(tmp_path):
    text = '"><script>x</script>'
    report = Report(text)
    report.section(text)
    report.paragraph(text, Text(text, link=text, below=text))
    report.table(pd.DataFrame({text: [text], "b": [1.0]}))
    report.definitions({text: text})
    report.details(text, text)
    page = report.write(tmp_path).read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;x" in page


@pytest.mark.slow
@given(st.lists(st.text('=+@ ,"\n\rab推', min_size=1), min_size=1), st.sampled_from([str, object]))
def test_csv_text_round_trips_with_formulas_escaped(tmp_path_factory, texts, dtype):
    path = tmp_path_factory.getbasetemp() / "texts.csv"
    write_csv(pd.DataFrame({"text": pd.Series(texts, dtype=dtype), "n": -1}), path)
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    is_formula = [text.lstrip(" ")[:1] in tuple("=+@\r") for text in texts]
    assert rows == [
        ["'" * needs_quote + text, "-1"]
        for needs_quote, text in zip(is_formula, texts, strict=True)
    ]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.zip"])
def test_csv_numbers_round_trip(tmp_path, name):
    table = pd.DataFrame(
        {"i": [2**60, -1], "whole": [1.0, 0.0], "f": [-0.125, np.nan], "b": [True, False]}
    )
    write_csv(table, tmp_path / name)
    loaded = pd.read_csv(tmp_path / name)
    pd.testing.assert_frame_equal(loaded, table, check_exact=True)


@pytest.mark.slow
@given(
    st.sets(st.builds("{}{}{}".format, *[st.sampled_from(["/a/b/", "x" * 40, "推" * 9, ""])] * 3))
)
def test_short_labels_are_short_and_distinct(labels):
    names = shorten_labels(labels)
    assert len(set(names.values())) == len(labels)
    assert all(compute_text_width(name) <= 56 for name in names.values())


def test_a_path_keeps_its_file_name():
    labels = ["ranker:/home/me/projects/runs/best", "topology=data/2026/site/graphs/follows.csv"]
    assert list(shorten_labels(labels).values()) == ["ranker:…/best", "topology=…/follows.csv"]
    similar = [
        f"ranker:/home/me/projects/{name}/best/ranker.safetensors" for name in ("one", "two")
    ]
    assert list(shorten_labels(similar).values()) == [
        f"ranker:…/{name}/best/ranker.safetensors" for name in ("one", "two")
    ]


def test_thirteen_policies_differ_in_colour_and_marker():
    styles = style.policy_styles(["P", "RC", *"abcdefghijk"]).values()
    assert (
        len({line_style["color"] for line_style in styles})
        == len({line_style["marker"] for line_style in styles})
        == 13
    )


@pytest.mark.skipif("Noto Sans CJK SC" not in get_font_names(), reason="no Chinese font")
def test_chinese_labels_render_in_every_format():
    def draw():
        (figure, grid), styles = style.panels(1, 1), style.policy_styles(["推荐 $x"])
        style.curve(grid[0, 0], "推荐 $x", styles, [1, 2], [3, 4])
        return style.finish(figure, ["标题"], styles)

    with warnings.catch_warnings(action="error"):  # a missing glyph warns
        images = style.render_figure(draw)
    signatures = {suffix: image[:4] for suffix, image in images.items()}
    assert signatures == {"png": b"\x89PNG", "svg": b"<?xm", "pdf": b"%PDF"}


def test_policy_descriptions_and_number_formatting():
    class Described:
        """First
        paragraph.

        Second."""

        def __call__(self, obs): ...

    @dataclasses.dataclass
    class Undocumented(Described):
        strength: float = 1

    assert [describe_policy(policy_class()) for policy_class in (Described, Undocumented)] == [
        "First paragraph.",
        "",
    ]
    assert describe_policy(as_policy(Described())) == "First paragraph."
    assert [format_number(x, "+.1f") for x in (-0.01, -1, np.nan)] == ["+0.0", "−1.0", "undefined"]

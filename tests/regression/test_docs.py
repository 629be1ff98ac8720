"""The manual's examples run, its links resolve, and its reference is complete."""

import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import feedgym

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = ROOT / "docs" / "reference"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]

expand_markdown = runpy.run_path(str(ROOT / "docs" / "generate_reference.py"))["on_page_markdown"]


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def read_page(page):
    return page.read_text(encoding="utf-8")


def parse_markdown(text):
    return MarkdownIt().enable("table").parse(text)


def parse_inline_tokens(text):
    return [child for token in parse_markdown(text) for child in token.children or ()]


def find_code_identifiers(text):
    spans = [token.content for token in parse_inline_tokens(text) if token.type == "code_inline"]
    return set(re.findall(r"\w+", " ".join(spans)))


def extract_script(page):
    """Return the page's Python blocks at their original line numbers, for tracebacks."""
    lines = []
    for token in parse_markdown(read_page(page)):
        if token.type == "fence" and token.info.split()[:1] == ["python"]:
            lines += [""] * (token.map[0] + 1 - len(lines)) + token.content.splitlines()
    return "\n".join(lines)


def find_anchors(page):
    """Return the anchors that GitHub derives from the page's headings."""
    tokens = parse_markdown(read_page(page))
    headings = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize("page", [*filter(extract_script, PAGES)], ids=get_page_id)
def test_examples_run(page, tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / f"{page.stem}_md.py"
    script.write_text(extract_script(page), encoding="utf-8")
    working_directory = tmp_path_factory.mktemp("empty")
    process = subprocess.run(
        [sys.executable, script], cwd=working_directory, capture_output=True, text=True, timeout=400
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_relative_links_resolve(page):
    tokens = parse_inline_tokens(read_page(page))
    links = [urlsplit(t.attrs[key]) for t in tokens for key in ("href", "src") if key in t.attrs]
    for link in (link for link in links if not link.scheme):
        target = (page.parent / unquote(link.path)).resolve() if link.path else page
        assert target.exists() and target.is_relative_to(ROOT), link.geturl()
        if target == REFERENCE / "api.md" and "." in link.fragment:
            package, name = link.fragment.rsplit(".", 1)
            assert name in importlib.import_module(package).__all__, link.geturl()
        elif link.fragment and target.suffix == ".md":
            assert unquote(link.fragment) in find_anchors(target), link.geturl()


@pytest.mark.parametrize(
    ("page_name", "names"),
    [
        ("settings.md", [*feedgym.Settings.model_fields]),
        ("environments.md", [*feedgym.POOLS, *feedgym.ALL_FEATURES]),
        ("environments.md", [*feedgym.READER_FEATURES, *feedgym.PLATFORM_FEATURES]),
        ("metrics.md", [*feedgym.METRICS, *feedgym.TERMS]),
    ],
)
def test_reference_names_every_setting_feature_info_key_and_reward_term(page_name, names):
    documented = find_code_identifiers(expand_markdown(read_page(REFERENCE / page_name)))
    assert sorted(set(names) - documented) == []


@pytest.mark.parametrize(
    "package",
    [
        "feedgym",
        "feedgym_baselines",
        "feedgym_baselines.studies",
        pytest.param("feedgym_training", marks=pytest.mark.torch),
    ],
)
def test_api_page_lists_every_public_name(package):
    page = read_page(REFERENCE / "api.md")
    section = expand_markdown(page.split(f"## `{package}`\n")[1].split("\n## ")[0])
    entries = re.findall(r"^::: [\w.]+\.(\w+)$", section, re.MULTILINE)
    submodules = re.findall(rf"^## `{package}\.(\w+)`$", page, re.MULTILINE)
    documented = {*entries, *submodules, *find_code_identifiers(section)}
    assert sorted(set(importlib.import_module(package).__all__) - documented) == []

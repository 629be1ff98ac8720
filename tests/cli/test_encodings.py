"""The commands and their files do not depend on the locale's encoding."""

import ast
import io
import sys
from pathlib import Path

import pytest

from feedgym_baselines.cli import app
from feedgym_training import cli as training_cli

ROOT = Path(__file__).parents[2]


def run_with_cp1252_output(monkeypatch, main, *arguments):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "argv", ["feedgym", *arguments])
    monkeypatch.setattr(sys, "path", [*sys.path])
    with pytest.raises(SystemExit) as exit_info:
        main()
    assert exit_info.value.code == 0
    return stream.buffer.getvalue().decode("cp1252")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("main", "command"),
    [(app.main, "evaluate"), pytest.param(training_cli.main, "run", marks=pytest.mark.torch)],
)
def test_help_in_cp1252(monkeypatch, main, command):
    assert "Erd\\u0151s–Rényi" in run_with_cp1252_output(monkeypatch, main, command, "--help")


@pytest.mark.slow
def test_result_in_cp1252(monkeypatch, tmp_path):
    options = "--n-users", "30", "--days", "1", "--seeds", "1"
    path = tmp_path / "λ.csv"
    output = run_with_cp1252_output(monkeypatch, app.main, "impressions", "LR", str(path), *options)
    assert "\\u03bb.csv" in output and path.exists()


def find_calls_without_encoding(path):
    """Yield the line of each call that opens a file as text in the locale's encoding."""
    encoding_indices = {"read_text": 0, "write_text": 1}
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if not isinstance(node, ast.Call) or "encoding" in [
            keyword.arg for keyword in node.keywords
        ]:
            continue
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        modes = [str(argument.value) for argument in node.args if type(argument) is ast.Constant]
        is_text_open = name == "open" and (isinstance(node.func, ast.Name) or modes)
        if len(node.args) <= encoding_indices.get(name, -1) or (
            is_text_open and not any("b" in mode for mode in modes)
        ):
            yield node.lineno


@pytest.mark.slow
def test_text_files_have_an_explicit_encoding():
    calls = [
        f"{path.relative_to(ROOT)}:{line}"
        for package in ("feedgym", "baselines", "training")
        for path in (ROOT / package).rglob("*.py")
        for line in find_calls_without_encoding(path)
    ]
    assert calls == []

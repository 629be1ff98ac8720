"""Study files, and the escaping of user text in the report."""

import csv
from pathlib import Path

import pytest
from typer.testing import CliRunner

from feedgym_baselines.cli.app import build_app
from feedgym_baselines.studies import Study, read_study

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))


def test_an_unserializable_policy_is_rejected():
    stream = (number for number in range(3))
    with pytest.raises(ValueError, match=r"'streaming' .* cannot be copied"):
        Study({"streaming": lambda obs: stream})


def test_default_baselines_depend_on_the_candidate_generators():
    def mine(obs): ...

    assert Study(["P", "RC", "F", "Random", "Greedy", mine]).baselines == {
        "P": "RC",
        "Random": "RC",
        "Greedy": "F",
        "mine": "F",
    }
    assert Study(["Random", "P", "FP"], baselines={"FP": "P"}).baselines == {
        "P": "Random",
        "FP": "P",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 3", "unknown key 'seed'; did you mean 'seeds'"),
        ("days = 3", r"days is a setting: put it under \[settings\]"),
        ('seeds = "3"', "seeds must be a count or a list"),
        ("seeds = [0, true]", r"seeds\[1\] must be an int, not True"),
        ("title = 3", "title must be a string, not 3"),
        ("period_days = 1.5", r"period_days must be an int, not 1\.5"),
        ("sweep = [1]", r"sweep must be a table, not \[1\]"),
        ("[baselines]\nRC = 1", "baselines.RC must be a policy's label, not 1"),
        ("seeds = 1_000_000_000_000", "runs; the limit is"),
        ("[settings]\nwindwo = 3", "settings: unknown setting 'windwo'; did you mean 'window'"),
        ("[settings]\nseeds = 3", "settings.seeds: put seeds above"),
        ("[settings]\ndays = 0", "days: should be greater"),
        ("[sweep]\nactivty = [0.1]", "sweep: unknown setting 'activty'"),
        ("[sweep]\nactivity = 0.1", "sweep.activity must be a list"),
        ("[sweep]\nactivity = [0.1, 2]", "at activity=2: activity: should be less"),
        ("[sweep]\nactivity = [0.1, 0.1]", "activity=0.1 twice"),
        ("[sweep]\ndays = [1]\n[settings]\ndays = 2", "days is both swept and set"),
        ("[variants]\ndays = 2", "variants.days must be a table"),
        ("[variants.a]\nday = 2", "variants.a: unknown setting 'day'"),
        ('[baselines]\nRC = "PP"', "baselines: unknown policy 'PP'"),
        ("seeds = 3 3", "line 2"),
    ],
)
def test_an_invalid_file_raises_an_error_that_names_the_key(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(f'policies = ["RC"]\n{text}\n')
    with pytest.raises(ValueError, match=rf"study\.toml: .*{message}"):
        read_study(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = 3", "policies is required"),
        ("policies = []", "policies is required"),
        ('polices = ["RC"]', "unknown key 'polices'; did you mean 'policies'"),
        ('policies = "RC"', "policies must be a list or a table of policies, not 'RC'"),
        ('policies = ["RC", 3]', r"policies\[1\] must be a string, such as .*, not 3"),
        ("[policies]\nmine = 3", "policies.mine must be a string"),
        ('[policies]\nmine = "PP"', "policies.mine: unknown policy 'PP'"),
    ],
)
def test_invalid_policies_raise_an_error_that_names_the_key(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"study\.toml: {message}"):
        read_study(tmp_path / "study.toml")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert len(read_study(path).scenarios) > 1


@pytest.mark.slow
def test_sweep_reports_a_failure_and_escapes_user_text(tmp_path):
    (tmp_path / "failing.py").write_text("def broken(obs):\n    raise KeyError('<i>why</i>')\n")
    (tmp_path / "study.toml").write_text(
        'title = "<script>"\nseeds = 2\n[settings]\ndays = 1\nwindow = 8\n[policies]\n'
        '"<b>x</b>" = "RC"\n"=1+1" = "P"\n\'$\\oops$\' = "FP"\nbad = "failing:broken"\n'
    )
    out = tmp_path / "out"
    arguments = ["sweep", str(tmp_path / "study.toml"), "--out", str(out), "--workers", "1"]
    result = CliRunner().invoke(build_app(), arguments)
    assert result.exit_code == 1 and "bad, seed 1: KeyError" in str(result.exception)
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "bad, seed 0: KeyError" in page
    assert not any(tag in page for tag in ("<b>x", "<script", "<i>"))
    assert page.count("<img") == len(list(out.glob("figures/*.png"))) == 6
    for path in out.rglob("*.csv"):
        cells = {cell for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row}
        assert "=1+1" not in cells and {"'=1+1", "<b>x</b>"} <= cells, path

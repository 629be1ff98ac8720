"""`feedgym evaluate`."""

import sys

import pandas as pd
import pytest

from feedgym.api.data import write_csv
from feedgym_baselines import PAPER_POLICIES, evaluate
from feedgym_baselines.cli.app import main

SETTINGS = {"n_users": 100, "days": 1}


@pytest.fixture
def run_evaluate(monkeypatch, capsys, tmp_path):
    """A function that runs in an empty directory and returns (exit code or message, out, err)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run_main(*arguments):
        monkeypatch.setattr(
            sys, "argv", ["feedgym", "evaluate", "--n-users=100", "--days=1", *arguments]
        )
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_main


def test_prints_means_standard_deviations_and_progress(run_evaluate):
    code, out, err = run_evaluate("RC", "P", "--seeds", "3")
    gini = evaluate("P", 3, **SETTINGS)["creator_gini"]
    assert not code
    assert f"{gini.mean():.3f} ± {gini.std():.3f}" in out.splitlines()[-1]
    assert "undefined" in out and "nan" not in out.lower()  # no window closes in one day
    assert "6/6" in err


def test_policies_default_to_the_paper_policies(run_evaluate):
    _, out, _ = run_evaluate("--seeds=1", "--show=relevance")
    assert [line.split()[0] for line in out.splitlines()[2:]] == list(PAPER_POLICIES)


def test_the_csv_equals_the_result_of_evaluate(run_evaluate):
    run_evaluate(
        *("F(follower_share=0.3)", "--seeds=2", "--first-seed=5", "--csv=out/runs.csv"),
        *("--preset=published", "--count-comments=false", "--hourly-activity=1,3"),
        *("--reward=relevance=1", "--reward=creator_gini=-0.5", "--pools=newest=12,random=0"),
    )
    expected = evaluate(
        "F(follower_share=0.3)",
        [5, 6],
        **SETTINGS,
        preset="published",
        count_comments=False,
        hourly_activity=[1, 3],
        reward={"relevance": 1, "creator_gini": -0.5},
    )
    pd.testing.assert_frame_equal(pd.read_csv("out/runs.csv"), expected)


def test_the_csv_is_replaced_only_with_overwrite_and_on_success(run_evaluate, tmp_path):
    (path := tmp_path / "runs.csv").write_text("existing")
    assert "--overwrite" in run_evaluate("RC", "--csv=runs.csv")[0]
    assert "window" in run_evaluate("RC", "--csv=runs.csv", "--overwrite", "--window=1")[0]
    assert path.read_text() == "existing"
    run_evaluate("RC", "--seeds=1", "--csv=runs.csv", "--overwrite")
    assert path.read_text().startswith("policy,seed,")


def test_a_policy_is_imported_from_the_working_directory(run_evaluate, tmp_path):
    (tmp_path / "own_rankers.py").write_text("def flat(obs):\n    return obs['mask'] * 1.0\n")
    _, out, _ = run_evaluate("own_rankers:flat", "RC", "--seeds=1", "--show=content_gini")
    flat, newest = (line.split() for line in out.splitlines()[2:])
    assert flat == ["flat", newest[1]]  # equal scores favour the lower column: the newer item


@pytest.mark.slow
@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("Populr", "did you mean 'Popularity'"),
        ("no_such_module:rank", "cannot import"),
        ("--window=soon", "window"),
        ("--seeds=1000000000", "limit"),
        ("--reward=relevance", "pairs such as"),
        ("--show=creator_gin", "did you mean 'creator_gini'"),
        ("--topology=missing.csv", "no file has that name"),
    ],
)
def test_invalid_arguments_give_a_one_line_error(run_evaluate, argument, expected):
    message, out, _ = run_evaluate(argument)
    assert message.startswith("error: ") and expected in message and "\n" not in message
    assert out == ""


def test_write_csv_escapes_spreadsheet_formulas(tmp_path):
    write_csv(pd.DataFrame({"=a": ["=1+1", " @x", "RC"], "b": [-1.5, 0, 1]}), tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv").to_dict("list")
    assert written == {"'=a": ["'=1+1", "' @x", "RC"], "b": [-1.5, 0, 1]}

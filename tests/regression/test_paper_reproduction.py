"""The full reproduction of the paper. It is one test, so that parallel testing runs it once."""

import dataclasses
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from feedgym_baselines import studies
from feedgym_baselines.cli.app import build_app

GINIS, COVERAGES = ["content_gini", "creator_gini"], ["content_coverage", "creator_coverage"]


@pytest.mark.slow
def test_reproduce_matches_the_published_results(tmp_path):
    result = CliRunner().invoke(build_app(), ["reproduce", "--out", str(tmp_path)])
    assert result.exit_code == 0, result.exception
    results = studies.load_results(tmp_path)
    assert (len(results.runs), results.seeds) == (140, list(range(10)))
    check_table1(pd.read_csv(tmp_path / "table1.csv"))
    check_reinforcement(results)
    check_degrees(results)
    check_takeaways(results)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all((tmp_path / f"figures/figure_{number:02}.png").exists() for number in range(1, 15))
    assert page.count("<img") == page.count('src="data:image/svg') == 15
    assert all(text in page for text in ("(0.680)", "(38.44%)", ">held<", "partly fitted"))
    assert "a content lives 36 rounds, not 72" in page
    links = re.findall(r'href="#(figure_\d+)"', page)
    assert len(links) == len(studies.check_takeaways(results))
    assert all(f'id="{name}"' in page for name in links)


def check_table1(measured):
    published = studies.published_table1()
    assert list(measured)[:6] == ["topology", "policy", *GINIS, *COVERAGES]
    assert measured[["topology", "policy"]].equals(published[["topology", "policy"]])
    for metrics, max_error, max_mean_error in ((GINIS, 0.045, 0.015), (COVERAGES, 0.06, 0.01)):
        errors = (measured[metrics] - published[metrics]).abs().to_numpy()
        assert errors.size == 28 and errors.max() <= max_error and errors.mean() <= max_mean_error
    gini = measured.set_index(["topology", "policy"]).loc["barabasi_albert"]
    change = gini["creator_gini"]["FP"] - gini["creator_gini"]["F"]
    assert gini["creator_gini_delta"]["FP"] == pytest.approx(change)
    assert (gini["fallback_share"][["UCF", "ICF"]] > 0.98).all()


def check_reinforcement(results):
    table = studies.reinforcement_by_age(results).query("variant == 'barabasi_albert'")
    rho, ages = table.pivot(index="age", columns="policy", values="mean"), [2, 10, 20, 32]
    assert rho["P"][ages].tolist() == pytest.approx([0.62, 0.98, 1.00, 1.00], abs=0.015)
    assert rho["FP"][ages].tolist() == pytest.approx([0.10, 0.27, 0.40, 0.51], abs=0.015)
    assert rho["F"].max() <= 0.09 and rho["LR"].max() <= 0.16 and rho["UCF"].abs().max() < 0.02


def check_degrees(results):
    table = (
        studies.degree_gradient(results).set_index(["policy", "measure", "variant"]).sort_index()
    )
    for measure in ("volume", "reach"):
        fp, p = table.loc["FP", measure], table.loc["P", measure]
        assert fp["low"]["barabasi_albert"] > fp["high"]["erdos_renyi"]
        assert fp["low"]["erdos_renyi"] > 0
        assert (p["low"] < 0).all() and (p["mean"].abs() < fp["mean"] / 10).all()


def check_takeaways(results):
    table = studies.check_takeaways(results)
    assert set(table["section"]) == {"4.1", "4.2", "4.3"}
    # The manual lists the claims about distinct viewers as unexplained. Either verdict is accepted.
    unexplained = table["claim"].str.contains("75 distinct viewers|reach hardly changes")
    assert unexplained.sum() == 3 and table["held"][~unexplained].all()
    check_one_seed(results)

    # The verdicts come from the data: with P's and UCF's runs swapped, their claims fail.
    swapped = {
        name: getattr(results, name).replace({"policy": {"P": "UCF", "UCF": "P"}})
        for name in ("runs", "ages")
    }
    table = studies.check_takeaways(dataclasses.replace(results, **swapped))
    assert set(table["verdict"][table["claim"].str.match("P |Under P,|Coll")]) == {"not held"}

    # A value just under its threshold is not rounded up to it.
    runs = results.runs.assign(content_coverage=0.019996)
    first = studies.check_takeaways(dataclasses.replace(results, runs=runs)).iloc[0]
    assert (first["measured"], first["verdict"]) == ("1.9996%", "held")


def check_one_seed(results):
    tables = {
        name: getattr(results, name).query("seed == 0") for name in ("runs", "degrees", "ages")
    }
    table = studies.check_takeaways(dataclasses.replace(results, seeds=[0], **tables))
    needs_interval = table["test"].str.contains("interval")
    assert needs_interval.sum() == 3
    assert ((table["verdict"] == "cannot be tested") == needs_interval).all()


def test_paper_study_presets_set_the_window():
    windows = [
        {scenario.settings.window for scenario in study.scenarios.values()}
        for study in (studies.paper_study(), studies.paper_study(preset="paper"))
    ]
    assert windows == [{36}, {72}]
    with pytest.raises(ValueError, match="topology cannot be set"):
        studies.paper_study(topology="erdos_renyi")

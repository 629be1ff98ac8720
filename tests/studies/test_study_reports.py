"""A study's report: the data in its figures, and its rendering in a browser."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from playwright.sync_api import expect

from feedgym_baselines import studies
from feedgym_baselines.policies.builtin.paper import FP
from feedgym_baselines.reports import style
from feedgym_baselines.studies.analyses import by_period
from feedgym_baselines.studies.reporting import figures, overview, selection
from tests.support import browsers

SMALL_SETTINGS = {"n_users": 60, "attachments": 4, "activity": 0.3, "days": 1}
LONG_LABEL = "<b>我的排序器</b> with a name that goes on for more than sixty letters"


@pytest.fixture(scope="module")
def results():
    sweep = {"window": [12, 13, 15, 20, 23]}
    study = studies.Study(
        ["RC", "P", "F", "FP"], 3, sweep=sweep, preset="realistic", **SMALL_SETTINGS
    )
    return studies.run_study(study, workers=1)


def drop_runs(results, runs):
    names = ("runs", "volumes", "degrees", "ages", "nodes", "ties")
    tables = {name: getattr(results, name).query(f"not ({runs})") for name in names}
    return dataclasses.replace(results, **tables)


def get_line_data(axes, label):
    (found,) = (line for line in axes.lines if line.get_gid() == label)
    return found.get_xydata()


@pytest.fixture
def render_page(tmp_path, monkeypatch):
    """Return a function that writes the page without rendering its figures."""
    monkeypatch.setattr(style, "render_figure", lambda draw: dict.fromkeys(style.FORMATS, b""))

    def render(results, **options):
        return studies.write_report(results, tmp_path, workers=1, **options).read_text("utf-8")

    return render


@pytest.mark.slow
def test_the_overview_omits_a_point_with_a_missing_run(results):
    partial = drop_runs(results, "policy == 'P' and variant == 'window=15' and seed == 0")
    (spec,) = selection.select_overviews(partial, studies.summary(partial), ["creator_gini"])
    axes = spec.draw().axes[0]
    means = results.runs.groupby(["policy", "window"])["creator_gini"].mean()
    np.testing.assert_allclose(get_line_data(axes, "F")[:, 1], means["F"])
    np.testing.assert_allclose(
        get_line_data(axes, "P")[:, 1], means["P"].mask(means["P"].index == 15)
    )
    assert axes.get_xticks().tolist() == [12, 13, 15, 20, 23] and "cross" in spec.caption


@pytest.mark.slow
def test_detailed_figures_use_the_seeds_that_all_policies_share(results, render_page):
    partial = drop_runs(results, "policy == 'P' and seed == 0 or policy == 'FP'")
    shared = selection.restrict_to_shared_seeds(partial, "window=12")
    assert shared.runs.groupby("policy")["seed"].agg(list).to_dict() == {
        label: [1, 2] for label in ("RC", "P", "F")
    }
    page = render_page(partial, detailed=["window=12"])
    for text in ("40 of 60 runs", "Seed 1.", "lack of runs: FP", "2 of 3 seeds", "Active readers"):
        assert text in page
    assert "No seed was finished by both for FP against F at window=12" in page
    assert "and not window=13, window=15, window=20, window=23" in page


@pytest.mark.slow
def test_every_policy_and_swept_value_is_drawn(results, render_page):
    assert (
        render_page(results).count("Lorenz curves of impressions") == 2 * 5
    )  # caption and alt text
    many_policies = studies.Study(
        [f"FairCo(strength={n + 1})" for n in range(14)], 1, **SMALL_SETTINGS
    )
    many_policies = studies.run_study(many_policies, workers=1)
    tables = {
        "lorenz_curves": studies.lorenz_curves(many_policies),
        "differences": studies.differences(many_policies),
    }
    tables |= dict.fromkeys(
        ("volume_distribution", "differences_by_degree", "reinforcement_by_age"), many_policies.runs
    )
    plotted_labels = [
        line.get_gid()
        for caption, draw in selection.select_variant_figures(many_policies, tables, "default", [])
        if "Lorenz" in caption
        for line in draw().axes[0].lines
    ]
    assert list(filter(None, plotted_labels)) == many_policies.policies


def test_a_distribution_breaks_at_empty_bins(results):
    table = studies.volume_distribution(results, None).query("variant == 'window=20'")
    axes = figures.plot_distribution([("", table)], style.policy_styles(results.policies)).axes[0]
    volumes, probabilities = get_line_data(axes, "P").T
    is_connected = np.isfinite(probabilities[1:] + probabilities[:-1])
    assert (
        is_connected.any()
        and not is_connected.all()
        and (np.diff(volumes)[is_connected] == 1).all()
    )


def test_each_baseline_has_its_own_degree_panels(results):
    table = studies.by_degree(results, relative=True).query("variant == 'window=20'")
    figure = figures.plot_by_degree([("", table)], style.policy_styles(results.policies))
    panels = {
        axes.get_title(): [line.get_gid() for line in axes.lines if line.get_gid()]
        for axes in figure.axes[::2]
    }
    assert panels == {"(a) Volume, against RC": ["P"], "(c) Volume, against F": ["FP"]}


@pytest.mark.slow
def test_periods_are_averaged_and_drawn(render_page, tmp_path):
    study = studies.Study(["P", "F"], 2, period_days=2, **SMALL_SETTINGS | {"days": 3})
    results = studies.run_study(study, workers=1)
    assert (
        "Metrics within each period" in render_page(results) and (tmp_path / "periods.csv").exists()
    )
    styles = style.policy_styles(results.policies)
    axes = overview.plot_by_period(by_period(results), ["relevance", "creator_gini"], styles).axes[
        1
    ]
    means = results.periods.query("policy == 'F'").groupby("period")["creator_gini"].mean()
    np.testing.assert_allclose(get_line_data(axes, "F").T, [[1, 2.5], means])


@pytest.mark.slow
def test_a_page_is_marked_outdated_when_other_runs_start(render_page, tmp_path):
    render_page(studies.run_study(studies.Study("RC", 1, **SMALL_SETTINGS), tmp_path, workers=1))
    results = studies.run_study(studies.Study("RC", 2, **SMALL_SETTINGS), tmp_path, workers=1)
    assert "Out of date" in (tmp_path / "report.html").read_text("utf-8")
    assert "Out of date" not in render_page(results)


def test_a_study_without_a_finished_run_has_a_report(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "study_v1", tmp_path / "out")
    shutil.rmtree(out / "runs")
    page = studies.write_report(studies.load_results(out), out, workers=1).read_text("utf-8")
    assert "0 of 2 runs" in page and "Unfinished runs: 2" in page


class FailingPolicy(FP):
    """Fails on its first seed."""

    def reset(self, seed):
        if seed == 0:
            raise KeyError("<i>why</i>")


@pytest.fixture(scope="module")
def dask_report(tmp_path_factory):
    out = tmp_path_factory.mktemp("dask")
    study = studies.Study({"F": "F", LONG_LABEL: FailingPolicy()}, 3, **SMALL_SETTINGS)
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster,
        pytest.raises(studies.FailedRuns) as error,
    ):
        studies.run_study(study, out, scheduler=cluster.scheduler_address)
    return studies.write_report(error.value.results, out, workers=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", browsers.BROWSERS)
@pytest.mark.dask
@pytest.mark.browser
def test_a_dask_study_with_a_failed_run_renders_in_a_browser(dask_report, name):
    with browsers.launch_browser(name) as browser:
        page = browser.new_page()
        page.goto(dask_report.as_uri())
        for text in ("5 of 6 runs", "Written on 20", "Seed 1.", "Fails on its first seed."):
            expect(page.locator("body")).to_contain_text(text)
        page.get_by_text(f"{LONG_LABEL}, seed 0: KeyError: '<i>why</i>'").click()
        expect(page.locator("pre")).to_contain_text("in reset")
        assert page.locator("b, i").count() == 0
        widths = page.locator("img").evaluate_all("images => images.map(i => i.naturalWidth)")
        assert len(widths) == 6 and min(widths) > 0
        for target in page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))"):
            assert (dask_report.parent / target).exists() or page.locator(target).count()

        for media, width in (("screen", 1280), ("screen", 360), ("print", 680)):  # A4 minus margins
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert all(cell.is_visible() for cell in page.locator("td").all())

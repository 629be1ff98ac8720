"""`feedgym explore`: its sessions compared with `evaluate`, and its page in browsers."""

import re
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import gymnasium
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

import feedgym
from feedgym_baselines import Policy, Switch, evaluate, make_policy
from feedgym_baselines.explorer.comparison import (
    TABLE_METRICS,
    WEEKLY_METRICS,
    ComparisonSession,
    ComparisonSpec,
)
from feedgym_baselines.explorer.config import NO_OVERRIDE, ExplorerConfig
from feedgym_baselines.explorer.loop import LoopSession, LoopSpec
from feedgym_baselines.explorer.server import SessionCache, serve_explorer
from tests.support import browsers

SETTINGS = {"n_users": 200, "days": 3, "window": 12}
LONG_MODULE = (
    "policies_with_a_name_that_goes_on_for_so_long_that_it_would_fill_a_laptop_screen_by_itself"
)
FAILING_POLICY_SOURCE = """
def broken(obs):
    if obs["mask"].any():
        raise KeyError("<b>x</b>")
    return obs["mask"]
"""


class Server:
    def __init__(self, directory):
        (directory / f"{LONG_MODULE}.py").write_text(FAILING_POLICY_SOURCE)
        self.directory, self.port = directory, 0
        self.start()

    def start(self):
        command = [sys.executable, "-c", "from feedgym_baselines.cli.app import main; main()"]
        command += [
            "explore",
            "FP",
            "RichGetRicher(alpha=2)",
            f"{LONG_MODULE}:broken",
            "--no-browser",
        ]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
        command += [f"--port={self.port}"]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, cwd=self.directory
        )
        self.url = re.search(r"http\S+", self.process.stdout.readline())[0]
        self.port = urlsplit(self.url).port

    def stop(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("explorer"))
    yield server
    server.stop()


@pytest.fixture(scope="module", params=browsers.BROWSERS)
def browser(request):
    with browsers.launch_browser(request.param) as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    errors, requests = [], []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(browsers.TIMEOUT_MS)
        context.on("weberror", lambda failure: errors.append(failure.error))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto(server.url)
        expect_state(page, "Ready")
        yield page
    assert errors == []
    assert {urlsplit(url).netloc for url in requests} == {urlsplit(server.url).netloc}


def click_button(page, label):
    page.get_by_role("button", name=label).click()


def expect_state(page, text):
    expect(page.locator(".status:visible")).to_contain_text(text)


def step_one_day(page, day):
    click_button(page, "Step a day")
    expect_state(page, f"Paused at day {day} of 3.")


def compute_expected_cells(policies, seed=0, **settings):
    runs = evaluate(policies, [seed], **SETTINGS, **settings)
    return [
        f"{value:z.3f}".replace("-", "−") for value in runs[list(TABLE_METRICS)].to_numpy().flat
    ]


@pytest.mark.slow
@pytest.mark.browser
def test_comparison_panel_shows_states_switches_and_policy_errors(page):
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect_state(page, "Ready at day 0 of 3.")
    expect(page.locator(".settings")).to_contain_text("window = 12")
    presets = page.get_by_label("Preset").locator("option").all_inner_texts()
    assert sorted(presets) == sorted(feedgym.PRESETS)
    seed, start_button = page.locator("#comparison-seed"), page.get_by_role("button", name="Play")
    seed.fill("1.5")
    expect(start_button).to_be_disabled()
    expect(page.locator(".seed-error:visible")).to_contain_text("whole number")
    seed.fill("7")
    page.get_by_label("Preset").select_option("realistic")
    click_button(page, "Step a round")
    expect_state(page, "Paused at day 1 of 3, round 1 of 24.")
    step_one_day(page, 1)
    expect(page.locator(".caption")).to_have_text("So far")
    expect(page.get_by_label("Preset")).to_be_disabled()
    page.get_by_label("Policy A").select_option("P")
    click_button(page, "Play")
    expect_state(page, "Finished at day 3 of 3.")
    policies = [Switch("FP", "P", day=1), "RichGetRicher(alpha=2)"]
    expect(page.locator(".comparison td")).to_have_text(
        compute_expected_cells(policies, 7, preset="realistic")
    )
    expect(page.locator(".comparison")).to_contain_text("FP, then P after day 1")
    expect(start_button).to_be_disabled()

    click_button(page, "Reset")
    page.get_by_label("Policy B").select_option(f"{LONG_MODULE}:broken")
    expect(page.get_by_role("button", name="Reset")).to_be_in_viewport(ratio=1)
    click_button(page, "Play")
    expect_state(page, "Failed")
    failure = page.get_by_role("alert")
    expect(failure).to_contain_text(f"Policy B, {LONG_MODULE}:broken, failed on day 1")
    expect(failure).to_contain_text("KeyError: '<b>x</b>'")
    expect(failure).to_contain_text("line 4, in broken")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 720})
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
@pytest.mark.browser
def test_loop_panel_runs_pauses_and_resets(page):
    statistics, ginis = page.locator(".statistics b"), []
    page.get_by_role("slider", name="Rounds a second").press("End")
    for seed in (0, 1):
        expect(statistics).to_have_text(["0.000", "10.0%", "100.0%", "0"])
        expect(page.locator("#loop-seed")).to_have_value(str(seed))
        click_button(page, "Step a round")
        expect_state(page, "Paused at round 1.")
        click_button(page, "Play")
        expect_state(page, re.compile(r"Running at round ([2-9]\d\d|\d+,\d+)"))
        click_button(page, "Pause")
        expect_state(page, "Paused")
        ginis.append(float(statistics.first.inner_text()))
        page.get_by_role("slider", name="Exploration rate").press("End")
        click_button(page, "Reset")
    assert ginis[0] > 0.35 and ginis[1] < 0.2


@pytest.mark.slow
@pytest.mark.browser
def test_duplicated_and_restored_tabs_have_independent_sessions(page, server):
    page.get_by_role("tab", name="Two policies").click()
    step_one_day(page, 1)
    cell_texts = page.locator(".comparison td").all_inner_texts()
    # Like the browser's Duplicate, this copies the tab's session storage.
    with page.expect_popup() as opened:
        page.evaluate("open(location.href); null")
    duplicate = opened.value
    expect_state(duplicate, "Paused at day 1 of 3.")
    step_one_day(duplicate, 2)

    page.goto(f"{server.url}elsewhere")
    page.go_back()
    expect_state(page, "Paused at day 1 of 3.")
    expect(page.locator(".comparison td")).to_have_text(cell_texts)
    click_button(page, "Reset")
    expect_state(page, "Ready")
    click_button(duplicate, "Play")
    expect(duplicate.locator(".comparison td")).to_have_text(
        compute_expected_cells(["FP", "RichGetRicher(alpha=2)"])
    )


@pytest.mark.slow
@pytest.mark.browser
def test_a_session_resumes_after_a_disconnect_and_a_server_restart(page, server):
    # A panel cannot step before its first frame, which contains rounds_per_day.
    page.context.set_offline(True)
    page.get_by_role("tab", name="Two policies").click()
    expect_state(page, "Connection lost")
    expect(page.get_by_role("button", name="Step a day")).to_be_disabled()
    page.context.set_offline(False)
    expect_state(page, "Ready at day 0 of 3.")

    page.context.set_offline(True)
    click_button(page, "Step a day")
    expect_state(page, "Connection lost at day 0 of 3.")
    page.context.set_offline(False)
    expect_state(page, "Paused at day 1 of 3.")
    server.stop()
    click_button(page, "Play")
    expect_state(page, "Connection lost at day 1 of 3.")
    server.start()
    expect_state(page, "Finished")
    expect(page.locator(".comparison td")).to_have_text(
        compute_expected_cells(["FP", "RichGetRicher(alpha=2)"])
    )

    # Simulate a server restart with other options.
    stale = '{"config_digest": "other", "tab_id": "", "spec": null, "round": 0}'
    page.route("**/comparison", lambda route: route.continue_(post_data=stale))
    click_button(page, "Reset")
    expect(page.get_by_role("alert")).to_contain_text("Reload the page")


def test_the_server_binds_loopback_and_rejects_other_hosts_and_content_types(server):
    connections = psutil.Process(server.process.pid).net_connections()
    assert [each.laddr.ip for each in connections if each.status == "LISTEN"] == ["127.0.0.1"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for request, status in (
        (urllib.request.Request(server.url, headers={"Host": "other.invalid"}), 404),
        (urllib.request.Request(f"{server.url}loop", b"{}", {"Content-Type": "text/plain"}), 415),
    ):
        with pytest.raises(urllib.error.HTTPError, match=str(status)):
            opener.open(request)


def run_comparison(config, *schedules, seed):
    spec = ComparisonSpec(preset="paper", topology=NO_OVERRIDE, seed=seed, schedules=schedules)
    session = ComparisonSession(config, spec)
    while session.round < session.round_count:
        session.run_round()
    return session.build_frame()


class Learner(Policy):
    """Prefers creators with few impressions, with noise from NumPy's global generator."""

    identities = True

    def reset(self, seed):
        self.impression_counts = np.zeros(SETTINGS["n_users"])

    def score(self, obs):
        return np.random.random(obs["mask"].shape) - self.impression_counts[obs["creator_ids"]]

    def update(self, feedback):
        np.add.at(self.impression_counts, feedback.creator, 1)


def test_a_learning_policy_matches_evaluate():
    text = f"{__name__}:Learner"
    table = run_comparison(ExplorerConfig([text], SETTINGS), [(0, text)], [(0, text)], seed=3)[
        "table"
    ]
    assert table == [compute_expected_cells(Learner(), 3)] * 2


def test_weekly_metrics_after_two_switches_match_evaluate():
    settings = SETTINGS | {"days": 14}
    frame = run_comparison(
        ExplorerConfig([], settings), [(0, "P"), (5, "RC"), (9, "FP")], [(0, "F")], seed=1
    )
    policy = Switch(Switch("P", "RC", day=5), "FP", day=9)
    weeks = evaluate(policy, [1], period_days=7, **settings)
    assert frame["sources"]["weeks_A"] == {
        "day": [7, 14],
        **weeks[list(WEEKLY_METRICS)].to_dict("list"),
    }


def test_visibility_by_degree_matches_the_tables():
    source = run_comparison(ExplorerConfig([], SETTINGS), [(0, "FP")], [(0, "F")], seed=4)[
        "sources"
    ]["degree_A"]
    env, policy = gymnasium.make("FeedVisibility-v0", **SETTINGS), make_policy("FP")
    (obs, _), truncated = env.reset(seed=4), False
    while not truncated:
        obs, _, _, truncated, _ = env.step(policy(obs))
    creators = env.unwrapped.creators()
    means = creators.groupby(creators["followers"] // 10 * 10 + 5)["impressions"].mean()
    np.testing.assert_allclose(source["impressions"], means.reindex(source["degree"]))
    assert source["creators"].sum() == len(creators)


def test_a_replayed_loop_session_is_identical():
    def get_exposure(cache, tab_id, sliders, target_round):
        spec = {"seed": 2, "sliders": sliders}
        while (frame := cache.get_frame(tab_id, spec, target_round))["round"] < target_round:
            pass
        return frame["sources"]["items"]["exposure"].tolist()

    cache = SessionCache(LoopSpec, LoopSession)
    first, later = {0: {"size": 2}}, {20: {"size": 9, "alpha": 3}}
    get_exposure(cache, "live", first, 20)
    live = get_exposure(cache, "live", first | later, 50)
    assert live == get_exposure(cache, "restarted", first | later, 50)
    assert sum(live) == 72 + 20 * 2 + 30 * 9


@pytest.mark.parametrize(
    ("policies", "expected"), [([], ("FP", "F")), (["fp"], ("fp", "F")), (["RC"], ("RC", "FP"))]
)
def test_default_policies_are_distinct(policies, expected):
    assert ExplorerConfig(policies, SETTINGS).default_policies == expected


def test_files_come_only_from_the_command_line(tmp_path):
    edges = tmp_path / "edges.txt"
    edges.write_text("1 2\n2 3\n")
    config = ExplorerConfig([], {"topology": str(edges), "directed": "true"})
    assert config.create_scenario("published", NO_OVERRIDE).settings.n_users == 3
    summary = config.describe_scenario(config.create_scenario("paper", "erdos_renyi"))["summary"]
    assert summary.startswith("1,000 users") and "not the 3 of your graph file" in summary
    with pytest.raises(ValueError, match="is not a valid choice"):
        ExplorerConfig([], SETTINGS).create_scenario("paper", str(edges))


def test_a_settings_file_is_listed_as_a_preset():
    config = ExplorerConfig([], {"settings": feedgym.Settings(preset="realistic", window=30)})
    windows = [
        config.create_scenario(preset, "erdos_renyi").settings.window
        for preset in (NO_OVERRIDE, "paper")
    ]
    assert config.default_preset == NO_OVERRIDE and windows == [30, 72]


def test_a_port_in_use_raises_an_error_that_names_the_option():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(ValueError, match="--port"),
    ):
        serve_explorer(ExplorerConfig([], SETTINGS), listener.getsockname()[1], open_browser=False)

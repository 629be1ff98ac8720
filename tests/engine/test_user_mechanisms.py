"""Mechanisms of user behaviour and user tables, compared with their documented settings."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import feedgym
from feedgym import Act
from feedgym_baselines import make_policy
from tests.support.episodes import approx_binomial, score_empty_feed, start_uniform_episode
from tests.support.oracle import compute_gini
from tests.support.scenarios import make_named_digraph, make_unwrapped_env, run_episode

POSTS_ONLY = {"comments_are_items": False}
MULTIPLE_INTERACTIONS = {"several_reactions": True, "relevance_response": True, **POSTS_ONLY}
ALL_SLOTS = {"attention": "position", "position_curve": "geometric", "persistence": 1}


def test_lurkers_read_and_never_post():
    run = start_uniform_episode(lurker_share=0.4, activity_sigma=0, n_users=500, days=2).simulate()
    users = run.env.users()
    lurkers = users["user"][users["contents"] == 0]
    assert len(lurkers) / 500 == approx_binomial(0.4, 500)
    assert lurkers.isin(run.env.impressions()["reader"]).all()


@pytest.mark.slow
def test_posting_rate_is_heavy_tailed_and_independent_of_reading():
    env = make_unwrapped_env(writing_sigma=1, activity_sigma=1, n_users=500, days=200, **POSTS_ONLY)
    run_episode(env, make_policy("RC"))
    users, reads = env.users(), env.simulation.state.users["feeds"]
    assert users["contents"].sum() / (users["contents"].sum() + reads.sum()) == pytest.approx(
        0.3, abs=0.02
    )
    assert compute_gini(users["contents"]) == pytest.approx(
        2 * stats.norm.cdf(1 / 2**0.5) - 1, abs=0.04
    )
    assert abs(stats.spearmanr(users["contents"], reads).statistic) < 0.15


def test_bursts_make_daily_post_counts_overdispersed():
    def measure_overdispersion(**settings):
        env = make_unwrapped_env(activity_sigma=0, n_users=300, days=40, **POSTS_ONLY, **settings)
        run_episode(env, make_policy("RC"))
        posts = env.contents()
        daily = pd.crosstab(posts["creator"], posts["round"] // 24).to_numpy()
        return (daily.var() - daily.mean()) / daily.mean() ** 2

    assert measure_overdispersion() == pytest.approx(0, abs=0.15)
    assert measure_overdispersion(burst_sigma=0.8) == pytest.approx(np.expm1(0.8**2), rel=0.35)


def test_users_are_active_only_between_joining_and_leaving():
    run = start_uniform_episode(
        newcomer_share=0.5, joining_days=4, lifetime_days=3, days=6, rounds_per_day=8
    )
    users, log = run.simulate().env.users(), run.env.impressions()
    days = (log["round"] // 8).groupby(log["reader"]).agg(["min", "max"])
    assert (days["min"] == users["joined"][days.index]).all()
    assert (users["joined"] > 0).mean() == approx_binomial(0.5, 200)
    initial_users = users[users["joined"] == 0]
    assert initial_users["left"].mean() == approx_binomial(1 - np.exp(-6 / 3), len(initial_users))
    assert (days["max"][~users["left"]] == 5).all() and (
        days["max"][users["left"]] < 5
    ).mean() > 0.8
    assert run.info["active_readers"] == 1


def test_permanently_churned_users_still_count_in_the_metrics():
    settings = {"creator_churn": True, "exposure_memory": 0.1, "quit_probability": 1, "days": 3}
    run = start_uniform_episode(**settings).simulate(score_empty_feed, days=1)
    item_count, feeds = len(run.env.contents()), run.env.simulation.feeds_served
    run.simulate(days=2)
    assert run.env.users()["left"].all() and len(run.env.contents()) == item_count
    assert run.env.simulation.feeds_served == feeds
    assert run.info["active_creators"] == run.info["active_readers"] == 0
    assert run.env.users()["unwritten"].sum() / (200 * 48) == approx_binomial(0.3, 200 * 48)


def test_quality_has_an_exponential_tail_and_depends_on_activity_and_followers():
    run = start_uniform_episode(
        author_quality_tail=2, item_quality_tail=0.5, n_users=1000
    ).simulate(days=1)
    users, items = run.env.users(), run.env.contents()
    item_quality = items["quality"] - users["quality"].to_numpy()[items["creator"]]
    assert stats.kstest(users["quality"], stats.expon(-2, 2).cdf).pvalue > 0.01
    assert stats.kstest(item_quality, stats.expon(-0.5, 0.5).cdf).pvalue > 0.01

    users = start_uniform_episode(quality_per_activity=0.7, quality_per_followers=-0.3).env.users()
    expected = 0.7 * np.log(users["activity"]) - 0.3 * np.log1p(users["followers"])
    assert users["quality"].to_numpy() == pytest.approx(expected - expected.mean())


def test_relevance_and_its_estimate_decay_with_age():
    run = start_uniform_episode(half_life_hours=4, rounds_per_day=12).simulate(days=1)
    log = run.env.impressions()
    hours = 2 * (log["round"] - run.env.contents()["round"].to_numpy()[log["content"]])
    assert log["relevance"].to_numpy() == pytest.approx(0.5 * 0.5 ** (hours / 4))
    estimates = feedgym.feature(run.obs, "estimated_relevance")
    assert estimates == pytest.approx(run.env.simulation.compute_candidate_relevance())


def test_tastes_are_a_latent_low_rank_component_of_relevance():
    run = start_uniform_episode(taste_dimensions=3, taste_bonus=1.5, n_users=30).simulate()
    log = run.env.impressions()
    cosines = special.logit(log.groupby(["reader", "creator"])["relevance"].mean().unstack()) / 1.5
    matrix = np.where(np.eye(30), 1, cosines)
    assert np.linalg.matrix_rank(matrix, tol=1e-6) == 3 and matrix == pytest.approx(matrix.T)
    assert set(feedgym.feature(run.obs, "estimated_relevance")[run.obs["mask"]]) == {0.5}


def test_outside_views_like_items_of_any_age_and_do_not_count_as_engagement():
    run = start_uniform_episode(0.2, outside_views=2, outside_age_hours=1.5).simulate(
        score_empty_feed
    )
    likes, items = run.env.simulation.get_interactions(), run.env.contents()
    ages = likes.round - items["round"].to_numpy()[likes.item]
    assert set(likes.user) == {-1} and run.info["engagement"] == 0
    assert items["likes"].sum() == items["popularity"].sum() == len(ages)
    late = likes.round >= 48  # by then, few views target items from before round 0
    assert late.sum() / (2 * 200 * 24) == pytest.approx(0.2 / 0.8, rel=0.08)
    assert np.median(ages[late]) == 2 and ages.max() > 10 * run.env.settings.window


def test_comments_create_no_items_when_comments_are_items_is_false():
    run = start_uniform_episode(**POSTS_ONLY).simulate(days=1)
    items = run.env.contents()
    assert (items["parent"] == -1).all()
    assert items["comments"].sum() == (run.env.impressions()["outcome"] == "comment").sum() > 0


def test_each_examined_item_gets_each_interaction_at_its_rate():
    rates = {"like_rate": 0.5, "comment_rate": 0.1, "share_rate": 0.2, "dislike_rate": 0.05}
    run = start_uniform_episode(0.4, **MULTIPLE_INTERACTIONS, **ALL_SLOTS, **rates).simulate(days=1)
    outcomes = run.env.impressions()["outcome"]
    probabilities = {"like": 0.2, "comment": 0.04, "share": 0.08, "dislike": 0.03}
    for kind, probability in probabilities.items():
        assert (outcomes == kind).mean() == approx_binomial(probability, len(outcomes))
    assert run.info["engagement"] == pytest.approx(3.2, rel=0.03)


def test_estimated_probabilities_are_calibrated_and_discriminate_creators():
    kinds = ("like", "comment", "share", "dislike")
    settings = {"reaction_sigma": 0.8, "dislike_rate": 0.05}
    settings |= {"author_quality_sigma": 0.5, "item_quality_sigma": 0.5}  # as the estimate assumes
    run = start_uniform_episode(
        0.3, **MULTIPLE_INTERACTIONS, **ALL_SLOTS, **settings, features=feedgym.ALL_FEATURES[::-1]
    )
    run.simulate(days=2)
    estimates, outcomes = [], []
    for _ in range(24):
        obs = run.obs
        run.step()
        feeds = run.env.last_round
        rows = np.arange(len(feeds.readers))[:, None]
        estimates.append(
            [feedgym.feature(obs, f"estimated_{k}")[rows, feeds.columns] for k in kinds]
        )
        outcomes.append(feeds.outcomes)
    for kind, estimate in zip(kinds, np.concatenate(estimates, axis=1), strict=True):
        events, high = (
            np.concatenate(outcomes) == Act[kind.upper()],
            estimate > np.median(estimate),
        )
        assert events[high].mean() > 1.3 * events[~high].mean(), kind
        for half in (high, ~high):
            assert events[half].mean() == pytest.approx(estimate[half].mean(), rel=0.2), kind


def test_a_warm_up_gives_history_and_the_metrics_start_after_it():
    settings = {"preset": "realistic", "n_users": 100, "activity": 0.2, "days": 2, "window": 20}
    env = make_unwrapped_env(**settings, warm_up_days=3, record_impressions=True)
    obs, info = env.reset(seed=1)
    initial_items = env.contents()
    assert (
        initial_items["live"].all()
        and initial_items["round"].between(-19, -1).all()
        and initial_items["likes"].any()
    )
    assert feedgym.feature(obs, "affinity").any() and feedgym.feature(obs, "rank_user_cf").any()
    assert info["relevance"] == info["content_coverage"] == initial_items["impressions"].sum() == 0

    minimal_env = make_unwrapped_env(
        **settings, warm_up_days=3, features=[], pools={"followed_newest": 0}
    )
    minimal_env.reset(seed=1)
    pd.testing.assert_frame_equal(minimal_env.contents(), initial_items)

    _, info = run_episode(env, make_policy("FP"), seed=1)
    log, items, creators = env.impressions(), env.contents(), env.creators()
    impression_counts = log["content"].value_counts().reindex(items["content"], fill_value=0)
    expired = items[~items["live"]]
    assert log["round"].between(0, 47).all()
    expected = {
        "content_gini": compute_gini([*impression_counts, *[0] * creators["unwritten"].sum()]),
        "creator_gini": compute_gini(np.bincount(log["creator"], None, 100)[creators["creator"]]),
        "reinforcement": stats.spearmanr(expired["early_reactions"], expired["later_impressions"])[
            0
        ],
    }
    assert {name: info[name] for name in expected} == pytest.approx(expected)


USER_TABLE = pd.DataFrame(
    {
        "id": ["dee", "al", "cy", "bo", "eve"],
        "activity": [0, 8, 2, None, 4],
        "quality": [None, 1.5, -1, None, 0],
        "interests": ["", "7 2 4", "9", "", ""],
        "group": ["x", "y", None, "x", "x"],
        "joined": [None, 0, 2, None, None],
    }
)


def test_user_table_values_are_kept_and_missing_ones_are_sampled(tmp_path):
    USER_TABLE.to_csv(tmp_path / "users.csv", index=False)
    settings = {"activity": 0.5, "days": 4, "record_impressions": True}
    env = make_unwrapped_env(users=USER_TABLE, **settings)
    result = run_episode(env, make_policy("RC"))
    assert (
        run_episode(make_unwrapped_env(users=tmp_path / "users.csv", **settings), make_policy("RC"))
        == result
    )
    users, log = env.users().set_index("user"), env.impressions()
    assert users["quality"][["al", "cy", "eve"]].tolist() == [1.5, -1, 0]
    assert users["quality"]["bo"] not in (0, users["quality"]["dee"])
    assert users["activity"][["al", "cy", "eve"]].tolist() == pytest.approx([8, 2, 4])
    assert users["interests"]["al"] == (2, 4, 7)
    assert 9 in users["interests"]["cy"] and len(set(users["interests"]["cy"])) == 3
    assert users["group"].drop("cy").tolist() == list("yxxx") and users["group"]["cy"] in "xy"
    assert "dee" not in set(log["reader"]) and log["round"][log["reader"] == "cy"].min() >= 48


def test_user_table_may_cover_a_subset_of_the_graph():
    env = make_unwrapped_env(
        topology=make_named_digraph(), users=pd.DataFrame({"id": ["u07"], "quality": [3]})
    )
    env.reset(seed=0)
    assert env.users().set_index("user")["quality"].idxmax() == "u07" and len(env.users()) == 24


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_users": 6}, "the table has 5 users"),
        ({"n_topics": 5}, "topic 9 does not exist"),
        ({"n_interests": 2}, "raise n_interests"),
        ({"topology": make_named_digraph()}, "5 are not in the graph"),
        ({"communities": 2}, "the user table defines the groups"),
    ],
)
def test_inconsistent_user_table_is_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        make_unwrapped_env(users=USER_TABLE, **settings)


def test_a_graph_does_not_keep_the_groups_of_a_replaced_table():
    grouped = pd.DataFrame({"id": [0, 1], "group": ["x", "y"]})
    scenario = feedgym.make_scenario(topology=nx.path_graph(4), users=grouped)
    with pytest.raises(ValueError, match="pass it as topology"):
        feedgym.make_scenario(scenario, users=None)


def get_users(**settings):
    env = make_unwrapped_env(**settings)
    env.reset(seed=0)
    return env.users().set_index("user")


@pytest.mark.parametrize("form", ["frame", "named_index", "csv", "reloaded_csv", "reset_index"])
def test_index_of_a_user_table_holds_the_ids(tmp_path, form):
    frame = pd.DataFrame({"quality": 3.0}, index=range(90, 100))
    frame.to_csv(tmp_path / "users.csv")
    table = {
        "frame": frame,
        "named_index": frame.rename_axis("member"),
        "csv": tmp_path / "users.csv",
        "reloaded_csv": pd.read_csv(tmp_path / "users.csv"),
        "reset_index": frame.reset_index(),
    }[form]
    users = get_users(topology=nx.path_graph(100), users=table)
    assert users.index[users["quality"] == 3].tolist() == list(range(90, 100))


def test_ambiguous_ids_are_rejected_only_with_a_graph():
    frame = pd.DataFrame({"quality": [1.0, 2.0]})
    for table, message in [
        (frame.set_axis([5, 5]), "id '5' is listed twice"),
        (frame.assign(member=[5, 6]), "has no column 'id'"),
    ]:
        assert get_users(users=table)["quality"].to_dict() == {0: 1, 1: 2}
        with pytest.raises(ValueError, match=message):
            make_unwrapped_env(topology=nx.path_graph(10), users=table)


def test_activity_given_for_some_users_is_a_multiple_of_the_typical_rate():
    table = pd.DataFrame({"activity": [5] * 20 + [None] * 380})
    env = make_unwrapped_env(users=table, activity_sigma=0, activity=0.02, days=20)
    run_episode(env, make_policy("RC"))
    counts = env.users()["contents"].to_numpy()
    assert counts[:20].mean() / counts[20:].mean() == pytest.approx(5, rel=0.15)
    complete = get_users(users=pd.DataFrame({"activity": [8, 2, 4]}))
    assert complete["activity"].tolist() == pytest.approx([2, 0.5, 1])


@pytest.mark.parametrize("label", ["None", "NA", "-", "?"])
def test_group_label_that_resembles_a_missing_value_is_a_group(tmp_path, label):
    frame = pd.DataFrame({"group": [label, "a", "b"] * 4})
    frame.to_csv(tmp_path / "users.csv", index=False)
    for table in (frame, tmp_path / "users.csv"):
        assert get_users(users=table)["group"].tolist() == frame["group"].tolist()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"joined": [2023, 2023]}, "joined=2023 is after the episode's end"),
        ({"joined": [None, 2023]}, "not a year or a date"),
        ({"joined": [0, 9], "activity": [0, 1]}, "joined=9 is after the episode's end"),
        ({"activity": [0, 0]}, "activity is 0 for every user"),
    ],
)
def test_user_table_without_plausible_members_is_rejected(columns, message):
    with pytest.raises(ValueError, match=message):
        make_unwrapped_env(users=pd.DataFrame(columns), days=5)
    assert len(get_users(users=pd.DataFrame({"joined": [0, 9]}), days=5)) == 2

"""The preset `realistic`, and its fairness metrics under creator churn."""

import numpy as np
import pandas as pd
import pytest

from feedgym import feature, metrics
from feedgym_baselines import PAPER_POLICIES, evaluate
from tests.support.episodes import RecordedEpisode
from tests.support.oracle import compute_gini
from tests.support.scenarios import make_stored_settings

DISABLED_MECHANISMS = {
    "attention": "uniform",
    "skip_probability": 0,
    "relevance_response": False,
    "creator_churn": False,
    "reader_churn": False,
    "share_probability": 0,
    "follow_probability": 0,
    "unfollow_probability": 0,
    "communities": 1,
}
# These must have no effect while their mechanisms are disabled.
INACTIVE_SETTINGS = {
    "position_curve": "geometric",
    "persistence": 0.3,
    "max_new_follows": 1,
    "motivation_scale": 5,
    "dormancy_threshold": 2,
    "comeback_probability": 0,
    "good_feed": 1,
    "satisfaction_rate": 1,
    "min_presence": 0,
    "minority_share": 0.4,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "differences"),
    [("paper", {}), ("published", {"window": 36, "count_comments": True})],
)
def test_realistic_with_all_mechanisms_disabled_equals_the_paper_preset(preset, differences):
    def evaluate_baselines(**settings):
        return evaluate([*PAPER_POLICIES, "Random", "Greedy"], seeds=2, days=5, **settings)

    actual = evaluate_baselines(
        settings=make_stored_settings(
            preset="realistic", **DISABLED_MECHANISMS, **INACTIVE_SETTINGS, **differences
        )
    )
    pd.testing.assert_frame_equal(actual, evaluate_baselines(preset=preset), check_exact=True)


@pytest.mark.slow
def test_policy_affects_retention_and_engagement():
    runs = evaluate([*PAPER_POLICIES, "Random"], seeds=1, preset="realistic")
    assert runs.engagement.max() >= 1.5 * runs.engagement.min()
    for activity in (runs.active_creators, runs.active_readers):
        assert activity.between(0.05, 0.95).all()
        assert activity.max() - activity.min() > 0.15


def run_biased_episode(**settings):
    """Run an episode in which only users 0 to 99, of 300, get impressions."""

    def retrieve_favourites(state):
        return state.live[state.author[state.live] < 100][::-1]

    def policy(obs):
        rank = feature(obs, "rank_favourites")
        return np.where(rank > 0, rank, -np.inf)

    run = RecordedEpisode(
        preset="realistic",
        n_users=300,
        days=30,
        activity=0.1,
        custom_pools={"favourites": retrieve_favourites},
        record_impressions=True,
        **settings,
    )
    return run.simulate(policy)


@pytest.fixture(scope="module")
def churned_episode():
    return run_biased_episode()


@pytest.mark.slow
def test_fairness_metrics_include_dormant_creators(churned_episode):
    users, impressions = churned_episode.env.users(), churned_episode.env.impressions()
    assert (users.contents > 0).all()
    assert users.dormant[100:].all()
    creator_counts = np.bincount(impressions.creator, minlength=300)
    exposure = np.bincount(impressions.creator, 1 / np.log2(impressions.position + 1), 300)
    merit = 1 / (1 + np.exp(2 - 1.5 * 3 / 10 - users.quality))
    per_member = pd.Series(exposure).groupby(users.group).mean()
    topics = churned_episode.env.contents().topic.to_numpy()[impressions.content]
    topic_shares = pd.crosstab(impressions.reader, topics, normalize="index")
    expected = {
        "active_creators": 1 - users.dormant.mean(),
        "creator_coverage": (creator_counts > 0).mean(),
        "creator_gini": compute_gini(creator_counts),
        "weighted_creator_gini": compute_gini(exposure),
        "merit_gap": np.abs(exposure / exposure.sum() - merit / merit.sum()).sum() / 2,
        "group_parity": per_member.min() / per_member.max(),
        "topic_diversity": (1 - (topic_shares**2).sum(axis=1)).mean(),
    }
    assert {name: churned_episode.info[name] for name in expected} == pytest.approx(expected)


def test_item_metrics_include_unwritten_items(churned_episode):
    unwritten = np.zeros(churned_episode.env.users().unwritten.sum())
    item_counts = np.concatenate([churned_episode.env.contents().impressions, unwritten])
    assert len(unwritten) > 1000
    assert churned_episode.info["content_coverage"] == pytest.approx((item_counts > 0).mean())
    assert churned_episode.info["long_tail"] == pytest.approx((item_counts == 0).mean())
    assert churned_episode.info["content_gini"] == pytest.approx(metrics.gini(item_counts))
    assert churned_episode.info["top10_share"] == pytest.approx(metrics.top_share(item_counts))


def test_creator_churn_improves_no_gini_coverage_or_merit_gap(churned_episode):
    with_churn, without_churn = churned_episode.info, run_biased_episode(creator_churn=False).info
    assert with_churn["active_creators"] <= 1 / 3 < without_churn["active_creators"]
    for fairness in ("creator_coverage", "content_coverage"):
        assert with_churn[fairness] <= without_churn[fairness]
    for unfairness in ("creator_gini", "weighted_creator_gini", "merit_gap", "content_gini"):
        assert with_churn[unfairness] >= without_churn[unfairness]

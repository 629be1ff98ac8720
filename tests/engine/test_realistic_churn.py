"""Churn and reactivation of creators and readers."""

import math

import numpy as np
import pytest

from feedgym import READER_FEATURES, feature, unsquash
from tests.support.episodes import approx_binomial, score_empty_feed, start_uniform_episode


def test_unexposed_creators_post_less_and_become_dormant_on_day_17():
    run = start_uniform_episode(
        creator_churn=True, post_probability=1, comment_probability=0, days=20, rounds_per_day=4
    )
    motivations = [1.0]
    for day in range(1, 21):
        users = run.simulate(days=1).env.users()
        recent = math.exp(-day / 7)  # below 0.1 after 7 ln 10 = 16.1 days
        motivations.append(0.05 if day >= 17 else 1 - math.exp(-recent / 0.4))
        assert users.recent_exposure.to_numpy() == pytest.approx(recent, rel=1e-5)
        assert users.motivation.to_numpy() == pytest.approx(motivations[-1], rel=1e-5)
        assert run.info["active_creators"] == (day < 17)
    sessions_per_day = 4 * 200
    post_rates = np.bincount(run.env.contents()["round"] // 4) / sessions_per_day
    assert list(post_rates) == [
        approx_binomial(probability, sessions_per_day) for probability in motivations[:-1]
    ]
    assert (users.contents + users.unwritten == 20 * 4).all()


def test_recent_exposure_is_a_normalized_exponential_moving_average():
    run = start_uniform_episode(n_users=30, feed_size=2, days=2, exposure_memory=2).simulate()
    impressions, second_slot = run.env.impressions(), 1 / math.log2(3)
    weights = np.where(impressions.position == 1, 1, second_slot)
    even_share = 24 * 0.7 * (1 + second_slot)  # each user's own feeds in a day
    expected, decay = np.ones(30), math.exp(-1 / 2)
    for day in range(2):
        today = np.bincount(impressions.creator, weights * (impressions["round"] // 24 == day), 30)
        expected = decay * expected + (1 - decay) * today / even_share
    assert run.env.users().recent_exposure.to_numpy() == pytest.approx(expected, rel=1e-4)

    mask = run.obs["mask"]
    authors = run.env.contents().creator.to_numpy()[run.env.candidate_ids[mask]]
    observed = unsquash(feature(run.obs, "recent_exposure")[mask], "recent_exposure")
    assert observed == pytest.approx(expected[authors], rel=1e-4)


def test_exposure_has_diminishing_returns():
    run = start_uniform_episode(
        creator_churn=True, exposure_memory=0.5, rounds_per_day=4, days=6
    ).simulate()
    active = run.env.creators().query("not dormant").sort_values("recent_exposure").iloc[::15]
    gains = np.diff(active.motivation) / np.diff(active.recent_exposure)
    assert len(gains) >= 5
    assert (gains > 0).all()
    assert (np.diff(gains) < 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(("comeback", "minimum", "maximum"), [(0.05, 0.5, 1), (0, 0, 0)])
def test_dormant_creators_reactivate_after_exposure(comeback, minimum, maximum):
    run = start_uniform_episode(
        creator_churn=True, comeback_probability=comeback, days=30, rounds_per_day=8
    )
    assert run.simulate(score_empty_feed, days=20).info["active_creators"] == 0
    assert minimum <= run.simulate(days=10).info["active_creators"] <= maximum


def test_dormant_creators_still_read_but_react_instead_of_commenting():
    run = start_uniform_episode(
        creator_churn=True, exposure_memory=0.1, comeback_probability=0.1, days=2
    )
    run.simulate(score_empty_feed, days=1).simulate(days=1)
    impressions = run.env.impressions().query("examined")
    assert len(impressions) / (24 * 200) == approx_binomial(0.7, 24 * 200)
    assert (impressions.outcome == "comment").mean() == approx_binomial(
        0.1 * 5 / 7, len(impressions)
    )
    assert run.env.users().unwritten.sum() / (24 * 200) == approx_binomial(
        0.9 * (0.3 + 0.5), 24 * 200
    )


def test_satisfaction_is_a_moving_average_with_rate_one_fifth():
    run = start_uniform_episode(0.3, reader_churn=True, feed_size=1, days=1).simulate()
    feeds = np.bincount(run.env.impressions().reader, minlength=200)
    satisfaction = 0.5 + 0.5 * 0.8**feeds  # from 1 towards 0.3 / 0.6
    assert run.env.users().satisfaction.to_numpy() == pytest.approx(satisfaction)
    assert run.info["active_readers"] == pytest.approx(0.2 + 0.8 * satisfaction.mean())


def test_readers_churn_on_empty_feeds_and_return_on_relevant_ones():
    def measure_attendance(policy):
        readers = 0
        for _ in range(24):
            run.step(policy)
            readers += len(run.env.last_round.readers)
        return readers / (24 * 200)

    def get_mean_days_inactive():
        present, away = (
            run.obs["readers"][:, READER_FEATURES.index(name)] for name in ("present", "time_away")
        )
        return unsquash(away[present > 0], "time_away").mean() / 24

    def score_newest(obs):
        return feature(obs, "rank_newest")

    run = start_uniform_episode(0.6, reader_churn=True, feed_size=1, days=16)
    assert run.simulate(score_empty_feed, days=10).info["active_readers"] == pytest.approx(
        0.2, abs=0.005
    )
    assert measure_attendance(score_empty_feed) == approx_binomial(0.7 * 0.2, 24 * 200)
    days_when_dissatisfied = get_mean_days_inactive()
    assert run.simulate(score_newest, days=4).info["active_readers"] == pytest.approx(1, abs=0.005)
    assert measure_attendance(score_newest) == approx_binomial(0.7, 24 * 200)
    assert get_mean_days_inactive() < days_when_dissatisfied / 2


def test_skipped_sessions_lower_engagement():
    run = start_uniform_episode(
        0.3, reader_churn=True, satisfaction_rate=1, relevance_response=True
    ).simulate()
    # Presence is 0.2 + 0.8 × 0.3 / 0.6 after the first feed.
    assert run.info["engagement"] == pytest.approx(0.6 * 0.3, abs=0.02)


def test_no_user_churns_when_churn_is_disabled():
    run = start_uniform_episode(days=20, rounds_per_day=2).simulate(score_empty_feed)
    assert run.info["active_creators"] == run.info["active_readers"] == 1

"""Examination (position bias) and interaction models."""

import numpy as np
import pytest

from feedgym import feature
from tests.support.episodes import RecordedEpisode, approx_binomial, start_uniform_episode

ENGAGEMENTS = ["comment", "like", "share"]


def assert_rates_by_position(impressions, events, probabilities):
    for position, probability in enumerate(probabilities, start=1):
        at_position = events[impressions.position == position]
        assert len(at_position) > 5000
        assert at_position.mean() == approx_binomial(probability, len(at_position))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "probabilities"),
    [
        ({"attention": "uniform"}, [1 / 3, 1 / 3, 1 / 3]),
        ({"attention": "position"}, [1, 1 / 2, 1 / 3]),
        ({"attention": "position", "position_curve": "log"}, [1, 0.6309, 1 / 2]),
        ({"attention": "position", "position_curve": "geometric"}, [1, 0.85, 0.7225]),
        # Continuing requires an unattractive item (0.5) and persistence (0.8).
        ({"attention": "cascade", "persistence": 0.8}, [1, 0.4, 0.16]),
        ({"attention": lambda feeds, rng: [0.1, 0, 0.9]}, [0.1, 0, 0.9]),
        ({"attention": "position", "skip_probability": 0.4}, [0.6, 0.3, 0.2]),
    ],
)
def test_examination_probability_by_position(settings, probabilities):
    impressions = start_uniform_episode(feed_size=3, **settings).simulate().env.impressions()
    assert_rates_by_position(impressions, impressions.examined, probabilities)
    assert (impressions.outcome[~impressions.examined] == "nothing").all()


def test_uniform_attention_examines_exactly_one_slot():
    impressions = start_uniform_episode(days=1).simulate().env.impressions()
    assert (impressions.groupby(["round", "reader"]).examined.sum() == 1).all()


def test_cascade_stops_at_the_first_attractive_item():
    run = start_uniform_episode(
        feed_size=3, attention="cascade", persistence=1, relevance_response=True
    )
    impressions = run.simulate().env.impressions()
    assert_rates_by_position(
        impressions, impressions.outcome.isin(ENGAGEMENTS), [1 / 2, 1 / 4, 1 / 8]
    )


def test_reader_chooses_uniformly_among_attractive_items():
    run = start_uniform_episode(feed_size=2, attention="position", relevance_response=True)
    impressions = run.simulate().env.impressions()
    # The slots are examined and attractive with probabilities 1/2 and 1/4, and split the joint 1/8.
    assert_rates_by_position(
        impressions, impressions.outcome.isin(ENGAGEMENTS), [1 / 2 - 1 / 16, 1 / 4 - 1 / 16]
    )
    assert (impressions.outcome != "nothing").groupby(
        [impressions["round"], impressions.reader]
    ).sum().max() == 1


def test_custom_attention_can_depend_on_the_feed():
    run = start_uniform_episode(days=1, attention=lambda feeds, rng: feeds.creators % 2 == 0)
    impressions = run.simulate().env.impressions()
    assert (impressions.examined == (impressions.creator % 2 == 0)).all()


@pytest.mark.parametrize(
    ("probabilities", "message"), [([1, 1], "shape"), ([2] * 10, "between 0 and 1")]
)
def test_invalid_custom_attention_is_rejected(probabilities, message):
    with pytest.raises(ValueError, match=message):
        start_uniform_episode(attention=lambda feeds, rng: probabilities).simulate()


def test_skipped_feed_has_impressions_but_no_interactions():
    run = start_uniform_episode(days=1, skip_probability=1).simulate()
    assert run.env.contents().impressions.sum() > 0
    assert run.info["engagement"] == 0
    assert (run.env.impressions().outcome == "nothing").all()


@pytest.mark.parametrize("relevance", [0.1, 0.7])
def test_interaction_rates_depend_on_relevance(relevance):
    run = start_uniform_episode(
        relevance, feed_size=1, relevance_response=True, share_probability=0.25
    )
    outcomes = run.simulate().env.impressions().outcome
    # Of 7 readers, 5 intend to comment and 2 to react.
    probabilities = {
        "comment": relevance * 5 / 7,
        "like": relevance * 2 / 7 * 0.75,
        "share": relevance * 2 / 7 * 0.25,
        "dislike": (1 - relevance) ** 2 / 3,
    }
    for outcome, probability in probabilities.items():
        assert (outcomes == outcome).mean() == approx_binomial(probability, len(outcomes))
    assert run.info["engagement"] == pytest.approx(outcomes.isin(ENGAGEMENTS).mean())


def test_interactions_ignore_relevance_without_relevance_response():
    low, high = (start_uniform_episode(r, days=1).simulate().env.impressions() for r in (0.1, 0.9))
    assert low.outcome.equals(high.outcome)


def test_quality_is_estimated_from_interactions():
    def get_estimate_and_quality(**settings):
        run = start_uniform_episode(0.3, author_quality_sigma=1, **settings).simulate()
        mask = run.obs["mask"]
        quality = run.env.contents().quality.to_numpy()[run.env.candidate_ids[mask]]
        return feature(run.obs, "estimated_relevance")[mask], quality

    assert np.corrcoef(*get_estimate_and_quality(relevance_response=True))[0, 1] > 0.5
    assert get_estimate_and_quality()[0] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("without_effect", "hidden", "column"),
    [
        ({"skip_probability": 1}, {"author_quality_sigma": 2, "item_quality_sigma": 2}, "quality"),
        ({"min_presence": 1}, {"good_feed": 0.2}, "satisfaction"),
        ({"comeback_probability": 1}, {"dormancy_threshold": 0.9}, "dormant"),
    ],
)
def test_hidden_state_is_observed_only_through_behaviour(without_effect, hidden, column):
    settings = {"preset": "realistic", "n_users": 200, "days": 4, **without_effect}
    first, second = RecordedEpisode(**settings), RecordedEpisode(**settings, **hidden)
    for _ in range(4 * 24):
        first.step()
        second.step()
        assert all(np.array_equal(block, second.obs[name]) for name, block in first.obs.items())
    assert not first.env.users()[column].equals(second.env.users()[column])

"""Feeds, pools, features, relevance, metrics and tables, compared with the brute-force oracle."""

import math
from collections import Counter

import numpy as np
import pytest

import feedgym
from feedgym import Act
from feedgym_baselines import PAPER_POLICIES, evaluate, make_policy
from tests.support.oracle import Oracle, compute_share, compute_slot_weight
from tests.support.scenarios import (
    SCENARIOS,
    get_feeds,
    get_pool_items,
    make_random_policy,
    make_unwrapped_env,
)

PARAMETER_CASES = [
    ("F", {"follower_share": 0.3}),
    ("F", {"follower_share": 0.0}),
    ("FP", {"follower_share": 0.5}),
    ("FP", {"follower_share": 1.0}),
    ("LR", {"recency": -0.1, "affinity": 0.4, "topic": 0.7, "recency_rounds": 3.0}),
    ("LR", {"recency": 0.0, "followed": 0.1, "recent_affinity": 0.9, "similar_followers": 0.5}),
]
CASES = [(scenario, policy, {}) for scenario in SCENARIOS for policy in (*PAPER_POLICIES, "Random")]
CASES += [("directed", policy, parameters) for policy, parameters in PARAMETER_CASES]


def iter_rounds(scenario, policy, seed):
    """Yield before each step, and once after the last."""
    env = make_unwrapped_env(**SCENARIOS[scenario])
    obs, info = env.reset(seed=seed)
    oracle = Oracle(env)
    for _ in range(env.settings.rounds):
        yield env, oracle, obs, info
        obs, _, _, _, info = env.step(policy(obs))
        oracle.record_step()
    yield env, oracle, obs, info


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "name", "parameters"), CASES)
def test_baseline_serves_the_oracles_feeds(scenario, name, parameters):
    policy, expected, has_candidates = make_policy(name, **parameters), [], []
    for env, oracle, obs, _ in iter_rounds(scenario, policy, seed=3):
        assert get_feeds(env) == expected, f"round {oracle.round - 1}"
        readers = env.reader_ids.tolist()
        expected = [
            oracle.build_feed(name, reader, get_pool_items(env, obs, row, "random"), **parameters)
            for row, reader in enumerate(readers)
        ]
        if name in ("UCF", "ICF", "LR") and oracle.round < env.settings.rounds:
            rank_items = oracle.rank_item_cf if name == "ICF" else oracle.rank_user_cf
            has_candidates += [bool(rank_items(reader)) for reader in readers]
    assert len(oracle.feed_relevances) > 100
    if has_candidates:
        assert sum(has_candidates) >= 10, "too few collaborative filtering candidates"
    if name in ("UCF", "ICF"):
        reported = evaluate(policy, [3], **SCENARIOS[scenario])["fallback_share"].item()
        assert reported == pytest.approx(1 - np.mean(has_candidates))


def make_mixed_policy():
    """Popular items accumulate co-likes. The noise covers all pools and excludes some items."""
    noise = make_random_policy()

    def policy(obs):
        scores = noise(obs) + 2 * feedgym.feature(obs, "popularity")
        return np.where(noise(obs) > 0.5, -np.inf, scores)

    return policy


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_pools_match_the_oracle(scenario):
    hit_counts = Counter()
    for env, oracle, obs, _ in iter_rounds(scenario, make_mixed_policy(), seed=4):
        sizes = dict(zip(feedgym.RETRIEVAL, obs["retrieval"].tolist(), strict=True))
        assert (obs["mask"] == (env.candidate_ids >= 0)).all()
        assert not obs["features"][~obs["mask"].astype(bool)].any()
        for row, reader in enumerate(env.reader_ids.tolist()):
            pools = {pool: get_pool_items(env, obs, row, pool) for pool in feedgym.POOLS}
            sampled = {
                "random": oracle.rank_newest(reader),
                "underexposed": oracle.get_underexposed_items(reader),
            }
            for pool, items in pools.items():
                hit_counts[pool] += len(items) > 1
                if pool in sampled:
                    assert set(items) <= set(sampled[pool]), pool
                    assert len(items) == min(sizes[pool], len(sampled[pool])), pool
                else:
                    ranking = getattr(oracle, f"rank_{pool}")
                    assert items == ranking(reader)[: sizes[pool]], pool
            union = sorted(set().union(*pools.values()), reverse=True)
            padding = [-1] * (obs["mask"].shape[1] - len(union))
            assert env.candidate_ids[row].tolist() == union + padding
    assert min(hit_counts[pool] for pool in feedgym.POOLS) >= 10, hit_counts


def estimate_quality(oracle, item):
    """Return log(observed / expected engagements), shrunk towards 0 by creator, then by item."""
    if not oracle.settings.relevance_response:
        return 0.0
    prior = oracle.settings.author_quality_sigma**-2
    scale = compute_share(oracle.engagements.total(), oracle.expected.total())
    author = (oracle.engagements[item.author] + prior) / (
        oracle.expected[item.author] * scale + prior
    )
    engagements = item.count(Act.LIKE, Act.COMMENT, Act.SHARE)
    return math.log(author * (engagements + prior) / (item.expected * scale * author + prior))


def iter_expected_features(oracle, reader, item_ids, recent_exposure):
    """Yield each candidate's features in their original units."""
    impression_counts = [oracle.impression_count[creator] for creator in oracle.get_creators()]
    similar, shared = oracle.find_similar_users(reader), oracle.get_shared_items(reader)
    groups, mean_exposure = (
        oracle.compute_group_means(),
        oracle.exposure.total() / len(oracle.group),
    )
    for item in (oracle.items[i] for i in item_ids):
        author, impression_count = item.author, oracle.impression_count[item.author]
        yield {
            "age": oracle.round - item.round,
            "popularity": oracle.compute_popularity(item),
            "impressions": len(item.impression_ages),
            "followers": sum(author in followees for followees in oracle.follows.values()),
            "engagement_rate": oracle.engagements[author] / (impression_count + 1),
            "exposure": compute_share(
                impression_count * len(impression_counts), sum(impression_counts)
            ),
            "exposure_percentile": sum(other <= impression_count for other in impression_counts)
            / len(impression_counts),
            "recent_exposure": recent_exposure[author],
            "group_exposure": compute_share(groups[oracle.group[author]], mean_exposure),
            "followed": author in oracle.follows[reader],
            "shared": item.id in shared,
            "affinity": oracle.affinity[reader, author],
            "topic_similarity": oracle.compute_topic_similarity(reader, item),
            "similar_followers": sum(author in oracle.follows[user] for user in similar),
            "already_shown": item.id in oracle.shown[reader],
            "estimated_relevance": oracle.compute_relevance(
                reader, item.id, estimate_quality(oracle, item)
            ),
        }


UNTRANSFORMED_FEATURES = (
    "exposure_percentile",
    "followed",
    "shared",
    "topic_similarity",
    "already_shown",
    "estimated_relevance",
)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_candidate_features_match_the_oracle(scenario):
    names = [name for name in feedgym.FEATURES if not name.startswith("rank_")]
    varied = set()
    for env, oracle, obs, _ in iter_rounds(scenario, make_mixed_policy(), seed=5):
        recent = env.users().set_index("user")["recent_exposure"].to_dict()
        expected = [
            features
            for reader, row in zip(env.reader_ids.tolist(), env.candidate_ids, strict=False)
            for features in iter_expected_features(oracle, reader, row[row >= 0].tolist(), recent)
        ]
        for name in names:
            values = feedgym.feature(obs, name)[obs["mask"].astype(bool)]
            values = values if name in UNTRANSFORMED_FEATURES else feedgym.unsquash(values, name)
            expected_values = [features[name] for features in expected]
            assert np.allclose(values, expected_values, rtol=1e-4, atol=1e-7), (name, oracle.round)
            varied |= {name} if len(set(expected_values)) > 1 else set()
    assert set(names) - varied <= (
        set() if scenario == "realistic" else {"shared", "group_exposure"}
    )


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["directed", "realistic"])
def test_reader_and_platform_blocks_match_the_oracle(scenario):
    last_read, response_rate = Counter(), Counter()
    for env, oracle, obs, _ in iter_rounds(scenario, make_mixed_policy(), seed=6):
        feeds = env.last_round
        for reader, interactions in zip(feeds.readers.tolist(), feeds.outcomes, strict=True):
            engaged = np.isin(interactions, [Act.LIKE, Act.COMMENT, Act.SHARE]).any()
            response_rate[reader] = 0.8 * response_rate[reader] + 0.2 * engaged
            last_read[reader] = oracle.round - 1
        readers = env.reader_ids.tolist()
        assert not obs["readers"][len(readers) :].any()
        for reader, row in zip(readers, obs["readers"], strict=False):
            block = dict(zip(feedgym.READER_FEATURES, row, strict=True))
            block |= {
                name: feedgym.unsquash(block[name], name) for name in ("following", "time_away")
            }
            expected = {
                "present": 1,
                "following": len(oracle.follows[reader]),
                "response_rate": response_rate[reader],
                "time_away": oracle.round - last_read[reader],
            }
            assert block == pytest.approx(expected, rel=1e-4)

        block = dict(zip(feedgym.PLATFORM_FEATURES, obs["platform"], strict=True))
        block["mean_exposure"] = feedgym.unsquash(block["mean_exposure"], "mean_exposure")
        angle, rows = 2 * math.pi * oracle.round / env.settings.rounds_per_day, len(obs["mask"])
        expected = {
            name: value for name, value in oracle.compute_metrics().items() if name in block
        }
        expected |= {
            "hour_sin": (1 + math.sin(angle)) / 2,
            "hour_cos": (1 + math.cos(angle)) / 2,
            "readers": len(readers) / rows,
            "catalogue": len(oracle.live) / (rows * env.settings.window),
            "mean_exposure": compute_share(
                oracle.impression_count.total(), len(oracle.get_creators())
            ),
        }
        assert block == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_latent_relevance_matches_the_oracle(scenario):
    expected = {}
    for env, oracle, _, _ in iter_rounds(scenario, make_mixed_policy(), seed=7):
        feeds = env.last_round
        for row, (reader, feed) in enumerate(zip(feeds.readers, get_feeds(env), strict=True)):
            empty = [0] * (env.settings.feed_size - len(feed))
            slots = [expected[reader, item] for item in feed] + empty
            assert feeds.relevance[row].tolist() == pytest.approx(slots, rel=1e-6)
            weights = [compute_slot_weight(slot + 1) for slot in range(len(slots))]
            assert feeds.feed_relevance[row] == pytest.approx(np.average(slots, weights=weights))
            assert list(feeds.creators[row, : len(feed)]) == [oracle.items[i].author for i in feed]
        expected = {
            (reader, item): oracle.compute_relevance(reader, item)
            for reader in env.reader_ids.tolist()
            for item in oracle.rank_newest(reader)
        }


def count_requested_feeds(scenario, seed):
    """Return cumulative session counts. For a seed, they are independent of the feeds served."""
    env, policy = (
        make_unwrapped_env(**SCENARIOS[scenario] | {"reader_churn": False}),
        make_policy("RC"),
    )
    obs, feeds = env.reset(seed=seed)[0], [0]
    for _ in range(env.settings.rounds):
        feeds.append(feeds[-1] + len(env.reader_ids))
        obs = env.step(policy(obs))[0]
    return feeds


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_metrics_match_the_oracle_at_every_step(scenario):
    requested_feeds = count_requested_feeds(scenario, seed=8)
    for env, oracle, _, info in iter_rounds(scenario, make_mixed_policy(), seed=8):
        users = env.users()
        expected = oracle.compute_metrics(users["unwritten"].sum())
        min_presence = env.settings.min_presence
        expected["active_readers"] = (
            min_presence + (1 - min_presence) * users["satisfaction"]
        ).mean()
        is_active = (users["contents"] > 0) & ~users["dormant"]
        expected["active_creators"] = compute_share(is_active.sum(), len(oracle.get_creators()))
        expected["engagement"] = compute_share(
            oracle.engagements.total(), requested_feeds[oracle.round]
        )
        actual = {name: info[name] for name in feedgym.METRICS}
        assert actual == pytest.approx(expected, abs=1e-7), f"round {oracle.round}"
    assert info["reinforcement_defined"]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_tables_match_the_oracle(scenario):
    *_, (env, oracle, _, _) = iter_rounds(scenario, make_mixed_policy(), seed=9)
    early = env.settings.reinforcement_age
    for row, item in zip(env.contents().itertuples(), oracle.items, strict=True):
        assert (row.impressions, row.popularity) == (
            len(item.impression_ages),
            oracle.compute_popularity(item),
        )
        interactions = (Act.LIKE, Act.DISLIKE, Act.COMMENT, Act.SHARE)
        assert [row.likes, row.dislikes, row.comments, row.shares] == [
            item.count(a) for a in interactions
        ]
        assert row.later_impressions == sum(age >= early for age in item.impression_ages)
        assert row.early_reactions == sum(
            age < early and a in interactions[:2] for age, a in item.interactions
        )
        assert row.live == (item in oracle.live)
        parent = oracle.items[row.parent] if row.parent >= 0 else None
        assert row.topic in ([parent.topic] if parent else oracle.interests[item.author])
    assert Counter(env.contents().query("parent >= 0")["parent"]) == Counter(
        {item.id: item.count(Act.COMMENT) for item in oracle.items}
    )
    assert sorted(env.creators()["creator"]) == sorted(oracle.get_creators())
    for row in env.users().itertuples():
        user = row.user
        assert (row.contents, row.impressions) == (
            len(oracle.by_author[user]),
            oracle.impression_count[user],
        )
        assert row.engagements == oracle.engagements[user]
        assert row.exposure == pytest.approx(oracle.exposure[user])
        assert row.following == len(oracle.follows[user])
        assert row.followers == sum(user in followees for followees in oracle.follows.values())

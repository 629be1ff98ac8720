"""The mean of each reward term equals the metric of the same name."""

import numpy as np
import pytest

import feedgym
from feedgym_baselines import evaluate, make_policy
from tests.support.scenarios import (
    DENSE,
    SCENARIOS,
    SMALL,
    assert_same_run,
    make_random_policy,
    make_unwrapped_env,
    run_episode,
)


def collect_steps(env, policy):
    obs, info = env.reset(seed=1)
    steps = [env.step(policy(obs))]
    while not steps[-1][3]:
        steps.append(env.step(policy(steps[-1][0])))
    return [info, *(step[4] for step in steps)], [step[1] for step in steps]


@pytest.mark.parametrize("scenario", ["directed", "realistic"])
def test_mean_of_every_term_equals_its_final_metric(scenario):
    weights = {name: (-1) ** index * (index + 1.0) for index, name in enumerate(feedgym.TERMS)}
    env = make_unwrapped_env(**SCENARIOS[scenario], reward=weights)
    run_episode(env, make_random_policy(), seed=9)  # no state may survive a reset
    infos, rewards = collect_steps(env, make_policy("FP"))
    for name in weights:
        assert infos[0][f"reward/{name}"] == 0
        assert infos[-1][name] > 0
        mean = np.mean([info[f"reward/{name}"] for info in infos[1:]])
        assert mean == pytest.approx(infos[-1][name], abs=1e-12), name
    for info, reward in zip(infos[1:], rewards, strict=True):
        assert reward == pytest.approx(sum(w * info[f"reward/{n}"] for n, w in weights.items()))


def test_term_is_the_increase_in_round_count_times_metric():
    infos, rewards = collect_steps(make_unwrapped_env(**DENSE), make_random_policy())
    cumulative = [t * info["relevance"] for t, info in enumerate(infos)]
    assert rewards == pytest.approx(np.diff(cumulative))


def test_suppressing_popular_items_counts_as_reinforcement():
    noise = make_random_policy()

    def hide_popular(obs):
        return noise(obs) - 9 * feedgym.feature(obs, "popularity")

    env = make_unwrapped_env(
        **DENSE | {"days": 10}, reward={"reinforcement": 1}, pools={"newest": 40}
    )
    infos, rewards = collect_steps(env, hide_popular)
    assert infos[-1]["reinforcement"] < 0
    assert np.mean(rewards) == pytest.approx(-infos[-1]["reinforcement"])


def test_the_reinforcement_term_starts_at_zero_and_does_not_spike():
    rewards, info = run_episode(
        make_unwrapped_env(days=6, reward={"reinforcement": 1}), make_policy("P")
    )
    assert not any(rewards[:72])
    assert max(map(abs, rewards)) < 5
    assert np.mean(rewards) == pytest.approx(info["reinforcement"])


COSTS = {"content_gini", "creator_gini", "weighted_creator_gini", "top10_share", "long_tail"}
COSTS |= {"merit_gap", "reinforcement"}
ALL_TERM_WEIGHTS = {name: -1.0 if name in COSTS else 1.0 for name in feedgym.TERMS}


def compute_term_means(env, policy):
    """Return the weighted mean of each term, so that higher is better, and the last info."""
    infos, _ = collect_steps(env, policy)
    weights = env.settings.reward
    means = {
        n: w * np.mean([info[f"reward/{n}"] for info in infos[1:]]) for n, w in weights.items()
    }
    return means, infos[-1]


def exclude_candidates(policy, is_excluded):
    """Return `policy` without the candidates for which `is_excluded(obs, scores)` is true."""

    def score(obs):
        scores = policy(obs)
        return np.where((scores <= -1) | is_excluded(obs, scores), -np.inf, scores)

    return score


EXCLUSION_RULES = {
    "everything": lambda obs, scores: True,
    "the lower half": lambda obs, scores: scores <= 0.5,
    "all readers but one": lambda obs, scores: np.arange(len(scores))[:, None] > 0,
    "the most shown": lambda obs, scores: feedgym.feature(obs, "exposure_percentile") > 0.8,
    "the leading groups": lambda obs, scores: feedgym.feature(obs, "group_exposure") > 0.52,
}


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["P", "Greedy"])
@pytest.mark.parametrize("preset", ["paper", "realistic"])
def test_no_term_increases_when_candidates_are_excluded(preset, policy):
    settings = SMALL | {"preset": preset, "days": 20, "rounds_per_day": 6, "communities": 3}
    env, ranker = make_unwrapped_env(**settings, reward=ALL_TERM_WEIGHTS), make_policy(policy)
    full, _ = compute_term_means(env, ranker)
    for rule_name, is_excluded in EXCLUSION_RULES.items():
        short, _ = compute_term_means(env, exclude_candidates(ranker, is_excluded))
        gains = {name for name in full if short[name] > full[name] + 0.01}
        assert not gains, rule_name


def test_empty_feeds_get_the_worst_term_values_and_unchanged_metrics():
    env = make_unwrapped_env(**SMALL, communities=2, reward=ALL_TERM_WEIGHTS)
    means, info = compute_term_means(env, lambda obs: np.full(obs["mask"].shape, -np.inf))
    assert info["creator_gini"] == info["merit_gap"] == info["reinforcement"] == 0
    del means["active_readers"]  # reader churn is disabled
    assert means == pytest.approx({name: -float(name in COSTS) for name in means})


def test_empty_slot_penalties_match_the_manual():
    env = make_unwrapped_env(
        **SMALL, communities=2, reward=ALL_TERM_WEIGHTS, record_impressions=True
    )
    means, info = compute_term_means(
        env, exclude_candidates(make_policy("Greedy"), EXCLUSION_RULES["the lower half"])
    )
    impressions, contents = env.impressions(), env.contents()
    slots = {}  # by reader: the position of every slot that could have been filled
    for round_index, reader in impressions[["round", "reader"]].drop_duplicates().to_numpy():
        live = contents["round"].between(round_index - 11, round_index - 1) & (
            contents["creator"] != reader
        )
        slots.setdefault(reader, []).extend(range(1, min(10, live.sum()) + 1))
    positions = np.concatenate(list(slots.values()))
    fill_rate = len(impressions) / len(positions)
    max_exposure, exposure = (
        (1 / np.log2(p + 1)).sum() for p in (positions, impressions["position"])
    )
    assert 0.5 <= fill_rate < 0.55
    assert means["creator_gini"] == pytest.approx(fill_rate * (1 - info["creator_gini"]) - 1)
    assert means["content_coverage"] == pytest.approx(fill_rate * info["content_coverage"])
    assert means["merit_gap"] == pytest.approx(
        exposure / max_exposure * (1 - info["merit_gap"]) - 1
    )
    assert means["relevance"] == pytest.approx(info["relevance"])
    groups = env.users().groupby("group")["exposure"]
    worst = (groups.mean() + (max_exposure - exposure) / groups.size()).max()
    assert means["group_parity"] == pytest.approx(groups.mean().min() / worst)
    topics = contents["topic"][impressions["content"]].groupby(impressions["reader"].to_numpy())
    diversity = [
        (1 - (reader_topics.value_counts(normalize=True) ** 2).sum())
        * len(reader_topics)
        / len(slots[reader])
        for reader, reader_topics in topics
    ]
    assert means["topic_diversity"] == pytest.approx(np.mean(diversity))


@pytest.mark.parametrize("old_item_probability", [0, 0.002])
def test_serving_only_young_popular_items_does_not_avoid_the_reinforcement_cost(
    old_item_probability,
):
    rng = np.random.default_rng(0)

    def score_young_popular_items(obs):
        old = feedgym.unsquash(feedgym.feature(obs, "age"), "age") > 9.5
        is_included = (
            rng.random(old.shape) < old_item_probability
        )  # a few old items, to make ρ defined and small
        return np.where(old, 4.0 * is_included - 2, feedgym.feature(obs, "popularity"))

    settings = {"n_users": 300, "days": 6, "reward": {"reinforcement": -1}}
    runs = evaluate([score_young_popular_items, "FP"], 1, **settings)
    assert np.isnan(runs["reinforcement"][0]) != bool(old_item_probability)
    assert runs["mean_reward"][0] < -0.9
    assert runs["mean_reward"][1] == pytest.approx(-runs["reinforcement"][1])


def test_step_rewards_are_independent_of_episode_length():
    settings = {"n_users": 100, "activity": 0.1, "communities": 2, "reward": ALL_TERM_WEIGHTS}
    short, long = (
        run_episode(make_unwrapped_env(**settings, days=days), make_policy("FP"))[0]
        for days in (4, 6)
    )
    assert short == long[:96]


def test_evaluate_gives_the_mean_of_the_steps_when_slots_are_empty():
    settings = SMALL | {"communities": 2, "reward": ALL_TERM_WEIGHTS}
    policy = exclude_candidates(make_policy("FP"), EXCLUSION_RULES["the most shown"])
    assert_same_run(
        evaluate(policy, 1, **settings).iloc[0],
        *run_episode(make_unwrapped_env(**settings), policy),
    )


@pytest.mark.parametrize("term", ["gini", "top10_share", "long_tail"])
def test_popularity_loop_penalizes_empty_slots(term):
    env, items = (
        make_unwrapped_env("PopularityLoop-v0", rounds=200, reward={term: -1}),
        np.arange(72.0),
    )
    full, short, empty = (
        np.mean(
            run_episode(env, lambda obs, count=count: np.where(items < count, items, -np.inf))[0]
        )
        for count in (5, 2, 0)
    )
    assert max(short, empty) <= full + 1e-12 and empty < -0.9

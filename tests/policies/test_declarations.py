"""Changed `pools` and `features` of a built-in policy apply in every environment, or raise."""

import gymnasium
import numpy as np
import pytest

import feedgym
from feedgym_baselines import POLICIES, evaluate, make_env
from tests.support.scenarios import assert_same_run, get_feeds, get_pool_items

SETTINGS = {
    "preset": "realistic",
    "n_users": 40,
    "activity": 0.4,
    "days": 2,
    "rounds_per_day": 6,
    "window": 8,
    "feed_size": 4,
    "pools": {"interests": 4},
    "attachments": 3,
    "several_reactions": True,
    "comments_are_items": False,
    "relevance_bias": 0.0,
}
FRONT_PAGES = ("HackerNews", "Reddit", "Mastodon")
SINGLE_POOL = ("RC", "P", "Random")
MULTI_POOL = ("UCF", "ICF", "F", "FP", "LR", "Mastodon")
RANKERS = [name for name in POLICIES if name not in (*FRONT_PAGES, *SINGLE_POOL, *MULTI_POOL)]
READ_ONLY_FEATURES = ("FairCo", "FrankWolfe", "ExposurePenalty", "PMMF")


def override_on_instance(name, parameters, **declarations):
    policy = POLICIES[name](**parameters)
    for attribute, value in declarations.items():
        setattr(policy, attribute, value)
    return policy


def override_in_subclass(name, parameters, **declarations):
    return type(name, (POLICIES[name],), declarations)(**parameters)


@pytest.fixture(params=[override_on_instance, override_in_subclass])
def apply_override(request):
    return request.param


def run_on_full_env(policy, pool=None):
    """Return the rewards and last info. With `pool`, assert that feeds are filled from it alone."""
    if type(policy).__name__ in FRONT_PAGES:
        env = make_env(policy, **SETTINGS)
    else:
        options = {"identities": True, "features": feedgym.ALL_FEATURES}
        env = gymnasium.make("FeedVisibility-v0", **options, **SETTINGS)
    policy.reset(0)
    obs, rewards = env.reset(seed=0)[0], []
    for _ in range(env.settings.rounds):
        rows = range(len(env.reader_ids) if pool else 0)
        expected_feeds = [sorted(get_pool_items(env, obs, row, pool)) for row in rows]
        obs, reward, _, _, info = env.step(policy(obs))
        assert not pool or list(map(sorted, get_feeds(env))) == expected_feeds
        rewards.append(reward)
    return rewards, info


def assert_rejected_everywhere(policy, message):
    for _ in range(2):  # a failed call must not count as the validation
        with pytest.raises(ValueError, match=message):
            run_on_full_env(policy)
    with pytest.raises(ValueError, match=message):
        evaluate(policy, 1, workers=1, **SETTINGS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in RANKERS),
        ("Greedy", {"strength": 1.0}),
        ("FairCo", {"keep": 1, "order": 0.5}),
    ],
)
def test_a_ranker_fills_its_feeds_from_its_narrowed_pools(apply_override, name, parameters):
    policy = apply_override(name, parameters, pools=("popular",))
    run = evaluate(policy, 1, workers=1, **SETTINGS).iloc[0]
    assert_same_run(run, *run_on_full_env(policy, "popular"))


@pytest.mark.slow
@pytest.mark.parametrize("name", MULTI_POOL)
def test_dropping_a_pool_whose_rank_is_read_is_rejected(apply_override, name):
    *kept_pools, dropped_pool = POLICIES[name].pools
    policy = apply_override(name, {}, pools=tuple(kept_pools))
    assert_rejected_everywhere(policy, f"add '{dropped_pool}' to the policy's `pools`")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "declarations"),
    [
        ("F", {"pools": ("followed_newest",), "features": ("rank_newest",)}),
        ("FP", {"pools": ("popular",), "features": ("rank_followed_popular",)}),
        ("UCF", {"pools": ("random",)}),  # its primary pool stays readable
        ("ICF", {"pools": ("random",)}),
    ],
)
def test_a_pool_whose_rank_stays_readable_is_not_served(apply_override, name, declarations):
    policy = apply_override(name, {}, **declarations)
    run = evaluate(policy, 1, workers=1, **SETTINGS).iloc[0]
    assert_same_run(run, *run_on_full_env(policy, policy.pools[0]))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SINGLE_POOL, *MULTI_POOL[:-1]])
def test_adding_a_pool_that_is_never_ranked_is_rejected(apply_override, name):
    policy = apply_override(name, {}, pools=(*POLICIES[name].pools, "interests"))
    assert_rejected_everywhere(policy, "'interests' in its `pools` can have no effect")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LR", *RANKERS])
def test_dropping_a_feature_that_is_read_is_rejected(apply_override, name):
    dropped_feature, *kept_features = POLICIES[name]().features
    if name in READ_ONLY_FEATURES and apply_override is override_on_instance:
        with pytest.raises(AttributeError, match="features"):
            apply_override(name, {}, features=tuple(kept_features))
        return
    policy = apply_override(name, {}, features=tuple(kept_features))
    assert_rejected_everywhere(policy, f"'{dropped_feature}', which it does not declare")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LR", "Greedy", "Factorisation", "Twitter"])
def test_declaring_an_unread_feature_keeps_the_scores(apply_override, name):
    policy = apply_override(name, {}, features=("exposure", *POLICIES[name].features))
    settings = SETTINGS | {"days": 10}  # enough for Factorisation to fit
    runs = evaluate({"changed": policy, "default": name}, 1, workers=1, **settings)
    np.testing.assert_equal(*runs["relevance"])

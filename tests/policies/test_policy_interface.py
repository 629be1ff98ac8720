"""A policy's public interface, declarations, retrieval and feedback, alone and as a child."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import feedgym
from feedgym import FEATURES, feature
from feedgym_baselines import PlackettLuce, Policy, evaluate, impression_log, make_env, make_policy
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.policies.composite.base import Composite
from feedgym_baselines.policies.runtime.feature_guard import DeclaredFeatures
from tests.support.scenarios import SCENARIOS, assert_same_run, make_unwrapped_env, run_episode

SETTINGS = SCENARIOS["realistic"]
AGE, RANK_POPULAR = FEATURES.index("age"), FEATURES.index("rank_popular")


def test_policy_exposes_only_the_documented_members():
    attributes = {"pools", "features", "primary_pool", "identities", "pool_size"}
    methods = {"reset", "retrieve", "score", "update", "predict", "feed_log_probabilities"}
    expected = attributes | methods | {"name", "settings"}

    def list_public_names(value):
        return {name for name in dir(value) if not name.startswith("_")}

    assert list_public_names(Policy) == expected
    assert list_public_names(PlackettLuce) == expected | {"logits", "random"}
    policy = make_custom_policy(lambda obs: feature(obs, "age"), update=lambda self, feedback: None)
    run_episode(make_env(policy, **SETTINGS), policy)
    assert list_public_names(policy) == expected


def make_custom_policy(score, **declarations):
    return type("Mine", (Policy,), {"score": lambda self, obs: score(obs), **declarations})()


def list_routes(policy):
    return (
        lambda: evaluate(policy, [1], **SETTINGS).iloc[0],
        lambda: run_episode(make_env(policy, **SETTINGS), policy, seed=1),
        lambda: run_episode(make_unwrapped_env(**SETTINGS), policy, seed=1),
    )


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda obs: feature(obs, "popularity"), "'popularity', which it does not declare"),
        (lambda obs: feature(obs, "rank_popular"), "'rank_popular', which it does not declare"),
        (lambda obs: obs["features"][:, :, RANK_POPULAR] > 0, "'rank_popular'"),
        (lambda obs: obs["features"][..., AGE:][..., 0], "'popularity'"),
        (lambda obs: feature(obs, "likes"), "'likes'"),
        (lambda obs: obs["features"] @ np.ones(25), "uses all"),
        (lambda obs: obs["features"].sum(axis=-1), "uses all"),
        (lambda obs: np.nan_to_num(obs["features"])[..., 1], "uses all"),
        (lambda obs: make_policy("Greedy")(obs), "'estimated_relevance'"),
    ],
)
def test_an_undeclared_read_is_rejected_on_every_route(score, cause):
    for route in list_routes(make_custom_policy(score, pools=("random",), features=("age",))):
        with pytest.raises(ValueError, match=cause):
            route()


def score_random_pool_by_age(obs):
    return np.where(feature(obs, "rank_random") > 0, feature(obs, "age"), -np.inf)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("score", "features", "reference"),
    [
        (lambda obs: obs["features"][:, :, AGE], ("age",), score_random_pool_by_age),
        (lambda obs: obs["features"][..., [AGE]] @ [1.0], ("age",), score_random_pool_by_age),
        (lambda obs: obs["features"] @ np.eye(25)[AGE], FEATURES, score_random_pool_by_age),
        (lambda obs: obs["features"] @ np.eye(25)[AGE], None, score_random_pool_by_age),
        (lambda obs: make_policy("Random")(obs), (), make_policy("Random")),
        (
            lambda obs: feature(obs, "rank_popular"),
            None,
            lambda obs: np.where(
                feature(obs, "rank_random"), feature(obs, "rank_popular"), -np.inf
            ),
        ),
    ],
)
def test_declared_features_keep_their_default_columns(score, features, reference):
    run, *loops = (
        route()
        for route in list_routes(make_custom_policy(score, pools=("random",), features=features))
    )
    for loop in (*loops, run_episode(make_unwrapped_env(**SETTINGS), reference, seed=1)):
        assert_same_run(run, *loop)


def test_candidates_of_undeclared_pools_are_hidden_on_every_route():
    def score_relative_age(obs):
        age = feature(obs, "age")
        return np.sin(40 * (age - age.mean()) + np.arange(age.shape[1]) * obs["mask"].sum())

    policy = make_custom_policy(score_relative_age, pools=("random", "popular"), features=("age",))
    run, *loops = (route() for route in list_routes(policy))
    for loop in loops:
        assert_same_run(run, *loop)


def test_declarations_may_change_between_episodes():
    policy, env = (
        make_custom_policy(lambda obs: -feature(obs, "age"), pools=("random",)),
        make_unwrapped_env(**SETTINGS),
    )
    run_episode(env, policy)
    policy.pools = ("newest",)
    assert run_episode(env, policy) == run_episode(env, make_policy("RC"))


@pytest.mark.slow
@given(st.data())
def test_the_guard_indexes_like_the_full_array_or_raises(data):
    full, indices = np.arange(60.0).reshape(3, 4, 5), np.array([-1, 2, 0, 1, -1])
    full[..., indices < 0] = np.nan
    guard = DeclaredFeatures(full[..., [2, 3, 1]], "abcde", indices, "Mine", {})
    advanced_keys = st.sampled_from([(..., [1, 3]), ([0, 1], [2, 2], [3, 1]), full[..., 1] > 20])
    for _ in range(2):
        key = data.draw(arrays.basic_indices(full.shape, allow_newaxis=True) | advanced_keys)
        try:
            full, guard = full[key], guard[key]
        except IndexError:
            return
        except ValueError:
            assert np.isnan(full[key]).any() or not full[key].size or None in np.array(key, object)
            return
        if not isinstance(guard, DeclaredFeatures):
            np.testing.assert_array_equal(guard, full)
            return
        assert guard.shape == full.shape


def test_propensities_use_the_default_columns():
    class ByColumnIndex(PlackettLuce):
        features = ("estimated_relevance",)

        def logits(self, obs):
            return np.log(obs["features"][..., FEATURES.index("estimated_relevance")] + 1e-30)

    custom, greedy = (
        impression_log(p, **SETTINGS) for p in (ByColumnIndex(), "Greedy(strength=1)")
    )
    assert custom["content"].equals(greedy["content"])
    np.testing.assert_allclose(custom["feed_log_probability"], greedy["feed_log_probability"], 1e-5)


class RecordingPolicy(Policy):
    """Ranks by its own impression counts, lowest first, and records every call."""

    identities = True

    def reset(self, seed):
        self.events, self.received, self.impression_counts = [], [], np.zeros(1000)

    def retrieve(self, state):
        self.events.append(("retrieve", state.round))
        return state.live[np.argsort(self.impression_counts[state.live], kind="stable")]

    def score(self, obs):
        assert obs["mask"].shape[1] == 4
        return -self.impression_counts[obs["item_ids"]]

    def update(self, feedback):
        self.events.append(("update", feedback.round[0]))
        self.received.append(feedback)
        np.add.at(self.impression_counts, feedback.item, 1)


def test_feedback_holds_every_served_slot_once_and_comes_before_the_next_retrieval():
    policy = RecordingPolicy()
    env = make_env(policy, **SETTINGS, record_impressions=True)
    run_episode(env, policy, seed=2)
    assert_same_run(
        evaluate(RecordingPolicy(), [1], **SETTINGS).iloc[0], *run_episode(env, policy, seed=1)
    )
    assert policy.events == sorted(policy.events, key=lambda event: event[1])
    served, received = env.impressions(), feedgym.Feedback(*np.hstack(policy.received))
    for name in ("round", "reader", "creator", "position", "examined"):
        assert served[name].tolist() == getattr(received, name).tolist()
    assert served["content"].tolist() == received.item.tolist()


def test_a_plain_env_updates_a_learner_and_rejects_missing_requirements():
    policy = make_policy("Bandit")
    policy.reset(1)
    run = evaluate("Bandit", [1], **SETTINGS).iloc[0]
    assert_same_run(
        run, *run_episode(make_unwrapped_env(**SETTINGS, identities=True), policy, seed=1)
    )
    with pytest.raises(ValueError, match="identities=True"):
        run_episode(make_unwrapped_env(**SETTINGS), policy)
    with pytest.raises(ValueError, match="make_env"):
        run_episode(make_unwrapped_env(**SETTINGS, identities=True), make_policy("Reddit"))


def test_both_feedback_sources_deliver_each_round_once():
    def record_feedback(make_environment):
        received = []
        policy = make_custom_policy(
            lambda obs: feature(obs, "age"), update=lambda self, feedback: received.append(feedback)
        )
        run_episode(make_environment(policy), policy, seed=1)
        return received

    from_env = record_feedback(lambda policy: make_env(policy, **SETTINGS))
    from_block = record_feedback(lambda _: make_unwrapped_env(**SETTINGS, identities=True))
    rounds = [feedback.round[0] for feedback in from_env]
    assert rounds == sorted(set(rounds)) and len(rounds) > 20
    np.testing.assert_equal(from_block, from_env[:-1])  # the last observation is never scored


def test_a_policys_own_pool_does_not_affect_other_policies():
    with_other = evaluate([RecordingPolicy(), "Greedy"], 1, **SETTINGS).iloc[1]
    assert with_other.equals(evaluate("Greedy", 1, **SETTINGS).iloc[0])


class SelectChild(Composite):
    def __init__(self, child_index, *children):
        super().__init__(*children)
        self.child_index = child_index

    def score(self, obs):
        return [self.compute_child_scores(index, obs) for index in range(len(self.children))][
            self.child_index
        ]


def score_all_features(obs):
    assert set(obs) == {"features", "mask", "readers", "platform", "retrieval"}
    return obs["features"] @ np.cos(np.arange(25)) + np.sin(np.arange(obs["mask"].shape[1]))


CHILDREN = (
    "FP",
    "Greedy(strength=1)",
    "Mastodon",
    "Twitter",
    "Bandit",
    RecordingPolicy(),
    score_all_features,
)


@pytest.mark.slow
@pytest.mark.parametrize("child_index", range(len(CHILDREN)))
def test_a_child_gives_the_same_result_as_alone(child_index):
    scenario = feedgym.make_scenario(**SETTINGS)
    nested = SelectChild(0, SelectChild(child_index, *CHILDREN), "Reddit")
    alone, as_child = (
        Run(policy, scenario, 1).simulate().compute_metrics()
        for policy in (CHILDREN[child_index], nested)
    )
    np.testing.assert_equal(
        as_child, alone | {"fallback_share": np.nan}
    )  # the children's primary pools differ
    np.testing.assert_equal(
        Run(SelectChild(0, CHILDREN[child_index]), scenario, 1).simulate().compute_metrics(), alone
    )


@pytest.mark.parametrize(
    ("policy", "settings", "cause"),
    [
        (make_custom_policy(None, features="age"), {}, "must be a tuple"),
        (make_custom_policy(None, features=("agee",)), {}, "did you mean 'age'"),
        (make_custom_policy(None, pools=()), {}, "no pool"),
        (make_custom_policy(None, pool_size=30), {}, "pool_size can have no effect"),
        (make_custom_policy(None, primary_pool="poplar"), {}, "did you mean 'popular'"),
        (RecordingPolicy(), {"custom_pools": {"own": len}}, "reserves the name"),
        (SelectChild(0, "UCF(neighbours=3)", "LR"), {}, "only one"),
        ("UCF(neighbours=3)", {"neighbours": 5}, "no effect"),
        ("RC", {"workers": 0}, "workers must"),
    ],
)
def test_invalid_declarations_are_rejected(policy, settings, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(policy, 1, **SETTINGS, **settings)

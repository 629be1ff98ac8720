"""Feature selection, optional features, ids and feedback in the observation."""

import numpy as np
import pytest

import feedgym
from feedgym import Act, feature, unsquash
from feedgym.simulation.hook_selection import select_hooks
from feedgym.simulation.observation import MissingFeatureError
from tests.support.scenarios import DENSE, SCENARIOS, make_random_policy, make_unwrapped_env

ALL_FEATURES_REVERSED = feedgym.ALL_FEATURES[::-1]
CUSTOM_POOLS = {"oldest": lambda state: state.live}


def iter_rounds(seed=0, **settings):
    env, policy = make_unwrapped_env(**settings), make_random_policy()
    obs, _ = env.reset(seed=seed)
    for _ in range(env.settings.rounds):
        yield env, obs
        obs = env.step(policy(obs))[0]


@pytest.mark.parametrize(
    "selected",
    [ALL_FEATURES_REVERSED, ("estimated_relevance",), ("rank_oldest", "rank_random"), ()],
)
def test_selected_features_equal_the_default_ones(selected):
    settings = SCENARIOS["realistic"] | {"custom_pools": CUSTOM_POOLS}
    for (env, obs), (default_env, default_obs) in zip(
        iter_rounds(**settings, features=selected), iter_rounds(**settings), strict=True
    ):
        assert obs in env.observation_space
        assert feedgym.feature_names(obs) == env.feature_names == selected
        assert (obs["mask"] == default_obs["mask"]).all()
        for name in set(selected) & set(default_env.feature_names):
            assert (
                obs["features"][..., selected.index(name)] == feature(default_obs, name)
            ).all(), name
            assert (feature(obs, name) == feature(default_obs, name)).all(), name


def test_error_names_a_missing_feature():
    obs, _ = make_unwrapped_env(features=["estimated_relevance"], custom_pools=CUSTOM_POOLS).reset(
        seed=0
    )
    for name in ("age", "rank_oldest"):
        with pytest.raises(MissingFeatureError, match=f"lacks the feature '{name}'"):
            feature(obs, name)
    with pytest.raises(ValueError, match="did you mean 'age'"):
        feature(obs, "agee")


def test_default_features_need_no_columns_block():
    explicit_space = make_unwrapped_env(features=feedgym.FEATURES).observation_space
    assert (
        explicit_space == make_unwrapped_env().observation_space
        and "columns" not in explicit_space.spaces
    )


def test_hooks_of_unselected_features_are_not_installed():
    def get_hook_names(**settings):
        return {hook.name for hook in select_hooks(feedgym.make_scenario(**settings))}

    no_filtering = {"user_cf": 0, "item_cf": 0}
    assert {"count_affinities", "count_colikes"} <= get_hook_names(pools=no_filtering)
    assert not {"count_affinities", "count_colikes"} & get_hook_names(
        pools=no_filtering, features=["age"]
    )


@pytest.mark.slow
def test_optional_features_match_the_tables():
    for env, obs in iter_rounds(**SCENARIOS["realistic"], features=ALL_FEATURES_REVERSED):
        items = env.contents().iloc[env.candidate_ids[obs["mask"]]]
        users = env.users()
        creator_rows, mean = (
            users.iloc[items["creator"]],
            users["exposure"][users["contents"] > 0].mean(),
        )
        expected = {
            **{kind: items[kind] for kind in ("likes", "dislikes", "comments", "shares")},
            "age_hours": (env.simulation.round - items["round"]) * 2.4,
            "tenure": np.full(len(items), env.simulation.round / 10),
            "contents_created": creator_rows["contents"],
            "weighted_exposure": creator_rows["exposure"] / (mean or 1),
        }
        for name, values in expected.items():
            observed = unsquash(feature(obs, name)[obs["mask"]], name)
            assert observed == pytest.approx(np.array(values), rel=1e-4), name
    assert all(values.max() > 0 for values in expected.values())


def test_ids_and_feedback_match_the_impression_log():
    logged = []
    for env, obs in iter_rounds(**SCENARIOS["realistic"], identities=True, record_impressions=True):
        assert obs in env.observation_space
        readers, mask = env.reader_ids, obs["mask"]
        assert obs["reader_ids"].tolist() == [*readers, *[-1] * (len(mask) - len(readers))]
        assert (obs["item_ids"] == env.candidate_ids).all()
        creators = env.contents()["creator"].to_numpy()[obs["item_ids"][mask]]
        assert (obs["creator_ids"][mask] == creators).all()
        assert (obs["creator_groups"][mask] == env.users()["group"].to_numpy()[creators]).all()
        assert (obs["creator_ids"][~mask] == -1).all()
        logged.append(feedgym.read_feedback(obs))
    logged.append(env.simulation.get_feedback())
    log = env.impressions()
    log = log.assign(item=log["content"], outcome=log["outcome"].cat.codes)
    assert set(log["outcome"]) == set(Act) - {Act.POST, Act.REACT}
    for field, parts in zip(feedgym.Feedback._fields, zip(*logged, strict=True), strict=True):
        assert np.concatenate(parts).tolist() == log[field].tolist(), field


def test_feedback_needs_identities():
    with pytest.raises(ValueError, match="identities=True"):
        feedgym.read_feedback(make_unwrapped_env(**DENSE).reset(seed=0)[0])


def test_every_public_name_has_a_description():
    names = (*feedgym.ALL_FEATURES, *feedgym.METRICS, *feedgym.POOLS, *feedgym.PRESETS)
    assert all(feedgym.describe(name).endswith(".") for name in names)

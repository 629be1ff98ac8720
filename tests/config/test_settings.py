"""Presets, validation, limits and stored settings."""

import itertools
import json
import pickle
import tracemalloc
from math import inf, nan
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import feedgym
from feedgym import Settings, make_scenario
from feedgym_baselines import evaluate, make_policy
from tests.support.scenarios import SMALL, make_stored_settings, make_unwrapped_env, run_episode

SETTINGS_V1_PATH = Path(__file__).parents[1] / "fixtures" / "settings_v1.json"
REINFORCEMENT = {"reward": {"reinforcement": -1.0}}

INVALID_SETTINGS = [
    ({"n_user": 10}, "unknown setting 'n_user'; did you mean 'n_users'"),
    ({"preset": "publishd"}, "did you mean 'published'"),
    ({"preset": None}, "unknown preset"),
    ({"seed": 1}, "seed is not a setting"),
    ({"n_users": 0}, "n_users"),
    ({"n_users": 10.5}, "n_users"),
    ({"n_users": True}, "n_users"),
    ({"n_users": np.True_}, "n_users"),
    ({"days": 0}, "days"),
    ({"window": 1}, "window"),
    ({"window": 10**30}, "window: is too large"),
    ({"feed_size": 0}, "feed_size"),
    ({"activity": -0.1}, "activity"),
    ({"activity": nan}, "activity"),
    ({"post_probability": nan}, "post_probability"),
    ({"post_probability": 0.6}, "comment_probability sum to more than 1"),
    ({"like_probability": 0.9}, "dislike_probability sum to more than 1"),
    ({"hourly_activity": [1, -1]}, "hourly_activity"),
    ({"hourly_activity": [0, 0]}, "zero in every hour"),
    ({"n_topics": 2}, "n_interests"),
    ({"attention": "gaze"}, "attention"),
    ({"attention": "custom"}, "pass the function"),
    ({"n_users": 5, "attachments": 5}, "attachments"),
    ({"topology": "erdos_renyi", "edge_probability": 1.5}, "edge_probability"),
    ({"topology": "erdos-renyi"}, "did you mean 'erdos_renyi'"),
    ({"topology": "missing.csv"}, "no file has that name"),
    ({"topology": [(0, 1)] * 1000}, "NetworkX graph, not .{1,80}$"),
    ({"topology": nx.Graph()}, "no users"),
    ({"topology": nx.path_graph(3), "n_users": 4}, "graph has 3 users"),
    ({"directed": True}, "graph file"),
    ({"pools": {"newst": 3}}, "did you mean 'newest'"),
    ({"pools": {"newest": -1}}, "pools.newest"),
    ({"pools": {"newest": True}}, "pools"),
    ({"pools": {"mine": len}}, "functions go in custom_pools"),
    ({"pools": dict.fromkeys(feedgym.POOLS, 0)}, "every size is 0"),
    ({"reward": {}}, "reward"),
    ({"reward": {"relevance": inf}}, "reward.relevance"),
    ({"reward": {"creator_gin": 1}}, "did you mean 'creator_gini'"),
    ({"reward": {"mine": len}}, "functions go in custom_terms"),
    ({"reward": {"group_parity": 1}}, "two groups"),
    ({"custom_pools": [len]}, "custom_pools must be a dict"),
    ({"custom_pools": {"newest": len}}, "is reserved"),
    ({"custom_pools": {"my pool": len}}, "identifier"),
    ({"custom_terms": {"mine": 1}}, "must be a function"),
    ({"custom_terms": {"relevance": len}}, "is reserved"),
    ({"settings": {"days": 1}}, "unpack"),
    ({"scenario": Settings()}, "make_scenario"),
    ({"settings": Settings(), "preset": "published"}, "preset cannot change"),
    ({"features": ["agee"]}, "unknown feature 'agee'; did you mean 'age'"),
    ({"features": ["age", "age"]}, "twice"),
    ({"several_reactions": True}, "needs relevance_response=True"),
    ({"homophily": 0.5}, "homophily can have no effect"),
    ({"position_curve": "log"}, "position_curve can have no effect"),
    ({"preset": "realistic", "like_probability": 0.1}, "like_probability can have no effect"),
    ({"topology": "erdos_renyi", "attachments": 3}, "attachments can have no effect"),
    ({"preset": "newcomers-v1", "share_probability": 0.2}, "so users can like"),
    ({"edge_probability": 0.1}, "edge_probability can have no effect"),
    ({"topology": nx.path_graph(3), "communities": 2}, "communities can have no effect"),
    ({"topology": nx.path_graph(3), "home_topic_weight": 2}, "home_topic_weight can have no"),
    ({"settings": Settings(), "good_feed": 0.1}, "good_feed can have no effect"),
    (Settings().model_dump() | {"preset": "realistic"}, "preset='realistic' can have no effect"),
    (REINFORCEMENT | {"days": 3}, "never be defined: the episode ends"),
    (REINFORCEMENT | {"window": 10}, "never be defined: reinforcement_age"),
    (REINFORCEMENT | {"reinforcement_age": 1}, "never be defined: reinforcement_age"),
    (REINFORCEMENT | {"post_probability": 0}, "no user posts"),
    (REINFORCEMENT | {"n_users": 1}, "no user reads"),
    (REINFORCEMENT | {"comment_probability": 0.7}, "no user interacts"),
    (REINFORCEMENT | {"like_probability": 0, "dislike_probability": 0}, "no user interacts"),
]


@pytest.mark.parametrize(
    ("settings", "message"), INVALID_SETTINGS, ids=[message for _, message in INVALID_SETTINGS]
)
def test_invalid_settings_are_rejected_with_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        make_unwrapped_env(**settings)
    with pytest.raises(ValueError, match=message):
        evaluate("RC", 1, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_users": 10**8}, "n_users: should be less than or equal to 5000000"),
        ({"feed_size": 10**4}, "feed_size: should be less than or equal to 1000"),
        ({"days": 10**9}, "24,000,000,000 rounds; the limit is 1,000,000"),
        ({"pools": {"random": 10**9}}, "candidates for each reader; the limit is 10,000"),
        ({"n_users": 10**6, "attachments": 1000}, "1,998,000,000 follows; the limit"),
        ({"n_users": 10**6, "topology": "erdos_renyi", "edge_probability": 0.5}, "follows"),
        ({"n_users": 5 * 10**6, "days": 1000}, "sessions; the limit"),
        (
            {"n_users": 5 * 10**6, "activity": 1, "days": 1, "feed_size": 1000},
            r"need about [\d,.]+ GB of memory, .* for observations",
        ),
    ],
)
def test_exceeded_limit_is_rejected_before_allocation(settings, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            make_unwrapped_env(**settings)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_the_papers_presets_differ_in_two_settings():
    paper, published = Settings().model_dump(), Settings(preset="published").model_dump()
    assert {
        name: (paper[name], published[name]) for name in paper if paper[name] != published[name]
    } == {"preset": ("paper", "published"), "window": (72, 36), "count_comments": (False, True)}


def test_keywords_override_a_preset_settings_and_a_scenario():
    settings = Settings(preset="published", window=20, n_users=np.int64(50))
    assert (settings.window, settings.count_comments) == (20, True)
    scenario = make_scenario(settings=settings, days=2, custom_terms={"mine": len})
    changed = make_scenario(scenario, feed_size=3)
    assert changed.settings == Settings(**settings.model_dump() | {"days": 2, "feed_size": 3})
    assert changed.custom_terms == {"mine": len}


def test_settings_are_frozen():
    weights = {"relevance": 1.0}
    settings = Settings(reward=weights)
    weights["relevance"] = 2.0
    with pytest.raises(ValueError, match="frozen"):
        settings.days = 1
    with pytest.raises(TypeError):
        settings.reward["relevance"] = 3.0
    assert settings in {Settings()}


@pytest.mark.parametrize("preset", feedgym.PRESETS)
def test_settings_round_trip_through_json_and_pickle(preset):
    settings = Settings(preset=preset, pools={"random": 3}, hourly_activity=[1, 2.5], **SMALL)
    assert Settings.from_json(settings.to_json()) == settings
    assert Settings.from_json("\ufeff" + settings.to_json().replace("\n", "\r\n")) == settings
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_format_1_settings_load_and_run():
    values = json.loads(SETTINGS_V1_PATH.read_text())
    settings = Settings.from_json(SETTINGS_V1_PATH.read_text())
    assert values.pop("format_version") == 1
    assert json.loads(settings.to_json()).items() >= values.items()
    assert evaluate("FP", 1, settings=settings)["feeds"].item() > 0


@pytest.mark.parametrize("text", ['{"format_version": 99}', '{"days": 3}', "[]"])
def test_unknown_format_version_is_rejected(text):
    with pytest.raises(ValueError, match="format_version"):
        Settings.from_json(text)


def test_stored_settings_load_with_a_value_without_effect():
    values = json.loads(SETTINGS_V1_PATH.read_text()) | {
        "topology": "erdos_renyi",
        "attachments": 3,
    }
    settings = Settings.from_json(json.dumps(values))
    assert make_unwrapped_env(settings=settings, days=1).settings.attachments == 3


def edit_json(settings, **edits):
    return json.dumps(json.loads(settings.to_json()) | edits)


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(feedgym.PRESETS, 2)))
def test_an_edited_preset_is_rejected_with_a_file_that_applies_it(old, new):
    text = Settings(preset=old, days=9).to_json().replace(f'"{old}"', f'"{new}"')
    with pytest.raises(ValueError, match=f"preset was edited from '{old}' to '{new}'") as caught:
        make_unwrapped_env(settings=text)
    suggested_text = str(caught.value).partition("contents with ")[2]
    assert Settings.from_json(suggested_text) == Settings(preset=new, days=9)


def test_edited_preset_applies_after_the_old_values_are_removed():
    expected = Settings(preset="published", days=9)
    values = json.loads(edit_json(Settings(days=9), preset="published"))
    assert Settings.from_json(json.dumps(values | feedgym.PRESETS["published"])) == expected
    del values["window"], values["count_comments"]
    assert Settings.from_json(json.dumps(values)) == expected


def test_other_edits_to_a_settings_file_are_validated_as_keywords_are():
    edits = {"communities": 2, "homophily": 0.5}
    assert Settings.from_json(edit_json(Settings(), **edits)) == Settings(**edits)
    with pytest.raises(ValueError, match="homophily can have no effect"):
        Settings.from_json(edit_json(Settings(), homophily=0.5))
    with pytest.raises(ValueError, match='"saved" is corrupt'):
        Settings.from_json(edit_json(Settings(), saved=[]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings",
    [
        Settings(preset="published", window=72, count_comments=False),
        Settings(**feedgym.PRESETS["realistic"]),
        make_stored_settings(topology="erdos_renyi", attachments=3),
    ],
)
def test_unedited_settings_file_always_loads(settings):
    assert Settings.from_json(settings.to_json()) == settings


def test_a_format_1_file_keeps_its_values_and_warns_of_an_unused_preset():
    values = json.loads(SETTINGS_V1_PATH.read_text()) | {"preset": "published", "window": 72}
    with pytest.warns(UserWarning, match="preset='published' has no effect"):
        settings = Settings.from_json(json.dumps(values | {"count_comments": False}))
    assert (settings.window, settings.count_comments) == (72, False)


MINIMAL = {"n_users": 60, "activity": 0.3, "days": 4, "rounds_per_day": 6, "window": 14}


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "realistic"])
def test_setting_is_rejected_only_if_it_has_no_effect(preset):
    def run_greedy(settings):
        return run_episode(make_unwrapped_env(settings=settings), make_policy("Greedy"))

    base = Settings(preset=preset, **MINIMAL)
    expected, rejected = run_greedy(base), []
    for name, old in base.model_dump().items():
        if type(old) in (int, float):
            new = old // 2 + 1 if type(old) is int else old / 2 or 0.25
            try:
                Settings(preset=preset, **MINIMAL | {name: new})
            except ValueError as error:
                if "no effect" in str(error):
                    rejected.append(name)
                    stored = make_stored_settings(preset, **MINIMAL | {name: new})
                    assert run_greedy(stored) == expected, name
    assert len(rejected) >= 10


def test_format_2_settings_load():
    text = SETTINGS_V1_PATH.with_name("settings_v2.json").read_text("utf-8")
    assert feedgym.Settings.from_json(text) == feedgym.Settings(preset="realistic", days=7)

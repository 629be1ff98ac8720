"""An environment's spec states its episode length, and does not limit a longer one."""

import copy
import pickle

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import RecordEpisodeStatistics, TimeAwareObservation

from feedgym_baselines import make_env

PLATFORM = {"n_users": 20, "rounds_per_day": 4, "days": 2}
# The id, its settings, the setting that gives the episode length, and the steps in one unit of it.
CASES = [
    ("FeedVisibility-v0", PLATFORM, "days", 4),
    ("FeedVisibilityWeights-v0", PLATFORM, "days", 4),
    ("FeedVisibilityDaily-v0", PLATFORM, "days", 1),
    ("PopularityLoop-v0", {"rounds": 2}, "rounds", 1),
]
SPEC_COPIERS = [
    lambda spec: spec,
    copy.deepcopy,
    lambda spec: pickle.loads(pickle.dumps(spec)),
    lambda spec: EnvSpec.from_json(spec.to_json()),
]


def run_episode(env):
    """Return the step count and the last observation."""
    env.reset(seed=0)
    step_count, truncated = 0, False
    while not truncated:
        obs, _, _, truncated, _ = env.step(env.action_space.sample())
        step_count += 1
    return step_count, obs


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize(("env_id", "settings", "length_setting", "steps_per_unit"), CASES)
def test_make_from_a_spec_takes_a_new_length(
    env_id, settings, length_setting, steps_per_unit, length
):
    spec = gymnasium.make(env_id, **settings).spec
    for copy_spec in SPEC_COPIERS:
        assert copy_spec(spec) == spec
        env = gymnasium.make(copy_spec(spec), **{length_setting: length})
        assert run_episode(env)[0] == env.spec.max_episode_steps == length * steps_per_unit
    assert spec.max_episode_steps == 2 * steps_per_unit


@pytest.mark.parametrize(("env_id", "settings", "length_setting", "steps_per_unit"), CASES)
def test_wrappers_in_a_spec_get_the_new_length(env_id, settings, length_setting, steps_per_unit):
    wrapped = TimeAwareObservation(gymnasium.make(env_id, **settings), False, normalize_time=True)
    env = gymnasium.make(RecordEpisodeStatistics(wrapped).spec, **{length_setting: 5})
    step_count, obs = run_episode(env)
    assert (step_count, obs["time"], list(env.length_queue)) == (
        5 * steps_per_unit,
        1,
        [step_count],
    )


@pytest.mark.parametrize("limit", [3, 8])
def test_an_explicit_time_limit_is_kept(limit):
    spec = gymnasium.make("FeedVisibility-v0", max_episode_steps=limit, **PLATFORM).spec
    for copy_spec in SPEC_COPIERS:
        assert run_episode(gymnasium.make(copy_spec(spec), days=5))[0] == limit
    assert run_episode(gymnasium.make(spec, days=5, max_episode_steps=-1))[0] == 20


def test_the_spec_of_make_env_takes_a_new_length():
    assert run_episode(make_env("FP", **PLATFORM).spec.make(days=5))[0] == 20


def test_make_vec_from_a_spec_takes_a_new_length():
    envs = gymnasium.make_vec(gymnasium.make("FeedVisibility-v0", **PLATFORM).spec, 2, days=5)
    envs.reset(seed=0)
    truncations = [envs.step(envs.action_space.sample())[3].all() for _ in range(20)]
    assert truncations == [False] * 19 + [True]

"""Frames, videos and the window."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import matplotlib
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

from feedgym.envs.rendering.lorenz import LORENZ_QUANTILES, compute_lorenz_curves
from feedgym.envs.rendering.metric_history import MAX_POINTS, MetricHistory
from feedgym_baselines import make_policy

SMALL = {"n_users": 40, "activity": 0.2, "days": 1, "rounds_per_day": 6}
ENVS = {
    "FeedVisibility-v0": SMALL,
    "FeedVisibilityWeights-v0": SMALL,
    "PopularityLoop-v0": {"rounds": 6},
}


def start_env(env_id, render_mode="rgb_array", **settings):
    env = gymnasium.make(env_id, render_mode=render_mode, **ENVS[env_id] | settings)
    env.reset(seed=0)
    env.action_space.seed(0)
    return env


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ENVS)
def test_a_frame_depends_only_on_the_episode(env_id):
    env, unrendered = start_env(env_id), start_env(env_id)
    first = env.render()
    assert (first.shape, first.dtype) == ((432, 1152, 3), np.uint8)
    for _ in range(4):
        action = env.action_space.sample()
        assert env.step(action)[1:] == unrendered.step(action)[1:]
        frame = env.render()
    for panel in np.split(frame[60:] != first[60:], [400, 790], axis=1):
        assert panel.any()
    for clone in (unrendered, copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert np.array_equal(clone.render(), frame)
    env.reset(seed=0)
    assert np.array_equal(env.render(), first)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ENVS)
def test_record_video(env_id, tmp_path):
    from moviepy import VideoFileClip

    env = gymnasium.make(env_id, render_mode="rgb_array", **ENVS[env_id])
    with gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos")) as env:
        env.reset(seed=0)
        for _ in range(6):
            env.step(env.action_space.sample())
    with VideoFileClip(next(tmp_path.glob("videos/*.mp4"))) as video:
        assert list(video.size) == [1152, 432]
        assert video.duration == pytest.approx(7 / 24, abs=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("env_id", ENVS)
def test_human_mode_shows_each_step_in_one_window(env_id):
    matplotlib.use("agg")
    from matplotlib import pyplot

    before = set(pyplot.get_fignums())
    env, clone = start_env(env_id, "human"), start_env(env_id)
    action = env.action_space.sample()
    env.step(action), clone.step(action)
    [figure_id] = set(pyplot.get_fignums()) - before
    assert np.array_equal(pyplot.figure(figure_id).axes[0].images[0].get_array(), clone.render())
    assert env.render() is None
    assert copy.deepcopy(env).unwrapped.render_mode == "human"
    env.close()
    assert set(pyplot.get_fignums()) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("FeedVisibility-v0", {"n_users": 1}),
        ("FeedVisibility-v0", {"n_users": 1500, "activity": 0.01, "preset": "realistic"}),
        ("FeedVisibility-v0", {"topology": "erdos_renyi", "edge_probability": 0}),
        ("PopularityLoop-v0", {"n_items": 1, "feed_size": 1}),
        ("PopularityLoop-v0", {"n_items": 5000}),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_scenarios_render(env_id, settings):
    env = start_env(env_id, **settings)
    first = env.render()
    env.step(env.action_space.sample())
    assert not np.array_equal(env.render(), first)


def test_lorenz_curves_match_the_gini_in_info():
    settings = {"preset": "realistic", "n_users": 200, "activity": 0.2, "days": 20}
    env, policy = start_env("FeedVisibility-v0", **settings), make_policy("P")
    obs, info = env.reset(seed=0)
    for _ in range(120):
        obs, *_, info = env.step(policy(obs))
    for name, curve in compute_lorenz_curves(env.unwrapped.simulation).items():
        area = np.trapezoid(curve, LORENZ_QUANTILES)
        assert 1 - 2 * area == pytest.approx(info[f"{name[:-1]}_gini"], abs=1e-3)


def test_history_is_bounded_and_ends_with_the_latest_round():
    history = MetricHistory(("a", "b"), 10_000)
    for round_index in range(9_999):
        history.record({"a": 2 * round_index, "b": 0}, round_index)
    assert len(history.rows) <= MAX_POINTS + 2
    assert history.rows[-1] == (9_998, 19_996, 0)
    assert history.to_columns()["round"][:3].tolist() == [0, 7, 14]


def test_render_without_reset_or_render_mode_is_reported():
    with pytest.raises(ResetNeeded):
        gymnasium.make("PopularityLoop-v0", render_mode="rgb_array").unwrapped.render()
    with pytest.warns(UserWarning, match="render_mode"):
        assert start_env("PopularityLoop-v0", None).unwrapped.render() is None


@pytest.mark.slow
def test_plotting_libraries_are_not_imported_before_render():
    script = f"""
import sys, gymnasium, feedgym
for env_id, settings in {ENVS}.items():
    env = gymnasium.make(env_id, render_mode="rgb_array", **settings)
    env.reset(), env.step(env.action_space.sample()), env.close()
assert not {{"matplotlib", "pandas", "networkx"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)

"""The public metric functions, against their definitions and known values."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from feedgym import metrics
from feedgym_baselines import make_policy
from tests.support.oracle import compute_gini
from tests.support.scenarios import make_unwrapped_env, run_episode

counts = st.lists(st.integers(0, 50), min_size=1, max_size=40).filter(any)


def test_metrics_match_known_values():
    volumes = [0, 6, 1, 0, 3]
    assert metrics.gini(volumes) == pytest.approx(30 / 50)
    assert (metrics.coverage(volumes), metrics.long_tail(volumes)) == (0.6, 0.4)
    assert metrics.top_share(volumes) == pytest.approx(0.3)  # half of the top entity
    assert metrics.top_share(volumes, 0.4) == pytest.approx(0.9)
    assert metrics.lorenz(volumes)[1].tolist() == [0, 0, 0, 0.1, 0.4, 1]
    assert metrics.merit_gap(volumes, [1, 1, 1, 1, 1]) == pytest.approx(0.5)
    assert metrics.group_parity(volumes, list("ababa")) == pytest.approx((4 / 3) / 3)
    assert metrics.reinforcement([0, 0, 1, 2], [5, 1, 7, 9]) == pytest.approx(3 / math.sqrt(10))


@pytest.mark.slow
@settings(max_examples=40)
@given(counts)
def test_gini_lorenz_and_top_share_agree_with_their_definitions(volumes):
    quantiles, cumulative = metrics.lorenz(volumes)
    assert metrics.gini(volumes) == pytest.approx(compute_gini(volumes))
    assert 1 - 2 * np.trapezoid(cumulative, quantiles) == pytest.approx(
        compute_gini(volumes), abs=1e-12
    )
    tenths = np.sort(np.repeat(volumes, 10))
    assert metrics.top_share(volumes) == pytest.approx(tenths[-len(volumes) :].sum() / tenths.sum())


@pytest.mark.parametrize("scale", [1, 1e-9, 0.37, 1e18])
def test_reinforcement_matches_scipy_for_fractional_and_large_values(scale):
    early, noise = np.random.default_rng(0).poisson(3, (2, 200))
    expected = stats.spearmanr(early, early + noise).statistic
    rho = metrics.reinforcement(early * scale, (early + noise) * scale)
    assert rho == pytest.approx(expected, abs=1e-14)
    assert rho == metrics.compute_spearman_of_counts(early, early + noise)


def test_equal_volumes_have_no_concentration():
    assert metrics.gini([3] * 72) == 0
    assert metrics.top_share([3] * 72) == 0.1
    assert math.isnan(metrics.reinforcement([1, 2, 3], [4, 4, 4]))


@pytest.mark.parametrize("volumes", [[], [0, 0]])
def test_metrics_without_impressions_are_zero_or_nan(volumes):
    assert metrics.gini(volumes) == metrics.coverage(volumes) == metrics.top_share(volumes) == 0
    assert metrics.merit_gap(volumes, volumes) == metrics.group_parity(volumes, volumes) == 0
    assert math.isnan(metrics.reinforcement(volumes, volumes))


@pytest.mark.parametrize("groups", [["a", None, "a"], pd.Series(["a", None, "a"]), [1, "1", 1]])
def test_group_labels_may_be_missing_or_of_mixed_type(groups):
    assert metrics.group_parity([1, 4, 3], groups) == 0.5


@pytest.mark.parametrize(
    "volumes", [[1, -1], [1, math.nan], [1, math.inf], [[1, 2]], 3, ["x"], Counter("aab")]
)
def test_invalid_volumes_are_rejected(volumes):
    with pytest.raises(ValueError, match="volumes must"):
        metrics.gini(volumes)


def test_unequal_lengths_are_rejected():
    with pytest.raises(ValueError, match="differ in length: 2 and 3"):
        metrics.reinforcement([1, 2], [1, 2, 3])


def test_functions_match_the_incremental_metrics_of_a_full_size_run():
    env = make_unwrapped_env(preset="published", days=10, communities=2, record_impressions=True)
    _, info = run_episode(env, make_policy("FP"))
    contents, creators, log = env.contents(), env.creators(), env.impressions()
    volumes = np.bincount(log["content"], minlength=len(contents))
    weights = (1 / np.log2(log["position"] + 1)).groupby(log["creator"]).sum()
    exposure, expired = weights.reindex(range(1000), fill_value=0), contents[~contents["live"]]
    expected = {
        "content_gini": metrics.gini(volumes),
        "creator_gini": metrics.gini(np.bincount(log["creator"], None, 1000)[creators["creator"]]),
        "content_coverage": metrics.coverage(volumes),
        "creator_coverage": metrics.coverage(creators["impressions"]),
        "top10_share": metrics.top_share(volumes),
        "long_tail": metrics.long_tail(volumes),
        "reinforcement": metrics.reinforcement(
            expired["early_reactions"], expired["later_impressions"]
        ),
        "weighted_creator_gini": metrics.gini(exposure[creators["creator"]]),
        "merit_gap": metrics.merit_gap(
            exposure[creators["creator"]], creators.set_index("creator")["merit"]
        ),
        "group_parity": metrics.group_parity(exposure, env.users()["group"]),
    }
    assert {name: info[name] for name in expected} == pytest.approx(expected)


def test_series_are_paired_by_their_index():
    volumes = pd.Series([1, 2, 9], index=["a", "b", "c"])
    groups = pd.Series({"c": "south", "a": "north", "b": "north"})
    assert metrics.reinforcement(volumes, volumes[::-1]) == pytest.approx(1)
    assert metrics.merit_gap(volumes, volumes[::-1]) == 0
    assert metrics.group_parity(volumes, groups) == pytest.approx(1.5 / 9)
    with pytest.raises(ValueError, match="such as 'c', are in only one"):
        metrics.merit_gap(volumes, volumes.rename({"c": "d"}))
    with pytest.raises(ValueError, match="duplicate labels"):
        metrics.reinforcement(volumes, volumes.rename({"c": "a"}))
    with pytest.raises(ValueError, match="not a dict"):
        metrics.group_parity(volumes, groups.to_dict())

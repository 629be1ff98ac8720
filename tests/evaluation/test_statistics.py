"""Confidence intervals against SciPy."""

import numpy as np
import pytest
from scipy import stats

from feedgym_baselines.evaluation.statistics import compute_t_margin


@pytest.mark.parametrize("sample_size", [2, 5, 200])
def test_t_margin_is_half_of_the_t_test_interval(sample_size):
    sample = np.random.default_rng(0).normal(size=sample_size)
    low, high = stats.ttest_1samp(sample, 0).confidence_interval()
    assert compute_t_margin(stats.sem(sample), sample_size - 1) == pytest.approx((high - low) / 2)


def test_t_margin_broadcasts_and_is_nan_without_degrees_of_freedom():
    errors, degrees = np.array([[0.5], [2.0]]), np.array([1, 2.5, 30])
    expected = stats.t.interval(0.95, degrees, scale=errors)[1]
    np.testing.assert_allclose(compute_t_margin(errors, degrees), expected)
    assert np.isnan(compute_t_margin(1.0, 0))

"""Comparison of rankers with the tuned baselines, with paired 95% confidence intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from feedgym.api.utils import Array
from feedgym_baselines.evaluation.statistics import compute_t_margin
from feedgym_training.pareto.tuning import FAMILIES, compute_upper_envelope


def compute_margin(values: Array) -> float:
    """Return the 95% margin of error of the mean of a (training seeds, test seeds) table."""
    samples = [means for means in (values.mean(axis=0), values.mean(axis=1)) if len(means) > 1]
    variances = np.array([stats.sem(sample) ** 2 for sample in samples])  # one per kind of seed
    if not variances.any():
        return 0.0 if samples else math.nan
    sample_dofs = np.array([len(sample) - 1 for sample in samples])
    welch_dof = variances.sum() ** 2 / (variances**2 / sample_dofs).sum()
    return float(compute_t_margin(np.sqrt(variances.sum()), welch_dof))


def pivot_by_seed(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    return runs.pivot(index="policy", columns="seed", values=metric)


def build_frontier_table(runs: pd.DataFrame, gain: str, cost: str) -> pd.DataFrame:
    baselines = runs[runs["family"].isin(FAMILIES)]
    user_runs = runs[runs["family"] == "yours"].groupby("policy", sort=False)
    groups = [("learned", strength, rows) for strength, rows in runs.groupby("strength")]
    groups += [(label, math.nan, rows) for label, rows in user_runs]
    return pd.DataFrame(
        {"policy": label, **compare_with_baselines(rows, baselines, gain, cost, strength)}
        for label, strength, rows in groups
    )


def compare_with_baselines(
    runs: pd.DataFrame, baselines: pd.DataFrame, gain: str, cost: str, strength: float
) -> dict[str, Any]:
    """Return the row of one strength's rankers, or of a user's policy if `strength` is NaN.

    The reference is the baselines' upper envelope, interpolated at equal cost. Outside the
    baselines' range of costs, it is the nearest endpoint.
    """
    gains, costs = pivot_by_seed(runs, gain).to_numpy(), pivot_by_seed(runs, cost).to_numpy()
    baseline_gains, baseline_costs = pivot_by_seed(baselines, gain), pivot_by_seed(baselines, cost)
    hull = compute_upper_envelope(baselines.groupby("policy")[[gain, cost]].mean(), gain, cost)
    mean_costs = costs.mean(axis=1)
    weights = np.transpose([np.interp(mean_costs, hull[cost], row) for row in np.eye(len(hull))])
    reference_gains = weights @ baseline_gains.loc[hull.index].to_numpy()
    reference_costs = weights @ baseline_costs.loc[hull.index].to_numpy()
    # Costs are equal only on average, so each seed's difference is corrected at the local slope.
    above, below = (np.interp(mean_costs + step, hull[cost], hull[gain]) for step in (1e-6, -1e-6))
    slopes = ((above - below) / 2e-6)[:, None]
    leads = (gains - reference_gains - slopes * (costs - reference_costs)) / reference_gains.mean()

    columns = {gain: gains, cost: costs, f"baseline_{gain}": reference_gains}
    columns |= {f"baseline_{cost}": reference_costs, "lead": leads}
    best = None
    if not math.isnan(strength):
        baseline_returns = baseline_gains - strength * baseline_costs
        best = baseline_returns.mean(axis=1).idxmax()
        columns["return"] = gains - strength * costs
        columns["return_lead"] = columns["return"] - baseline_returns.loc[best].to_numpy()
    row: dict[str, Any] = {"strength": strength}
    for name, values in columns.items():
        row |= {name: values.mean(), f"{name}_margin": compute_margin(values)}
    return {**row, "best_baseline": best}

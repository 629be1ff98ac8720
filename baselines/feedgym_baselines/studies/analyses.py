"""The paper's analyses, as tables. Intervals are Student's t at 95%, over seeds.

A seed gives every policy the same graph and users, so differences are paired by seed.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from feedgym.api.utils import Array, format_unknown_name
from feedgym_baselines.evaluation.statistics import compute_t_margin
from feedgym_baselines.studies.recording import MAX_HUBS
from feedgym_baselines.studies.results import KEYS, Results

Baselines = str | Mapping[str, str] | None
MIN_RUNS_IN_BIN = 3
_MEASURES = ["volume", "reach"]
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def summary(results: Results, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """Return mean, sd, low, high and seeds for each variant, policy and metric.

    Args:
        results: The study's results.
        metrics: The metrics to include; by default all.
    """
    return _aggregate_seeds(_melt_metrics(results, metrics), ["metric"])


def differences(
    results: Results, metrics: Sequence[str] | None = None, baselines: Baselines = None
) -> pd.DataFrame:
    """Return the `summary` of each policy's paired difference from its baseline (Eqs. 4 and 6).

    Args:
        results: The study's results.
        metrics: The metrics to include; by default all.
        baselines: One baseline label, or one for each policy; by default the study's.
    """
    return _compute_differences(results, baselines, _melt_metrics(results, metrics), ["metric"])


def by_period(results: Results) -> pd.DataFrame:
    """Return the `summary` of `results` within each period of `period_days`."""
    by = ["period", "first_day", "last_day"]
    values = results.periods[[*KEYS, *by, *results.metrics]].melt([*KEYS, *by], var_name="metric")
    return _aggregate_seeds(values, ["metric", *by])


def volume_distribution(results: Results, bins_per_decade: int | None = 8) -> pd.DataFrame:
    """Return p(r), the distribution of non-zero impression counts over items and over creators.

    Args:
        results: The study's results.
        bins_per_decade: The resolution of the logarithmic bins [first, last] within which p(r) is
            averaged. None gives each r a bin.
    """
    if bins_per_decade is not None and not bins_per_decade >= 1:
        raise ValueError(f"bins_per_decade must be at least 1, or None, not {bins_per_decade!r}")
    nonzero = results.volumes[results.volumes["volume"] > 0]
    first = last = nonzero["volume"].to_numpy()
    if bins_per_decade:
        edges = np.unique(np.ceil(10 ** (np.arange(13 * bins_per_decade) / bins_per_decade)))
        bin_index = edges.searchsorted(first, "right")
        first, last = edges[bin_index - 1].astype(int), edges[bin_index].astype(int) - 1
    totals = nonzero.groupby([*KEYS, "entity"])["count"].transform("sum")
    density = nonzero["count"] / totals / (last - first + 1)
    shares = nonzero.assign(first=first, last=last, value=density)
    by = ["entity", "first", "last"]
    shares = shares.groupby([*KEYS, *by], sort=False)["value"].sum().reset_index()
    # A bin that is empty on only some seeds has probability 0 on those.
    bins = shares[["variant", "policy", *by]].drop_duplicates()
    all_bins = shares[KEYS].drop_duplicates().merge(bins).merge(shares, how="left")
    return _sort_by_policy(_aggregate_seeds(all_bins.fillna({"value": 0.0}), by), "first", "entity")


def lorenz_curves(results: Results, points: int = 101) -> pd.DataFrame:
    """Return the share of impressions that the least exposed `share` of items or creators has.

    Args:
        results: The study's results.
        points: The number of evenly spaced values of `share`.
    """
    if points < 2:
        raise ValueError(f"points must be at least 2, not {points!r}")
    grid, keys, curves = np.linspace(0, 1, points), [*KEYS, "entity"], []
    groups = results.volumes.groupby(keys, sort=False).indices
    counts, volumes = (results.volumes[name].to_numpy() for name in ("count", "volume"))
    for rows in groups.values():
        entities = np.append(0, counts[rows].cumsum())
        cumulative = np.append(0, (counts[rows] * volumes[rows]).cumsum())
        shares = cumulative / (cumulative[-1] or np.nan)
        curves.append(np.interp(grid, entities / entities[-1], shares))
    table = pd.DataFrame(list(groups), columns=keys).merge(pd.Series(grid, name="share"), "cross")
    return _aggregate_seeds(table.assign(value=np.ravel(curves)), ["entity", "share"])


def degree_bins(topology: str, highest: int) -> Array:
    """Return the paper's degree bin edges.

    Args:
        topology: Bins are 2 wide for "erdos_renyi", and otherwise 10 up to 120, then 20.
        highest: The maximum degree.
    """
    if topology == "erdos_renyi":
        return np.arange(0, highest + 3, 2)
    return np.append(np.arange(0, 120, 10), np.arange(120, max(highest, 100) + 21, 20))


def by_degree(
    results: Results,
    relative: bool = False,
    baselines: Baselines = None,
    bins: Sequence[float] | None = None,
) -> pd.DataFrame:
    """Return creators' mean impression count (volume) and unique reach by degree (Eqs. 7 and 8).

    Args:
        results: The study's results.
        relative: Whether to subtract the baseline's values (Eqs. 9 and 10).
        baselines: One baseline label, or one for each policy; by default the study's.
        bins: The edges of the bins [start, stop); by default `degree_bins`. As in the paper, a bin
            needs data from three seeds, or from all if fewer finished.
    """
    table, by = results.degrees, ["start", "stop", "degree"]
    starts, stops = np.full((2, len(table)), np.nan)
    for variant, rows in table.groupby("variant").indices.items():
        degrees, topology = table["degree"].to_numpy()[rows], results.settings[variant]["topology"]
        edges = degree_bins(topology, degrees.max()) if bins is None else np.unique(bins)
        indices, bounded = edges.searchsorted(degrees, "right"), np.array([np.nan, *edges, np.nan])
        starts[rows], stops[rows] = bounded[indices], bounded[indices + 1]
    table = table.assign(start=starts, stop=stops, degree=(starts + stops) / 2)
    sums = table.groupby([*KEYS, *by])[["creators", *_MEASURES]].sum()
    means = sums[_MEASURES].div(sums["creators"], axis=0).reset_index()
    values = results.runs[KEYS].merge(means.melt([*KEYS, *by], var_name="measure"))
    by = ["measure", *by]
    aggregate = _select_aggregation(results, relative, baselines)
    table = aggregate(values, by)
    seed_counts = aggregate(results.runs[KEYS].assign(value=0.0), [])
    seed_counts = table[KEYS[:2]].merge(seed_counts, how="left")["seeds"]  # fewer where runs failed
    table = table[table["seeds"] >= seed_counts.clip(upper=MIN_RUNS_IN_BIN)]
    return _sort_by_policy(table, "degree", "measure")


def degree_gradient(
    results: Results, relative: bool = False, baselines: Baselines = None
) -> pd.DataFrame:
    """Return the least-squares slope of volume and reach per standard deviation of degree.

    Args:
        results: The study's results.
        relative: Whether to subtract the baseline's values.
        baselines: One baseline label, or one for each policy; by default the study's.
    """
    table = results.degrees.set_index(KEYS)
    runs = table.assign(weighted=table["degree"] * table["creators"]).groupby(KEYS)
    mean_degree = runs["weighted"].transform("sum") / runs["creators"].transform("sum")
    centred = table["degree"] - mean_degree
    products = table[_MEASURES].mul(centred, axis=0)
    products = products.assign(creators=table["creators"], squares=table["creators"] * centred**2)
    sums = products.groupby(KEYS, sort=False).sum()
    slopes = sums[_MEASURES].div(np.sqrt(sums["creators"] * sums["squares"]), axis=0)
    values, by = slopes.reset_index().melt(KEYS, var_name="measure"), ["measure"]
    return _select_aggregation(results, relative, baselines)(values, by)


def reinforcement_by_age(results: Results) -> pd.DataFrame:
    """Return Spearman's ρ (Eq. 11) in `results`, of votes before and impressions after each age."""
    return _aggregate_seeds(results.ages.rename(columns={"rho": "value"}), ["age"])


def visibility_network(
    results: Results, policy: str, variant: str | None = None, seed: int | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return one run's nodes, with plot coordinates, and its edges (ties), as node row indices.

    The 150 highest-degree users form a spiral by degree, which is the same under every policy. The
    50 most exposed other users form a ring around it.

    Args:
        results: The study's results.
        policy: The policy's label.
        variant: The variant's name; by default the first.
        seed: The seed; by default the first.
    """
    run = results.runs
    for key, value in zip(KEYS, (variant, policy, seed), strict=True):
        if value is not None and not (run[key] == value).any():
            raise ValueError(format_unknown_name(key, value, map(str, run[key].unique())))
        run = run if value is None else run[run[key] == value]
    run, seed = run[KEYS][:1], run["seed"].iloc[0]
    tables = results.nodes, results.ties
    nodes, edges = (run.merge(table[table["seed"] == seed]) for table in tables)
    index, hub_count = np.arange(len(nodes)), min(MAX_HUBS, len(nodes))
    is_hub = index < hub_count
    ring_angle = 2 * np.pi * index / max(len(nodes) - hub_count, 1)
    angle = np.where(is_hub, _GOLDEN_ANGLE * index, ring_angle)
    radius = np.where(is_hub, 0.85 * np.sqrt((index + 0.5) / hub_count), 1.0)
    return nodes.assign(hub=is_hub, x=radius * np.cos(angle), y=radius * np.sin(angle)), edges


def _melt_metrics(results: Results, metrics: Sequence[str] | None) -> pd.DataFrame:
    selected = [metrics] if isinstance(metrics, str) else list(metrics or results.metrics)
    for metric in selected:
        if metric not in results.metrics:
            raise ValueError(format_unknown_name("metric", metric, results.metrics))
    return results.runs[[*KEYS, *selected]].melt(KEYS, var_name="metric")


def _select_aggregation(results: Results, relative: bool, baselines: Baselines) -> Any:
    return partial(_compute_differences, results, baselines) if relative else _aggregate_seeds


def _compute_differences(
    results: Results, baselines: Any, values: pd.DataFrame, by: list[str]
) -> pd.DataFrame:
    if isinstance(baselines, str):
        baselines = {label: baselines for label in results.policies if label != baselines}
    baselines = results.baselines if baselines is None else baselines
    for label in (*baselines, *baselines.values()):
        if label not in results.policies:
            raise ValueError(format_unknown_name("policy", label, results.policies))
    matches = pd.DataFrame(list(baselines.items()), columns=["policy", "baseline"], dtype=str)
    baseline_values = values.rename(columns={"policy": "baseline", "value": "other"})
    pairs = values.merge(matches).merge(baseline_values, on=["variant", "baseline", "seed", *by])
    return _aggregate_seeds(pairs.assign(value=pairs["value"] - pairs["other"]), ["baseline", *by])


def _aggregate_seeds(values: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Aggregate over the seeds on which the value is defined, whose count is `seeds`."""
    groups = values.astype({"value": float}).groupby(["variant", "policy", *by], sort=False)
    table = groups["value"].agg(mean="mean", sd="std", seeds="count")
    margin = compute_t_margin(table["sd"], table["seeds"] - 1) / np.sqrt(table["seeds"])
    table.insert(2, "low", table["mean"] - margin)
    table.insert(3, "high", table["mean"] + margin)
    return _sort_by_policy(table.reset_index())


def _sort_by_policy(table: pd.DataFrame, *sort_keys: str) -> pd.DataFrame:
    """Group rows by variant and policy, and sort each group by `sort_keys`, primary key last."""
    runs = table.groupby(["variant", "policy"], sort=False).ngroup()
    codes = [pd.factorize(table[name], sort=True)[0] for name in sort_keys]
    return table.iloc[np.lexsort([*codes, runs])].reset_index(drop=True)

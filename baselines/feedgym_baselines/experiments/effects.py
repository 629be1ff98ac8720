"""Treatment effect tables from run records, with 95% Student's t intervals paired by seed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from feedgym.api.utils import Array
from feedgym_baselines.evaluation.statistics import compute_t_margin
from feedgym_baselines.execution.records import Record

FALSE_DISCOVERY_RATE = 0.05
VERDICTS = {1: "gains", -1: "loses", 0: "unclear"}
Records = Sequence[Record]


def compute_launch_effects(control: Records, treatment: Records) -> pd.DataFrame:
    """Return one row per metric: its mean under each policy, and the global treatment effect."""
    before, after = map(_tabulate_metrics, (control, treatment))
    table = pd.DataFrame({"control": before.mean(), "treatment": after.mean()})
    return table.join(_estimate_means(true=after - before)).rename_axis("metric").reset_index()


def compute_ab_test_effects(
    control: Records, treatment: Records, ab_tests: Records
) -> pd.DataFrame:
    """Return one row per arm-level metric. `bias` is `measured` minus `true`."""
    measured = pd.DataFrame([record["differences"] for record in ab_tests])
    before, after = (_tabulate_metrics(arm)[measured.columns] for arm in (control, treatment))
    effect = after - before
    table = _estimate_means(measured=measured, true=effect, bias=measured - effect)
    return table.assign(control=before.mean()).rename_axis("metric").reset_index()


def compute_period_effects(control: Records, treatment: Records) -> pd.DataFrame:
    """Return one row per period and metric: its mean under each policy, and the difference."""
    keys = ["period", "first_day", "last_day"]
    before, after = (_pivot_by_seed(arm, "periods", keys) for arm in (control, treatment))
    table = _estimate_means(control=before, treatment=after, true=after - before)
    return table.rename_axis([*keys, "metric"]).reset_index()


def compute_segment_effects(control: Records, treatment: Records) -> pd.DataFrame:
    """Return one row per segment and outcome. Verdicts are corrected for multiple testing."""
    keys = ["by", "place", "segment"]  # the stored key `place` is the segment's index
    before, after = (_pivot_by_seed(arm, "segments", keys) for arm in (control, treatment))
    change = after - before
    table = pd.DataFrame({"control": before.mean(), "treatment": after.mean()})
    table = table.join(_estimate_means(change=change)).assign(p=_compute_t_test_p_values(change))
    table = table.rename_axis([*keys, "outcome"]).reset_index()
    sizes = table[table["outcome"] == "users"][[*keys, "control"]]
    table = sizes.rename(columns={"control": "users"}).merge(table[table["outcome"] != "users"])
    families = [table["by"], table["outcome"]]
    table["verdict"] = _classify_changes(table["change"], table.pop("p"), families)
    return table.sort_values(["by", "outcome", "place"], ignore_index=True).drop(columns="place")


def compute_user_effects(control: Records, treatment: Records) -> pd.DataFrame:
    """Return one row per user and outcome, from replicates on one population."""
    tables = []
    # The square root stabilizes the variance of a count, which grows with its mean.
    for outcome, transform in (("impressions", np.sqrt), ("relevance", np.asarray)):
        before, after = (np.array([run[outcome] for run in arm]) for arm in (control, treatment))
        change = pd.DataFrame(after - before).mean()
        differences = np.nan_to_num(transform(after) - transform(before))
        p_values = pd.Series(_compute_permutation_p_values(differences))
        consistent_change = change.where(np.sign(change) == np.sign(differences.sum(axis=0)), 0)
        columns = {
            "user": control[0]["users"],
            "outcome": outcome,
            "control": pd.DataFrame(before).mean(),
            "treatment": pd.DataFrame(after).mean(),
            "change": change,
            "verdict": _classify_changes(consistent_change, p_values, np.zeros(len(change))),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _tabulate_metrics(records: Records) -> pd.DataFrame:
    return pd.DataFrame([record["metrics"] for record in records])


def _pivot_by_seed(records: Records, table_name: str, keys: list[str]) -> pd.DataFrame:
    """Return one row per seed, and one column per value of the records' table `table_name`."""
    rows = [{"seed": record["seed"], **row} for record in records for row in record[table_name]]
    values = pd.DataFrame(rows).melt(["seed", *keys])
    return values.pivot(index="seed", columns=[*keys, "variable"], values="value")


def _compute_permutation_p_values(differences: Array) -> Array:
    """Test each user's paired `differences`, of shape (replicates, users), by sign flips.

    Under the null hypothesis the policies' labels are exchangeable within a replicate, so each sign
    pattern is an A/A comparison. The null distribution pools those of all users.
    """
    count = len(differences)
    median_sd = np.median(sds[sds > 0]) if (sds := differences.std(axis=0)).any() else 1.0
    mean_square = np.mean(differences**2, axis=0)

    def compute_statistic(flip_bits: int) -> Array:
        """A moderated t statistic, which a small change with a low variance cannot inflate."""
        mean = np.where(flip_bits >> np.arange(count) & 1, -1.0, 1.0) @ differences / count
        return np.abs(mean) / (np.sqrt(np.maximum(mean_square - mean**2, 0)) + median_sd / 2)

    null = np.sort(np.concatenate([compute_statistic(bits) for bits in range(1, 2 ** (count - 1))]))
    return (1 + len(null) - null.searchsorted(compute_statistic(0))) / (1 + len(null))


def _classify_changes(change: pd.Series, p_values: pd.Series, families: object) -> pd.Series:
    """Return verdicts by the Benjamini-Hochberg procedure, applied within each family of tests."""
    from scipy.stats import false_discovery_control

    adjusted = p_values.fillna(1.0).groupby(families).transform(false_discovery_control)
    return np.sign(change).where(adjusted <= FALSE_DISCOVERY_RATE, 0).map(VERDICTS)


def _estimate_means(**samples: pd.DataFrame) -> pd.DataFrame:
    """Return the column means of each sample (one row per seed) with intervals, ignoring NaN."""
    columns: dict[str, pd.Series] = {}
    for name, values in samples.items():
        mean, margin = values.mean(), compute_t_margin(values.sem(), values.count() - 1)
        columns |= {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}
    return pd.DataFrame(columns)


def _compute_t_test_p_values(values: pd.DataFrame) -> pd.Series:
    from scipy.stats import t

    statistic = (values.mean() / values.sem()).abs()
    return pd.Series(2 * t.sf(statistic, values.count() - 1), values.columns)

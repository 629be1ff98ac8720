"""Goodness of fit between the summary statistics of a model and of a log."""

import math
from collections.abc import Mapping

import pandas as pd

from feedgym.api.utils import Array
from feedgym_baselines.calibration.search import compute_loss
from feedgym_baselines.calibration.statistics import HELD_OUT_STATISTICS, RATIO_METRICS

# Lower bounds on the standard deviation, for logs with few windows.
_MIN_RELATIVE_SD, _MIN_ABSOLUTE_SD = 0.05, 0.01


def compare_statistics(real: pd.DataFrame, simulated: pd.DataFrame) -> pd.DataFrame:
    """Return a row per statistic, from `Log.summarize_facts()` and a model's per-run values.

    A statistic is `met` if the means differ by at most two standard deviations of a window.
    """
    fit = pd.DataFrame({"real": real["mean"], "real_sd": real["sd"]}).rename_axis("fact")
    fit["simulated"], fit["simulated_sd"] = simulated.mean(), simulated.std()
    is_ratio = fit.index.isin(RATIO_METRICS)
    min_sd = (_MIN_RELATIVE_SD * fit["real"]).where(is_ratio, _MIN_ABSOLUTE_SD)
    # A single window has no variance, so use that of the simulated runs.
    sd = fit["real_sd"].fillna(fit["simulated_sd"]).fillna(0)
    fit["tolerance"] = 2 * sd.clip(lower=min_sd)
    met = (fit["simulated"] - fit["real"]).abs() <= fit["tolerance"]
    fit["met"] = met.astype("boolean").mask(fit["real"].isna())
    fit["fitted"] = ~fit.index.isin(HELD_OUT_STATISTICS)
    return fit


def summarize_fit(fit: pd.DataFrame) -> str:
    results = fit["met"].dropna()
    missed = results.index[~results.astype(bool)]
    held_out = results[results.index.isin(HELD_OUT_STATISTICS)]
    text = (
        f"The twin meets {results.sum()} of the log's {len(results)} facts, among them "
        f"{held_out.sum()} of the {len(held_out)} that it was not fitted to."
    )
    return f"{text} It misses {', '.join(missed)}." if len(missed) else text


def select_near_best(errors: Mapping[str, Array]) -> list[str]:
    """Return the models whose RMSE is within 1 of the minimum, in ascending order of RMSE."""
    rmse = {name: math.sqrt(compute_loss(error) / len(error)) for name, error in errors.items()}
    best = min(rmse.values())
    return [name for name in sorted(rmse, key=rmse.__getitem__) if rmse[name] <= best + 1]

"""The result of `run_experiment`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Experiment:
    """An experiment's tables. `_low` and `_high` columns give 95% confidence intervals."""

    policies: dict[str, str]  # label: description, the control first
    world: dict[str, Any]  # the scenario: its preset and overridden settings
    seeds: list[int]
    share: float  # the fraction of users in the treatment arm
    by: str  # the randomization unit: "reader" or "creator"
    metric: str  # the primary metric
    effects: pd.DataFrame  # global treatment effects: metric, control, treatment, true
    course: pd.DataFrame  # the time series: period, first_day, last_day, then as `effects`
    test: pd.DataFrame  # as from `ab_test`
    segments: pd.DataFrame  # by, then as from `winners_and_losers`
    users: pd.DataFrame  # as from `winners_and_losers(by="user")`
    alternatives: pd.DataFrame  # as `effects`, with the scenario's name in `world`; may be empty

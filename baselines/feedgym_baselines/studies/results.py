"""The input of all analyses."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

KEYS = ["variant", "policy", "seed"]


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """The finished runs of a study. Every table starts with variant, policy and seed."""

    title: str
    package_version: str
    policies: list[str]
    descriptions: dict[str, str]  # label: the first paragraph of the policy's docstring
    paper_feeds: dict[str, str]  # label: name, for the paper's seven policies
    baselines: dict[str, str]  # label: the label that it is compared with
    seeds: list[int]
    swept: list[str]  # names of settings
    settings: dict[str, dict[str, Any]]  # for each variant
    metrics: list[str]
    planned: int  # the number of runs, finished or not
    runs: pd.DataFrame  # the swept settings and the final metrics
    periods: pd.DataFrame  # period, first_day, last_day and the metrics; empty without period_days
    volumes: pd.DataFrame  # entity, volume, count: a histogram of impression counts
    degrees: pd.DataFrame  # degree, creators, volume, reach: sums over creators of that degree
    ages: pd.DataFrame  # age, rho
    nodes: pd.DataFrame  # user, degree, volume, relative_volume
    ties: pd.DataFrame  # edges: follower and followee, as row indices of the run's nodes
    failures: pd.DataFrame  # run, error, traceback

    def __repr__(self) -> str:
        return (
            f"<Results of {len(self.runs)} runs: {len(self.policies)} policies × "
            f"{len(self.settings)} variants × {len(self.seeds)} seeds>"
        )

"""The paper's study, and its published results for comparison.

Table 1 is quoted from "Joint Effects of Recommender Systems and Network Structure on the
Visibility of Content and Creators" (arXiv 2607.00258), Appendix B, with coverage as a fraction.
"""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from feedgym.api.simulation import PAPER_TOPOLOGIES
from feedgym_baselines.policies.registry import PAPER_POLICIES
from feedgym_baselines.studies.analyses import differences, summary
from feedgym_baselines.studies.results import Results
from feedgym_baselines.studies.study import Study

PAPER = (
    "Joint Effects of Recommender Systems and Network Structure on the Visibility of Content and "
    "Creators (arXiv 2607.00258)"
)
SCALE_FREE, RANDOM = PAPER_TOPOLOGIES  # also the names of the study's variants
TABLE1_METRICS = ["content_gini", "creator_gini", "content_coverage", "creator_coverage"]
_TABLE1 = [
    (SCALE_FREE, "RC", 0.680, 0.263, 0.3844, 1.0),
    (SCALE_FREE, "P", 0.989, 0.728, 0.0183, 0.5090),
    (SCALE_FREE, "UCF", 0.191, 0.238, 0.9970, 1.0),
    (SCALE_FREE, "ICF", 0.190, 0.236, 0.9974, 1.0),
    (SCALE_FREE, "F", 0.573, 0.333, 0.9325, 1.0),
    (SCALE_FREE, "FP", 0.837, 0.721, 0.7446, 1.0),
    (SCALE_FREE, "LR", 0.457, 0.423, 0.9783, 1.0),
    (RANDOM, "RC", 0.680, 0.263, 0.3847, 1.0),
    (RANDOM, "P", 0.989, 0.730, 0.0181, 0.5063),
    (RANDOM, "UCF", 0.190, 0.234, 0.9970, 1.0),
    (RANDOM, "ICF", 0.191, 0.237, 0.9973, 1.0),
    (RANDOM, "F", 0.498, 0.240, 0.9761, 1.0),
    (RANDOM, "FP", 0.767, 0.434, 0.8521, 1.0),
    (RANDOM, "LR", 0.285, 0.256, 0.9947, 1.0),
]


def paper_study(seeds: int | Iterable[int] = 10, **settings: Any) -> Study:
    """Return the paper's study: its seven policies on both topologies.

    Args:
        seeds: A count or a list of seeds.
        **settings: Further arguments of `Study`. The default preset is `published`.
    """
    if "topology" in settings:
        raise ValueError(f"topology cannot be set: the paper's study runs {PAPER_TOPOLOGIES}")
    variants = {topology: {"topology": topology} for topology in PAPER_TOPOLOGIES}
    settings = {"preset": "published", "title": "Reproduction of the paper", **settings}
    return Study(PAPER_POLICIES, seeds, variants=variants, **settings)


def is_paper_study(results: Results) -> bool:
    """Return whether `results` has every run of the paper's seven policies on both topologies."""
    return (
        all(results.paper_feeds.get(name) == name for name in {*PAPER_POLICIES, *results.policies})
        and set(results.settings) == set(PAPER_TOPOLOGIES)
        and all(name == values["topology"] for name, values in results.settings.items())
        and results.baselines == {"P": "RC", "UCF": "RC", "ICF": "RC", "FP": "F", "LR": "F"}
        and len(results.runs) == len(_TABLE1) * len(results.seeds)
    )


def check_paper_study(results: Results) -> None:
    if not is_paper_study(results):
        raise ValueError("results must be the complete results of paper_study()")


def published_table1() -> pd.DataFrame:
    """Return the paper's Table 1: Gini and coverage for each topology and policy."""
    return pd.DataFrame(_TABLE1, columns=["topology", "policy", *TABLE1_METRICS])


def table1(results: Results) -> pd.DataFrame:
    """Return Table 1 from `results`: means, `_published`, `_sd` and paired `_delta` columns."""
    check_paper_study(results)
    published = published_table1().set_index(["topology", "policy"])
    measured = summary(results, [*TABLE1_METRICS, "fallback_share"])
    measured, deltas = (
        table.rename(columns={"variant": "topology"}).set_index([*published.index.names, "metric"])
        for table in (measured, differences(results, TABLE1_METRICS))
    )
    parts = {
        "": measured["mean"].unstack(),
        "_published": published,
        "_sd": measured["sd"].unstack(),
        "_delta": deltas["mean"].unstack(),
        "_delta_low": deltas["low"].unstack(),
        "_delta_high": deltas["high"].unstack(),
    }
    columns = [part[TABLE1_METRICS].add_suffix(suffix) for suffix, part in parts.items()]
    table = pd.concat([*columns, parts[""]["fallback_share"]], axis=1).loc[published.index]
    table = table.reset_index()
    return table.assign(baseline=table["policy"].map(results.baselines), seeds=len(results.seeds))

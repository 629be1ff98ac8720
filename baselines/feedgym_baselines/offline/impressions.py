"""Every impression of a policy's episodes, as one table."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from feedgym import make_scenario
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array, check_memory
from feedgym_baselines.evaluation.jobs import create_jobs, run_jobs
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.evaluation.validation import check_not_overridden, check_policy, list_seeds
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.policies.adapters.conversion import as_policy

if TYPE_CHECKING:
    import pandas as pd

_BYTES_PER_ROW = 250  # at the peak, while the tables are joined or written


def impression_log(
    policy: Any, seeds: int | Iterable[int] = 1, *, progress: bool = False, **settings: Any
) -> "pd.DataFrame":
    """Log every impression of a policy's episodes.

    Args:
        policy: The behaviour policy, in any form that `evaluate` accepts.
        seeds: A list, or a count that starts at 0.
        progress: Whether to show a progress bar.
        **settings: The environment's settings.

    Returns:
        A row per served slot, with the log propensity `feed_log_probability` if it is known.
    """
    import pandas as pd

    policy, seeds = as_policy(policy), list_seeds(seeds)
    check_not_overridden([policy], settings)
    settings["record_impressions"] = True
    scenario = make_scenario(**settings)
    adapted = check_policy(policy, scenario).settings
    sessions = adapted.rounds * adapted.n_users * adapted.activity
    row_count = len(seeds) * (sessions * (1 - adapted.post_probability)) * adapted.feed_size
    check_memory({f"a table of {row_count:,.0f} impressions": row_count * _BYTES_PER_ROW})
    jobs = create_jobs(_record_impressions, policy, scenario, seeds)
    return pd.concat(run_jobs(jobs, Executor(workers=1, progress=progress)), ignore_index=True)


def _record_impressions(run: Run) -> "pd.DataFrame":
    from feedgym.api.data import export_impressions

    policy = run.policy
    log_probabilities: list[Array] = []  # of each feed that is not empty

    def log_propensities(obs: Observation, scores: Array) -> None:
        is_served = (obs["mask"] & (scores > -np.inf)).any(axis=1)
        log_probabilities.append(policy.feed_log_probabilities(obs, scores)[is_served])

    run.simulate(after_scoring=log_propensities if policy._has_propensities else None)
    table = export_impressions(run.simulation)
    if policy._has_propensities:
        feed_indices = np.cumsum(table["position"] == 1) - 1
        table["feed_log_probability"] = np.concatenate(log_probabilities)[feed_indices]
    table.insert(0, "seed", run.seed)
    return table

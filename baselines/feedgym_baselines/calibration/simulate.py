"""Generate a synthetic log."""

from typing import Any

from feedgym import Log, make_scenario
from feedgym.api.data import export_log
from feedgym_baselines.evaluation.jobs import add_references, create_jobs
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.evaluation.validation import check_not_overridden, list_seeds
from feedgym_baselines.policies.adapters.conversion import as_policy


def simulate(policy: Any, seed: int = 0, **settings: Any) -> Log:
    """Simulate one episode, as `evaluate` does, and export its events.

    Args:
        policy: As in `evaluate`.
        seed: The episode's seed.
        **settings: As in `evaluate`. Impressions require `record_impressions=True`.

    Returns:
        The episode's log.
    """
    policy = as_policy(policy)
    check_not_overridden([policy], settings)
    jobs = create_jobs(Run.simulate, policy, make_scenario(**settings), list_seeds([seed]))
    return export_log(add_references(jobs)[0]().simulation)

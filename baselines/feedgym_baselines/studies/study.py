"""The definition of a study: every policy, in every variant of the settings, on every seed."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from feedgym import Scenario, make_scenario
from feedgym.api.simulation import check_period
from feedgym.api.utils import check_limit, format_unknown_name
from feedgym_baselines.evaluation.jobs import RunJob, create_jobs
from feedgym_baselines.evaluation.validation import check_not_overridden, check_policy, list_seeds
from feedgym_baselines.policies.adapters.conversion import label_policies
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.registry import PAPER_POLICIES, make_policy
from feedgym_baselines.reports.descriptions import describe_policy
from feedgym_baselines.studies.recording import record_run

MAX_RUNS = 100_000
MAX_VARIANTS = 2_000
DEFAULT_VARIANT = "default"

# Settings that affect only these candidate generators and features, which a policy may not use.
_AFFECTED_INPUTS = {
    "neighbours": {"user_cf", "similar_followers"},
    "recent_likers": {"user_cf", "item_cf", "similar_followers"},
    "underexposed_share": {"underexposed"},
    "record_impressions": set(),
}


@dataclasses.dataclass(frozen=True)
class RunKey:
    variant: str
    policy: str
    seed: int
    id: str  # the stem of its file name

    def __str__(self) -> str:
        suffix = "" if self.variant == DEFAULT_VARIANT else f" at {self.variant}"
        return f"{self.policy}{suffix}, seed {self.seed}"


class Study:
    """A full factorial design of policies × settings × seeds. The constructor only validates it.

    Args:
        policies: As in `evaluate`.
        seeds: A count or a list of seeds.
        sweep: A list of values for each swept setting. All combinations are run.
        variants: Named sets of settings, each combined with the sweep.
        baselines: Maps a policy's label to the label that it is compared with.
        title: The title of the report.
        period_days: The length of the periods within which metrics are also measured.
        **settings: The settings that all variants share.
    """

    def __init__(
        self,
        policies: Any,
        seeds: int | Iterable[int] = 10,
        *,
        sweep: Mapping[str, Iterable[Any]] | None = None,
        variants: Mapping[str, Mapping[str, Any]] | None = None,
        baselines: Mapping[str, str] | None = None,
        title: str = "Study",
        period_days: int | None = None,
        **settings: Any,
    ) -> None:
        labelled, self.title = label_policies(policies), title
        grid = _build_variant_grid(settings, variants or {"": {}}, sweep or {})
        seed_count = len(seeds) if isinstance(seeds, Sized) else seeds
        if isinstance(seed_count, int):
            check_limit("runs", len(labelled) * len(grid) * seed_count, MAX_RUNS)
        self.seeds = list_seeds(seeds)
        self.swept = list(sweep or {})
        self.paper_feeds = _find_paper_policies(labelled)
        self.baselines = _assign_baselines(labelled, self.paper_feeds, baselines or {})
        check_not_overridden(labelled.values(), settings)
        self.scenarios, used = {}, set()
        for name, values in grid.items():
            with _prefix_errors(name):
                self.scenarios[name] = scenario = make_scenario(**values)
                check_period(period_days, scenario.settings)
                varied = {key for key in values if values[key] is not settings.get(key)}
                used |= _check_policies(labelled, scenario, varied)
        for key in self.swept:
            if key in _AFFECTED_INPUTS and not _AFFECTED_INPUTS[key] & used:
                raise ValueError(f"sweep.{key} can have no effect on the results of these policies")
        self.policies = list(labelled)
        self.descriptions = {label: describe_policy(policy) for label, policy in labelled.items()}
        self.jobs: dict[RunKey, RunJob] = {}
        record = functools.partial(record_run, period_days)
        for (variant, scenario), label in itertools.product(self.scenarios.items(), labelled):
            source = variant if scenario.has_hooks else None
            arguments = labelled[label], scenario, self.seeds, label
            for job in create_jobs(record, *arguments, source=source, period_days=period_days):
                self.jobs[RunKey(variant, label, job.seed, job.id)] = job
        self.runs = list(self.jobs)


def _build_variant_grid(
    settings: Mapping[str, Any],
    variants: Mapping[str, Mapping[str, Any]],
    sweep: Mapping[str, Iterable[Any]],
) -> dict[str, dict[str, Any]]:
    axes = {}
    for key, values in sweep.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        axes[key] = list(values) if is_list else []
        if not axes[key]:
            raise ValueError(f"sweep.{key} must be a list of one or more values, not {values!r}")
        if any(key in fixed for fixed in (settings, *variants.values())):
            raise ValueError(f"{key} is both swept and set to one value")
    variant_count = len(variants) * math.prod(map(len, axes.values()))
    check_limit("variants", variant_count, MAX_VARIANTS)
    grid: dict[str, dict[str, Any]] = {}
    for (label, variant_settings), *values in itertools.product(variants.items(), *axes.values()):
        swept = dict(zip(axes, values, strict=True))
        parts = [str(label), *(f"{key}={value}" for key, value in swept.items())]
        name = ", ".join(filter(None, parts)) or DEFAULT_VARIANT
        if name in grid:
            raise ValueError(f"the sweep contains {name} twice")
        grid[name] = {**settings, **variant_settings, **swept}
    return grid


@contextlib.contextmanager
def _prefix_errors(variant: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if variant == DEFAULT_VARIANT:
            raise
        raise ValueError(f"at {variant}: {error}") from error


def _check_policies(policies: dict[str, Policy], scenario: Scenario, varied: set[str]) -> set[str]:
    """Validate the policies, and return the candidate generators and features that they use."""
    used = set()
    for label, policy in policies.items():
        effective = check_policy(policy, scenario).scenario
        used |= {*effective.feature_names, *(pool for pool, n in effective.pool_sizes.items() if n)}
        for key in varied & policy.settings.keys():
            if (value := policy.settings[key]) != getattr(scenario.settings, key):
                raise ValueError(f"{key} can have no effect on {label}, which sets it to {value}")
    return used


def _find_paper_policies(policies: dict[str, Policy]) -> dict[str, str]:
    return {
        label: name
        for (label, policy), name in itertools.product(policies.items(), PAPER_POLICIES)
        if make_policy(name) == policy
    }


def _assign_baselines(
    policies: dict[str, Policy], paper_feeds: dict[str, str], overrides: Mapping[str, str]
) -> dict[str, str]:
    """Default to F for a policy that can use the follow graph, else RC, else the first policy."""
    for label in (*overrides, *overrides.values()):
        if label not in policies:
            raise ValueError(f"baselines: {format_unknown_name('policy', label, policies)}")
    labels, matched = {name: label for label, name in paper_feeds.items()}, {}
    for label, policy in policies.items():
        uses_graph = policy.pools is None or any(p.startswith("followed") for p in policy.pools)
        matched[label] = labels.get("F" if uses_graph else "RC", next(iter(policies)))
    matched |= overrides
    return {label: baseline for label, baseline in matched.items() if baseline != label}

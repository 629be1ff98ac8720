"""Conversion of names, functions and trained models to `Policy`."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from feedgym.api.simulation import Observation, to_numeric_action
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.registry import parse_policy


def as_policy(policy: Any) -> Policy:
    if isinstance(policy, str):
        policy = parse_policy(policy)
    if isinstance(policy, type) and issubclass(policy, Policy):
        policy = policy()
    if isinstance(policy, Policy):
        return policy
    # `as_ranker` returns an equivalent that is faster or independent of the population size.
    for owner in (policy, getattr(policy, "policy", policy)):
        if hasattr(owner, "as_ranker"):
            return as_policy(owner.as_ranker())
    if hasattr(policy, "predict"):
        from feedgym_baselines.policies.adapters.models import make_model_policy

        return make_model_policy(policy)
    if not callable(policy):
        raise ValueError(f"a policy is a name, a function or a model with predict, not {policy!r}")
    return FunctionPolicy(policy)


def list_policies(policies: Any) -> list[Any]:
    is_single = isinstance(policies, str) or not isinstance(policies, Iterable)
    return [policies] if is_single else list(policies)


def label_policies(policies: Any) -> dict[str, Policy]:
    """Label one policy, an iterable or a mapping. Duplicate names get a numeric suffix."""
    if isinstance(policies, Mapping):
        labelled = {str(label): as_policy(policy) for label, policy in policies.items()}
    else:
        labelled, counts = {}, Counter[str]()
        for policy in map(as_policy, list_policies(policies)):
            counts[name := str(policy.name)] += 1
            labelled[name if counts[name] == 1 else f"{name} #{counts[name]}"] = policy
    if not labelled:
        raise ValueError("policies is empty: no policy was given")
    return labelled


class FunctionPolicy(Policy):
    """A function that scores the candidates of an observation."""

    _has_propensities = False  # the function may be stochastic

    def __init__(self, function: Callable[[Observation], Any]) -> None:
        self.function = function

    @property
    def name(self) -> str:
        default = getattr(self.function, "__name__", type(self.function).__name__)
        return str(getattr(self.function, "name", None) or default)

    def score(self, obs: Observation) -> Array:
        return to_numeric_action(self.function(obs), obs["mask"].shape)

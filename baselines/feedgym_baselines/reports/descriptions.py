"""Display names and descriptions of metrics, policies and presets."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import feedgym
from feedgym_baselines.policies.adapters.conversion import FunctionPolicy

_HEADINGS = {"top10_share": "Top 10% share", "top1_likes_share": "Top 1% likes share"}
_RUN_METRIC_DESCRIPTIONS = {
    "mean_reward": "The reward per round, averaged over the run.",
    "fallback_share": "The share of feeds for which the policy's own method found nothing, so that "
    "they are wholly its fallback: random items under collaborative filtering.",
}


def format_heading(name: str) -> str:
    """Format `creator_gini` as "Creator Gini"."""
    return _HEADINGS.get(name) or name.replace("_", " ").capitalize().replace("gini", "Gini")


def describe_metric(name: str) -> str:
    if name in feedgym.METRICS:
        return feedgym.describe(name)
    return _RUN_METRIC_DESCRIPTIONS.get(name, "")


def describe_preset(name: str) -> str:
    return feedgym.describe(name)


def describe_policy(policy: Any) -> str:
    """Return the first paragraph of the policy's docstring, ignoring an inherited one."""
    policy = policy.function if isinstance(policy, FunctionPolicy) else policy
    owner = policy if inspect.isroutine(policy) or inspect.isclass(policy) else type(policy)
    text = inspect.cleandoc(owner.__doc__ or "")
    if text.startswith(f"{owner.__name__}("):  # a dataclass's generated docstring
        return ""
    return " ".join(text.split("\n\n")[0].split())


def list_changed_settings(settings: Mapping[str, Any]) -> list[str]:
    """Return a string such as `window = 12` for each setting that differs from the preset."""
    defaults = feedgym.Settings(preset=settings["preset"]).model_dump(mode="json")
    return [f"{name} = {value}" for name, value in settings.items() if value != defaults.get(name)]


def format_number(value: float, format_spec: str = ".3f") -> str:
    """Format `value` with a Unicode minus sign, and NaN as "undefined"."""
    if math.isnan(value):
        return "undefined"
    text = format(value, format_spec)
    if text.startswith("-") and not any(digit in text for digit in "123456789i"):
        text = format(0.0, format_spec)
    return text.replace("-", "−")

"""The user's fixed settings, and their precedence over fitted ones."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from feedgym import Scenario, Settings, make_scenario
from feedgym_baselines.calibration.profile import LogProfile
from feedgym_baselines.calibration.search import ParameterRange, Parameters
from feedgym_baselines.calibration.twin import SettingsByModel

# The fit derives other settings from these, so they cannot be overridden.
_DERIVED_SETTINGS = (
    "n_users", "users", "topology", "rounds_per_day", "activity", "post_probability",
    "lurker_share", "casual_share", "several_reactions", "relevance_response", "comments_are_items",
)  # fmt: skip
_SEARCHED_SETTINGS = (
    "writing_sigma", "casual_post_share", "burst_sigma", "burst_days", "followers_sigma",
    "item_quality_sigma", "item_quality_tail", "author_quality_sigma",
)  # fmt: skip
_REACTION_RATES = ("like_rate", "comment_rate", "share_rate")


class FixedSettings:
    """Fitted settings apply over `preset` or `settings`, and other keywords over both."""

    def __init__(self, overrides: Mapping[str, Any]) -> None:
        self._overrides = dict(overrides)
        base_options = {n: self._overrides.pop(n) for n in ("preset", "settings") if n in overrides}
        for name in _DERIVED_SETTINGS:
            if name in overrides:
                raise ValueError(f"{name} cannot be given: the fit derives it from the log")
        self._base = make_scenario(**base_options).settings
        if self._base.users or self._base.rounds_per_day != 24:
            raise ValueError("calibrate requires settings with rounds_per_day=24 and users=None")
        fixed = {name: value for name, value in overrides.items() if name in _SEARCHED_SETTINGS}
        validated = Settings(**{**self._base.model_dump(), **fixed})
        self._fixed = {name: getattr(validated, name) for name in fixed}
        if self._fixed.get("writing_sigma", 0) is None:
            raise ValueError("writing_sigma must be a number. Omit it to have it fitted")

    def apply_to_profile(self, profile: LogProfile) -> LogProfile:
        if "feed_size" not in self._overrides:
            return profile
        size = Settings(feed_size=self._overrides["feed_size"]).feed_size
        return dataclasses.replace(profile, feed_size=size)

    def select_free(self, ranges: Mapping[str, ParameterRange]) -> dict[str, ParameterRange]:
        return {name: bounds for name, bounds in ranges.items() if name not in self._overrides}

    def apply_to_parameters(self, values: Parameters) -> Parameters:
        """Add the search parameters that the user fixed, since other settings depend on them."""
        return values | self._fixed

    def build_scenario(self, model: Mapping[str, Any], days: int | None = None) -> Scenario:
        """Apply the overrides to `model`. A trial passes `days`, and records no impressions."""
        trial = {"days": days, "record_impressions": False} if days else {}
        # Pass complete settings, since an override may leave a fitted setting without effect.
        fitted = {**self._base.model_dump(), "directed": None, "groups": None, **model}
        settings = Settings(**fitted | self._limit_rates(fitted))
        return make_scenario(settings=settings, **{**self._overrides, **trial})

    def _limit_rates(self, fitted: Mapping[str, Any]) -> Parameters:
        """Scale the fitted reaction rates down to the probability left by the overridden ones."""
        overrides = {name: self._overrides.get(name, 0.0) for name in _REACTION_RATES}
        validated = Settings(**{**fitted, **overrides})
        remainder = max(1 - sum(getattr(validated, name) for name in overrides), 0.0)
        rates = {name: fitted[name] for name in overrides if name not in self._overrides}
        total = sum(rates.values())
        if total <= remainder + 1e-9:
            return {}
        return {name: rate * remainder / total for name, rate in rates.items()}

    def build_variants(self, models: SettingsByModel) -> SettingsByModel:
        """Return each model's settings, except those that equal the preset's in every model."""
        defaults = Settings(preset=self._base.preset).model_dump() | {"preset": "paper"}
        resolved = {name: self.build_scenario(model).settings for name, model in models.items()}
        dumps = {name: settings.model_dump() for name, settings in resolved.items()}
        changed = [key for key in defaults if any(d[key] != defaults[key] for d in dumps.values())]
        return {
            name: {key: dump[key] for key in changed if _has_effect(resolved[name], key, defaults)}
            for name, dump in dumps.items()
        }


def _has_effect(settings: Settings, name: str, defaults: dict[str, Any]) -> bool:
    try:
        settings.check_effect([name], defaults)
    except ValueError:
        return False
    return True

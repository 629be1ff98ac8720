"""The choices that the page offers. Paths and imports come only from the command line."""

import hashlib
from collections.abc import Sequence
from typing import Any

import feedgym
from feedgym import Scenario, make_scenario
from feedgym.api.simulation import GENERATED_TOPOLOGIES
from feedgym_baselines.evaluation.validation import check_policy
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.policies.registry import POLICIES
from feedgym_baselines.reports.descriptions import describe_preset, list_changed_settings
from feedgym_baselines.reports.labels import shorten_labels

NO_OVERRIDE = "as given"  # as a preset, the settings file; as a topology, that of the settings
_GRAPHS = {"barabasi_albert": "Scale-free: a few hubs", "erdos_renyi": "Random: no hubs"}


class ExplorerConfig:
    def __init__(self, policies: Sequence[str], settings: dict[str, Any]) -> None:
        self.policies = {text: as_policy(text) for text in (*policies, *POLICIES)}
        self.policy_labels = shorten_labels(self.policies, 32)
        names = {self.policies[text].name for text in policies}
        self.default_policies = (*policies, *(n for n in ("FP", "F") if n not in names))[:2]

        self._base, self._settings = make_scenario(**settings), settings
        self.default_preset = NO_OVERRIDE if "settings" in settings else self._base.settings.preset
        self.presets = list(dict.fromkeys([*feedgym.PRESETS, self.default_preset]))
        topology_label = "The preset's own"
        if "topology" in settings or self._base.network:
            (topology_label,) = shorten_labels([self._base.settings.topology], 24).values()
        self.topologies = {NO_OVERRIDE: topology_label, **_GRAPHS}
        # Detects a page that was loaded before the server restarted with other options.
        identity = f"{list(self.policies)} {self._base.settings.model_dump_json()}"
        self.digest = hashlib.sha256(identity.encode()).hexdigest()[:16]

        for text in policies:
            check_policy(self.policies[text], self._base)

    def create_scenario(self, preset: str, topology: str) -> Scenario:
        """Settings from the command line override every preset."""
        if preset not in self.presets or topology not in self.topologies:
            raise ValueError(f"preset={preset!r} with topology={topology!r} is not a valid choice")
        if (preset, topology) == (self.default_preset, NO_OVERRIDE):
            return self._base
        settings = dict(self._settings)
        if preset != NO_OVERRIDE:
            settings.pop("settings", None)
            settings["preset"] = preset
        if topology in GENERATED_TOPOLOGIES:
            settings["topology"] = topology
            if self._base.network:
                settings |= {"directed": None, "groups": None}
        return make_scenario(**settings)

    def describe_scenario(self, scenario: Scenario) -> dict[str, Any]:
        """Return a summary of the effective settings, and all their values."""
        settings, values = scenario.settings, scenario.settings.model_dump(mode="json")
        changes = list_changed_settings(values)
        summary = f"{settings.n_users:,} users for {settings.days} days, at {settings.preset}"
        summary += f" with {', '.join(shorten_labels(changes, 60).values())}." if changes else "."
        if self._base.network and not scenario.network:
            user_count = self._base.settings.n_users
            summary += f" These are generated users, not the {user_count:,} of your graph file."
        return {"summary": summary, "preset": describe_preset(settings.preset), "values": values}

"""A scenario: settings plus the graph, user table and user-defined functions they refer to."""

import math
import os
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from feedgym.config import registry
from feedgym.config.presets import PRESETS
from feedgym.config.registry import FEATURES, METRICS, POOLS, get_rank_feature
from feedgym.config.settings import (
    GENERATED_TOPOLOGIES,
    IN_MEMORY_GRAPH,
    IN_MEMORY_TABLE,
    Settings,
    is_stored,
)
from feedgym.data import network as networks
from feedgym.data.network import Network
from feedgym.data.population import Population, read_population
from feedgym.utils.errors import format_unknown_name

if TYPE_CHECKING:
    from feedgym.simulation.feeds import Feeds
    from feedgym.simulation.public_state import PublicState

PoolFunction = Callable[["PublicState"], Any]
TermFunction = Callable[["PublicState"], float]
AttentionModel = Callable[["Feeds", np.random.Generator], Any]
CreatorModel = Callable[["PublicState", np.random.Generator], Mapping[str, Any]]

_RESULT_KEYS = ("episode", "policy", "seed", "fallback_share", "mean_reward", "feeds")


@dataclass(frozen=True)
class Scenario:
    """Everything that defines an episode except its seed. Create one with `make_scenario`."""

    settings: Settings
    network: Network | None = None  # None if generated, because it then depends on the seed
    custom_pools: Mapping[str, PoolFunction] = field(default_factory=dict)
    custom_terms: Mapping[str, TermFunction] = field(default_factory=dict)
    attention_model: AttentionModel | None = None
    population: Population | None = None  # from the setting `users`
    creator_model: CreatorModel | None = None

    @property
    def pool_sizes(self) -> dict[str, int]:
        shares = registry.POOL_RELATIVE_SIZES | dict.fromkeys(self.custom_pools, 1.0)
        k, overrides = self.settings.feed_size, self.settings.pools
        return {pool: overrides.get(pool, math.ceil(share * k)) for pool, share in shares.items()}

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the observation's feature columns."""
        if self.settings.features is not None:
            return self.settings.features
        return (*FEATURES, *map(get_rank_feature, self.custom_pools))

    @property
    def n_groups(self) -> int:
        if self.network:
            return len(self.network.group_labels)
        if self.population and len(self.population.group_labels):
            return len(self.population.group_labels)
        return min(self.settings.communities, self.settings.n_users)

    @property
    def has_hooks(self) -> bool:
        """Whether the scenario has any user-defined function."""
        hooks = self.custom_pools, self.custom_terms, self.attention_model, self.creator_model
        return any(hooks)

    def compute_fingerprint(self) -> str | None:
        """Return a hash of the graph and the user table, whose files may be modified."""
        parts = [
            source.compute_fingerprint() for source in (self.network, self.population) if source
        ]
        return "+".join(parts) or None


def make_scenario(
    scenario: Scenario | None = None,
    *,
    settings: Settings | str | None = None,
    custom_pools: Mapping[str, PoolFunction] | None = None,
    custom_terms: Mapping[str, TermFunction] | None = None,
    creator_model: CreatorModel | None = None,
    fingerprint: str | None = None,
    **changes: Any,
) -> Scenario:
    """Validate the keyword arguments of `make`, `evaluate` and `train`, and load their files.

    Args:
        scenario: A scenario to start from, instead of the preset.
        settings: Settings to start from instead, or their JSON from `Settings.to_json`.
        custom_pools: User-defined candidate generators, by name.
        custom_terms: User-defined metrics and reward terms, by name.
        creator_model: A user-defined model of creator behaviour.
        fingerprint: The expected hash of the graph and user table. A mismatch is rejected.
        **changes: Settings to override.

    Returns:
        The validated scenario.
    """
    if isinstance(settings, str) and settings.lstrip().startswith("{"):
        settings = Settings.from_json(settings)
    _check_arguments(scenario, settings, custom_pools, custom_terms, changes)
    assert not isinstance(settings, str)
    base = scenario or Scenario(settings or Settings())
    previous = base.settings.model_dump() if scenario or settings else {}
    _check_preset(previous, changes)

    network, population, users = base.network, base.population, None
    attention_model = base.attention_model
    if changes.keys() & {"topology", "directed", "groups", "users"}:
        keeps_graph = base.settings.topology == IN_MEMORY_GRAPH and "topology" not in changes
        if population and len(population.group_labels):
            keeps_graph = False  # the graph stores the groups of the replaced user table
        network, population = network if keeps_graph else None, None
    if not isinstance(changes.get("topology", ""), str | os.PathLike):
        network, changes["topology"] = _convert_graph(changes["topology"]), IN_MEMORY_GRAPH
    if not isinstance(changes.get("users"), str | os.PathLike | None):
        users, changes["users"] = changes["users"], IN_MEMORY_TABLE
    if callable(changes.get("attention")):
        attention_model, changes["attention"] = changes["attention"], "custom"

    resolved = Settings(**{**previous, **changes})
    if previous:
        resolved.check_effect(changes, previous)
    if resolved.topology in (*GENERATED_TOPOLOGIES, IN_MEMORY_GRAPH):
        for name in ("directed", "groups"):
            if changes.get(name) is not None:
                raise ValueError(f"{name} needs a graph file, but topology={resolved.topology!r}")
    if resolved.topology not in GENERATED_TOPOLOGIES:
        network = network or _read_network(resolved)
    if resolved.users and not population:
        if users is None and resolved.users == IN_MEMORY_TABLE:
            raise ValueError("users='table' refers to a DataFrame: pass it as users")
        population, network = read_population(resolved.users if users is None else users, network)
    if source := network or population:
        count, kind = len(source.ids), "graph" if network else "table"
        if "n_users" in changes and resolved.n_users != count:
            raise ValueError(f"n_users is {resolved.n_users}, but the {kind} has {count} users")
        resolved = Settings(**{**resolved.model_dump(), "n_users": count})

    result = Scenario(
        resolved,
        network,
        dict(base.custom_pools if custom_pools is None else custom_pools),
        dict(base.custom_terms if custom_terms is None else custom_terms),
        attention_model if resolved.attention == "custom" else None,
        population,
        creator_model or base.creator_model,
    )
    _check_scenario(result, changes)
    if fingerprint and fingerprint != result.compute_fingerprint():
        raise ValueError("fingerprint mismatch: the graph or the user table has changed")
    return result


def _check_preset(previous: dict[str, Any], changes: dict[str, Any]) -> None:
    """A preset supplies only missing values, so it cannot change complete settings."""
    name = changes.get("preset", previous.get("preset"))
    if previous and name != previous["preset"]:
        raise ValueError(f"preset cannot change to {name!r}: the settings are already complete")
    values = PRESETS.get(name, {}) if isinstance(name, str) else {}
    if values and is_stored(changes) and all(changes.get(k, v) != v for k, v in values.items()):
        raise ValueError(f"preset={name!r} can have no effect: all of its values are overridden")


def _check_arguments(
    scenario: Any, settings: Any, custom_pools: Any, custom_terms: Any, changes: dict[str, Any]
) -> None:
    """Reject common argument mistakes, with a message that gives the fix."""
    if scenario is not None and settings is not None:
        raise ValueError("pass scenario or settings, not both")
    if not isinstance(scenario, Scenario | None):
        raise ValueError("scenario must come from make_scenario; pass a Settings as settings")
    if not isinstance(settings, Settings | None):
        raise ValueError("settings must be a feedgym.Settings; unpack a dict with ** instead")
    if "seed" in changes:
        raise ValueError("seed is not a setting: pass seed to reset, or seeds to evaluate")
    for kind, functions, name in (
        ("custom_pools", custom_pools, "pools"),
        ("custom_terms", custom_terms, "reward"),
    ):
        if not isinstance(functions, Mapping | None):
            raise ValueError(f"{kind} must be a dict from names to functions")
        if isinstance(changes.get(name), Mapping) and any(map(callable, changes[name].values())):
            raise ValueError(f"{name} takes numbers; functions go in {kind}")


def _convert_graph(graph: Any) -> Network:
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        text = reprlib.repr(graph)
        raise ValueError(f"topology must be a name, a path or a NetworkX graph, not {text}")
    return networks.from_graph(graph)


def _read_network(settings: Settings) -> Network:
    from feedgym.data.graphs import read_network

    if settings.topology == IN_MEMORY_GRAPH:
        raise ValueError("topology='graph' refers to a NetworkX graph: pass it as topology")
    if not os.path.exists(os.path.expanduser(settings.topology)):
        message = format_unknown_name("topology", settings.topology, GENERATED_TOPOLOGIES)
        raise ValueError(f"{message} (and no file has that name)")
    return read_network(settings.topology, settings.directed, settings.groups)


def _check_scenario(scenario: Scenario, changes: dict[str, Any]) -> None:
    settings = scenario.settings
    for kind, functions, reserved_names in (
        ("custom_pools", scenario.custom_pools, POOLS),
        ("custom_terms", scenario.custom_terms, METRICS),
    ):
        for name, function in functions.items():
            if not isinstance(name, str) or not name.isidentifier():
                raise ValueError(f"{kind}: the name {name!r} is not an identifier")
            if name in reserved_names or name in _RESULT_KEYS:
                raise ValueError(f"{kind}: the name {name!r} is reserved")
            if not callable(function):
                raise ValueError(f"{kind}: {name!r} must be a function, not {function!r}")
    for pool in settings.pools:
        if pool not in scenario.pool_sizes:
            raise ValueError(format_unknown_name("pool", pool, scenario.pool_sizes))
    if not any(scenario.pool_sizes.values()):
        raise ValueError("pools: every size is 0, so there are no candidates to rank")
    if settings.attention == "custom" and scenario.attention_model is None:
        raise ValueError("attention is 'custom': pass the function itself as attention")
    if scenario.creator_model and not callable(scenario.creator_model):
        raise ValueError(f"creator_model must be a function, not {scenario.creator_model!r}")
    if scenario.creator_model and not (settings.creator_churn or settings.bait_share):
        raise ValueError("creator_model needs creator_churn=True, or bait_share")
    known_features = (*registry.ALL_FEATURES, *map(get_rank_feature, scenario.custom_pools))
    for index, name in enumerate(scenario.feature_names):
        if name not in known_features:
            raise ValueError(format_unknown_name("feature", name, known_features))
        if name in scenario.feature_names[:index]:
            raise ValueError(f"features lists {name!r} twice")
    if scenario.population:
        scenario.population.validate(settings)
        names = changes.keys() & {"communities", "minority_share"}
        if names and len(scenario.population.group_labels) and not is_stored(changes):
            raise ValueError(f"{min(names)} can have no effect: the user table defines the groups")
    if scenario.n_groups == 1 and not is_stored(changes):
        for name in ("homophily", "home_topic_weight"):
            default = Settings.model_fields[name].default
            if name in changes and getattr(settings, name) != default:
                raise ValueError(f"{name} can have no effect here: it needs two groups or more")

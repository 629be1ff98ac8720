"""Select the hooks that a scenario's generators, features, metrics and mechanisms require."""

import numpy as np

from feedgym.config.registry import METRICS, POOLS, get_rank_feature
from feedgym.config.scenario import Scenario
from feedgym.config.settings import MECHANISM_ORDER
from feedgym.engine.state import registry as declared
from feedgym.engine.state.hooks import Hook, install_hooks
from feedgym.engine.state.mechanism import MECHANISM_HOOKS
from feedgym.engine.state.simulation_state import SimulationState


def select_hooks(scenario: Scenario) -> list[Hook]:
    """Return the hooks, each after those that it requires."""
    sizes, names = scenario.pool_sizes, scenario.feature_names
    roots = [
        *(declared.GENERATORS[pool].hook for pool in POOLS if sizes[pool]),
        *([declared.build_feature_hook(names)] if declared.FEATURES.keys() & names else []),
        *(declared.METRICS[name].hook for name in METRICS),
    ]
    required = [each for hook in roots for each in hook.list_with_requirements()]
    entries = sorted(MECHANISM_HOOKS, key=lambda entry: MECHANISM_ORDER.index(entry.mechanism))
    mechanism_hooks = [
        each
        for entry in entries
        if entry.when(scenario.settings) and (entry.extends is None or entry.extends in required)
        for each in entry.hook.list_with_requirements()
    ]
    return list(dict.fromkeys([*mechanism_hooks, *required]))


def configure_state(state: SimulationState, scenario: Scenario) -> None:
    """Write the scenario's generators, feature columns and hooks to a new `state`."""
    names = scenario.feature_names
    enabled = {pool: size for pool, size in scenario.pool_sizes.items() if size}
    columns = {name: column for column, name in enumerate(names)}
    state.generators["size"] = sizes = list(enabled.values())
    state.generators["first_rank"] = starts = np.cumsum(sizes) - sizes
    for (pool, size), start in zip(enabled.items(), starts, strict=True):
        if get_rank_feature(pool) in columns:
            ranks = state.ranks[start : start + size]
            ranks["feature"] = columns[get_rank_feature(pool)]
            ranks["value"] = 1 / np.arange(1, size + 1)
    for name, column in columns.items():
        feature = declared.FEATURES.get(name)
        if feature and feature.half_saturation and not feature.is_prescaled:
            state.half_saturations[column :: len(names)] = feature.half_saturation
    state.metric_values = np.zeros(len(METRICS))
    install_hooks(state, select_hooks(scenario))

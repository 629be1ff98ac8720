"""Call custom pools, user models and reward terms, and validate their results."""

import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedgym.config.scenario import AttentionModel, CreatorModel, Scenario
from feedgym.engine.state.constants import NONE
from feedgym.simulation.feeds import Feeds
from feedgym.simulation.public_state import PublicState
from feedgym.utils.array_types import Array
from feedgym.utils.errors import format_unknown_name

# The per-user tables that a creator model may set, each with the setting that enables it.
CREATOR_TRAITS = {"motivation": "creator_churn", "bait_rate": "bait_share"}


def run_custom_pools(scenario: Scenario, state: PublicState) -> tuple[Array, Array]:
    """Return all proposed items, and the (start, end) of each pool's list for each reader."""
    sizes, readers = scenario.pool_sizes, len(state.readers)
    pools = {name: pool for name, pool in scenario.custom_pools.items() if sizes[name]}
    spans, lists, start = np.zeros((len(pools), readers, 2), np.int64), [np.zeros(0, np.int32)], 0
    for span, (name, pool) in zip(spans, pools.items() if readers else (), strict=False):
        items, lengths = _parse_proposal(name, pool(state), state)
        if lengths is None:
            span[:] = start, start + len(items)
        else:
            span[:, 1] = start + np.cumsum(lengths)
            span[:, 0] = span[:, 1] - lengths
        lists.append(items)
        start += len(items)
    return np.concatenate(lists), spans


def _parse_proposal(pool: str, proposed: Any, state: PublicState) -> tuple[Array, Array | None]:
    """Return the items and each reader's list length, or None if all readers share one list."""
    if hasattr(proposed, "__array__") and np.ndim(proposed):  # such as a pandas column
        proposed = np.asarray(proposed)
    elif not isinstance(proposed, list | tuple | range):
        text = reprlib.repr(proposed)
        raise ValueError(f"pool {pool!r} must return a list or an array, not {text}")
    if len(proposed) == 0 or np.ndim(proposed[0]) == 0:
        items = _to_item_ids(pool, proposed, state)
        return items[items >= state.live[0]], None
    if len(proposed) != (readers := len(state.readers)):
        raise ValueError(f"pool {pool!r} returned {len(proposed)} lists for {readers} readers")
    if isinstance(proposed, np.ndarray) and proposed.ndim == 2:
        lengths = np.full(len(proposed), proposed.shape[1])
        return _to_item_ids(pool, proposed.ravel(), state), lengths
    lists = [_to_item_ids(pool, reader_items, state) for reader_items in proposed]
    return np.concatenate(lists), np.array([len(ids) for ids in lists])


def _to_item_ids(pool: str, proposed: Any, state: PublicState) -> Array:
    ids = np.asarray(proposed)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        text = reprlib.repr(proposed)
        raise ValueError(f"pool {pool!r} must return integer item ids, not {text}")
    if ids.size and ids.max() > state.live[-1]:
        raise ValueError(f"pool {pool!r} returned item {ids.max()}, which does not exist")
    return np.maximum(ids.astype(np.int64), NONE).astype(np.int32)


def run_attention_model(model: AttentionModel, feeds: Feeds, rng: np.random.Generator) -> Array:
    shape = feeds.contents.shape
    return _to_probabilities("attention", model(feeds, rng), shape, shape[1:])


def run_creator_model(
    model: CreatorModel, state: PublicState, rng: np.random.Generator
) -> dict[str, Array]:
    traits = model(state, rng)
    if not isinstance(traits, Mapping):
        raise ValueError(f"creator_model must return a dict, not {reprlib.repr(traits)}")
    for name in traits:
        if name not in CREATOR_TRAITS:
            raise ValueError(f"creator_model: {format_unknown_name('trait', name, CREATOR_TRAITS)}")
        if not getattr(state.settings, CREATOR_TRAITS[name]):
            raise ValueError(f"creator_model sets {name}, which needs {CREATOR_TRAITS[name]}")
    shape = state.user_ids.shape
    return {
        name: _to_probabilities(f"creator_model's {name}", traits[name], shape, ())
        for name in traits
    }


def _to_probabilities(source: str, values: Any, *shapes: tuple[int, ...]) -> Array:
    array = np.asarray(values, float)
    if array.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise ValueError(f"{source} returned shape {array.shape}; expected {allowed}")
    if not np.all((array >= 0) & (array <= 1)):
        raise ValueError(f"{source} must return probabilities between 0 and 1")
    return array


def run_custom_terms(scenario: Scenario, state: PublicState) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, term in scenario.custom_terms.items():
        value = term(state)
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise ValueError(f"term {name!r} gave {value!r} in round {state.round}, not a number")
        values[name] = float(value)
    return values

"""The layout of observations and actions, and functions that read and build them."""

import functools
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from feedgym.config.registry import (
    ALL_FEATURES,
    FEATURES,
    HALF_SATURATIONS,
    PLATFORM_FEATURES,
    POOLS,
    READER_FEATURES,
    get_rank_feature,
)
from feedgym.simulation.feeds import Feedback
from feedgym.utils import limits
from feedgym.utils.array_types import Array
from feedgym.utils.errors import format_unknown_name

Observation = dict[str, Array]

BLOCKS = ("features", "mask", "readers", "platform", "retrieval")  # in every observation
ID_BLOCKS = ("reader_ids", "item_ids", "creator_ids", "creator_groups")
_POOL_PREFIX = "pool_"  # followed by a custom pool's name
_DEFAULT_COLUMNS = {name: column for column, name in enumerate(FEATURES)}
_FLOAT, _BOOL = np.dtype(np.float32), np.dtype(np.bool_)
_CODE_COUNT = 2**24  # feature codes may be stored as float32, which is exact below this


class MissingFeatureError(ValueError):
    """The observation lacks the requested feature column."""

    def __init__(self, message: str, feature: str = "") -> None:
        super().__init__(message)
        self.feature = feature


def build_constant_blocks(
    pool_sizes: Mapping[str, int], features: Sequence[str], feed_size: int, neighbours: int
) -> Observation:
    """Return the blocks that describe the configuration to policies, which see only `obs`."""
    custom = {pool: size for pool, size in pool_sizes.items() if pool not in POOLS}
    blocks = {"retrieval": np.array([*(pool_sizes[pool] for pool in POOLS), feed_size, neighbours])}
    for pool, size in custom.items():
        column = [*features, get_rank_feature(pool)].index(get_rank_feature(pool))
        blocks[_POOL_PREFIX + pool] = np.array([column, size])
    if tuple(features) != (*FEATURES, *map(get_rank_feature, custom)):
        blocks["columns"] = np.array([_hash_feature(name) for name in features], np.int64)
    return blocks


def _hash_feature(feature: str) -> int:
    """Return a code that depends only on the name, so it is the same in every release."""
    return zlib.crc32(feature.encode()) % _CODE_COUNT


_CODE_BY_FEATURE = {name: _hash_feature(name) for name in ALL_FEATURES}


class Layout:
    """The shapes of one scenario's observations and actions."""

    def __init__(
        self, rows: int, features: int, constants: Observation, candidates: int, id_slots: int
    ) -> None:
        """`id_slots` is `feed_size` if ids and feedback are observed, and otherwise 0."""
        self.action_shape, self.constants = (rows, candidates), constants
        self._feature_shape = (rows, candidates, features)
        self._reader_shape = (rows, len(READER_FEATURES))
        shapes = [(rows,), *[self.action_shape] * 3, (rows * id_slots, len(Feedback._fields))]
        id_shapes = zip((*ID_BLOCKS, "feedback"), shapes, strict=True)
        self._id_shapes = dict(id_shapes) if id_slots else {}

    def allocate_observation(self) -> Observation:
        """Return new arrays, because RL libraries keep references to earlier observations."""
        obs = {
            "features": np.zeros(self._feature_shape, _FLOAT),
            "mask": np.zeros(self.action_shape, _BOOL),
            "readers": np.zeros(self._reader_shape, _FLOAT),
            "platform": np.zeros(len(PLATFORM_FEATURES), _FLOAT),
        }
        for name, constant in self.constants.items():
            obs[name] = constant.copy()
        for name, shape in self._id_shapes.items():
            obs[name] = padding = np.empty(shape, np.int32)
            padding.fill(-1)
        return obs

    def make_observation_space(self) -> spaces.Dict:
        bounds = dict.fromkeys(self.constants, (0, limits.MAX_CANDIDATES))
        bounds["columns"] = (0, _CODE_COUNT)
        bounds |= dict.fromkeys(self._id_shapes, (-1, limits.MAX_SESSIONS))
        return spaces.Dict(
            {
                name: spaces.Box(*bounds.get(name, (0, 1)), block.shape, block.dtype.type)
                for name, block in self.allocate_observation().items()
            }
        )

    def make_action_space(self) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, self.action_shape, np.float32)

    def to_scores(self, action: Any) -> Array:
        """Return `action` in at least its own precision, so that rounding creates no ties."""
        array = to_numeric_action(action, self.action_shape)
        return np.ascontiguousarray(array, None if array.dtype == _FLOAT else np.float64)


def to_numeric_action(action: Any, shape: tuple[int, ...]) -> Array:
    """Return `action` as a numeric array of `shape`. It may be flattened in row-major order."""
    try:
        array = np.asarray(action)
    except ValueError:
        raise ValueError(f"the action is ragged; its shape must be {shape}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"the action must hold real numbers, not {array.dtype.name} values")
    if array.shape == shape:
        return array
    flat_shape = (math.prod(shape),)
    if array.shape != flat_shape:
        expected = shape if shape == flat_shape else f"{shape}, or {flat_shape} if flattened"
        raise ValueError(f"the action has shape {array.shape}; it must be {expected}")
    return array.reshape(shape)


def get_custom_pools(obs: Mapping[str, Any]) -> list[str]:
    """Return the names of the custom pools in an observation or an observation space."""
    return [key.removeprefix(_POOL_PREFIX) for key in obs if key.startswith(_POOL_PREFIX)]


def _get_constant(obs: Mapping[str, Array], block: str) -> list[int]:
    """Return a constant block, from the first observation if `obs` is a batch."""
    values = obs[block]
    return values[(0,) * (values.ndim - 1)].tolist()


def get_pool_sizes(obs: Mapping[str, Array]) -> dict[str, int]:
    sizes = dict(zip(POOLS, _get_constant(obs, "retrieval"), strict=False))
    return sizes | {
        pool: _get_constant(obs, _POOL_PREFIX + pool)[1] for pool in get_custom_pools(obs)
    }


def feature_names(obs: Mapping[str, Array]) -> tuple[str, ...]:
    """Return the names of an observation's features.

    Args:
        obs: An observation or a batch of observations.

    Returns:
        The name of each column of `obs["features"]`.
    """
    pools = get_custom_pools(obs)
    if "columns" in obs:
        return _decode_features(tuple(_get_constant(obs, "columns")), tuple(pools))
    pools.sort(key=lambda pool: _get_constant(obs, _POOL_PREFIX + pool)[0])
    return (*FEATURES, *map(get_rank_feature, pools))


@functools.lru_cache(256)
def _decode_features(codes: tuple[int, ...], pools: tuple[str, ...]) -> tuple[str, ...]:
    names = {_hash_feature(name): name for name in (*ALL_FEATURES, *map(get_rank_feature, pools))}
    if not names.keys() >= set(codes):
        raise ValueError("the observation's block 'columns' was modified, e.g. by normalization")
    return tuple(names[code] for code in codes)


def get_feature_column(obs: Mapping[str, Array], name: str) -> int:
    if "columns" not in obs and name in _DEFAULT_COLUMNS:
        return _DEFAULT_COLUMNS[name]
    if "columns" in obs and name in _CODE_BY_FEATURE and obs["columns"].ndim == 1:
        codes = obs["columns"].tolist()  # fast path: policies call this in every round
        if _CODE_BY_FEATURE[name] in codes:
            return codes.index(_CODE_BY_FEATURE[name])
    names = feature_names(obs)
    if name in names:
        return names.index(name)
    known = (*ALL_FEATURES, *map(get_rank_feature, get_custom_pools(obs)))
    if name not in known:
        raise MissingFeatureError(format_unknown_name("feature", name, known), name)
    message = f"the observation lacks the feature {name!r}: add it to features"
    raise MissingFeatureError(message, name)


def read_feedback(obs: Mapping[str, Array]) -> Feedback:
    """Read the outcomes of the previous round's feeds.

    Args:
        obs: One observation of an environment with `identities=True`.

    Returns:
        The feedback, with one entry per impression.
    """
    if "feedback" not in obs:
        raise ValueError("the observation has no feedback: set identities=True")
    rows = obs["feedback"]
    return Feedback.from_rows(rows[: np.count_nonzero(rows[:, 1] >= 0)])


def feature(obs: Mapping[str, Array], name: str) -> Array:
    """Select one feature of every candidate.

    Args:
        obs: An observation or a batch of observations.
        name: The name of the feature.

    Returns:
        An array of shape (readers, candidates), after any batch axes.
    """
    return obs["features"][..., get_feature_column(obs, name)]


def unsquash(values: Array, name: str) -> Array:
    """Invert a feature's saturating transform x / (x + half).

    Args:
        values: Observed values of the feature.
        name: The name of the feature.

    Returns:
        The values in their original units.
    """
    if name not in HALF_SATURATIONS:
        raise ValueError(format_unknown_name("squashed feature", name, HALF_SATURATIONS))
    squashed = np.asarray(values, np.float64)
    return HALF_SATURATIONS[name] * squashed / np.maximum(1 - squashed, 2.0**-25)


def action_from_rankings(obs: Mapping[str, Array], rankings: Sequence[Sequence[int]]) -> Array:
    """Convert explicit rankings to an action.

    Args:
        obs: One observation.
        rankings: For each reader, the candidate columns to serve, in rank order.

    Returns:
        Scores that serve exactly these candidates.
    """
    mask = np.asarray(obs["mask"], bool)
    readers = int(np.flatnonzero(mask.any(axis=-1)).max(initial=-1)) + 1
    if mask.ndim != 2 or not readers <= len(rankings) <= len(mask):
        raise ValueError(f"obs must be unbatched, with a ranking for each of {readers} readers")
    action = np.full(mask.shape, -np.inf, np.float32)
    for row, ranking in enumerate(rankings):
        columns = list(ranking)
        valid = set(np.flatnonzero(mask[row]).tolist())
        if not valid.issuperset(columns) or len(set(columns)) < len(columns):
            raise ValueError(f"ranking {row} must list distinct valid candidates, not {columns}")
        action[row, np.array(columns, int)] = np.linspace(1, 0, len(columns))
    return action

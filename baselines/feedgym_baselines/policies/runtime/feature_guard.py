"""A proxy for obs["features"] that rejects reads of undeclared features."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np

from feedgym import feature_names
from feedgym.api.simulation import BLOCKS, MissingFeatureError, Observation, get_ranked_pool
from feedgym.api.utils import Array
from feedgym_baselines.policies.runtime.observation_blocks import is_constant_block
from feedgym_baselines.policies.runtime.observation_subset import get_feature_columns

_COLUMN_CACHE: dict[Any, Array] = {}


class UndeclaredFeatureError(MissingFeatureError):
    """A policy read a feature that its `features` and `pools` exclude."""

    @classmethod
    def for_policy(cls, policy_name: str, feature: str) -> Self:
        remedy = "add it to the policy's `features`"
        if pool := get_ranked_pool(feature):
            remedy = (
                f"add {pool!r} to the policy's `pools`, or add {feature!r} to its `features` to "
                "read the rank without serving that pool"
            )
        problem = f"{policy_name} reads the feature {feature!r}, which it does not declare"
        return cls(f"{problem}: {remedy}", feature)


@dataclasses.dataclass(eq=False)
class DeclaredFeatures:
    """Supports the indexing of the full array, although only declared columns were computed.

    Reading another column raises, where an array would return a wrong value.
    """

    values: Array
    _names: Sequence[str]
    _indices: Array  # for each of `_names`, its column in `values`, or -1
    _policy_name: str
    plain_constants: dict[str, Array]  # the constant blocks that describe `values`

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.values.shape[:-1], len(self._names))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) == 2 and keys[0] is Ellipsis and isinstance(keys[1], int):  # fast path
            index = self._indices.item(keys[1])
            return self.values[..., index if index >= 0 else self._get_indices(keys[1])]
        indexes_all_axes = sum(map(_count_axes, keys)) == self.values.ndim
        if not indexes_all_axes and not any(item is Ellipsis for item in keys):
            return self._wrap_values(self.values[key])
        widths = [_count_axes(k) or (k is Ellipsis and not indexes_all_axes) for k in keys]
        last = np.flatnonzero(widths)[-1]
        before, columns, after = keys[:last], keys[last], keys[last + 1 :]
        if columns is Ellipsis or (isinstance(columns, slice) and columns == slice(None)):
            adds_last_axis = any(item is None for item in after)
            return self.__array__() if adds_last_axis else self._wrap_values(self.values[key])
        indices = self._get_indices(columns)
        if isinstance(columns, slice):
            return self.values[..., indices][(*before, slice(None), *after)]
        return self.values[(*before, indices, *after)]

    def _wrap_values(self, values: Array) -> Self:
        layout = self._names, self._indices, self._policy_name, self.plain_constants
        return type(self)(values, *layout)

    def _get_indices(self, columns: Any) -> Any:
        indices = self._indices[columns]
        if np.any(indices < 0):
            name = str(np.extract(indices < 0, np.array(self._names)[columns])[0])
            raise UndeclaredFeatureError.for_policy(self._policy_name, name)
        return indices

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f'{self._policy_name} uses all of obs["features"], but declares only some features or '
            "pools: read each by feature(obs, name), or declare every one of feedgym.FEATURES"
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("ndim", "dtype"):
            return getattr(self.values, name)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        self.__array__()

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __array__
    __matmul__ = __pow__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = __array__
    __eq__ = __ne__ = __setitem__ = __array__


def remove_guard(obs: Observation) -> Observation:
    """Return the plain observation behind one that a policy's `score` passes to another policy."""
    guard: Any = obs["features"]
    varying = {key: block for key, block in obs.items() if not is_constant_block(key)}
    return varying | guard.plain_constants | {"features": guard.values}


def get_feature_table(obs: Observation, names: tuple[str, ...]) -> tuple[Array, Array]:
    """Return a plain feature array for a kernel, and the column index of each of `names`."""
    if type(obs["features"]) is DeclaredFeatures:
        obs = remove_guard(obs)
    if len(obs) == len(BLOCKS):  # the default layout, so the columns need no lookup
        key: Any = names
    else:
        key = obs["columns"].tobytes() if "columns" in obs else feature_names(obs), names
    if (columns := _COLUMN_CACHE.get(key)) is None:
        columns = _COLUMN_CACHE[key] = get_feature_columns(obs, names)
    return obs["features"], columns


def _count_axes(key: Any) -> int:
    """Return the number of axes that one element of an index tuple consumes."""
    if key is None or key is Ellipsis:
        return 0
    return np.ndim(key) if np.asarray(key).dtype == bool else 1

"""The initial follow graph, generated or converted from a NetworkX graph."""

import functools
import hashlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from feedgym.engine.stages import random_graphs
from feedgym.utils.array_types import Array

if TYPE_CHECKING:
    from feedgym.config.settings import Settings

DEFAULT_ATTACHMENTS = 10
DEFAULT_MEAN_DEGREE = 20


@dataclass(frozen=True, eq=False)
class Network:
    """Users are indexed from 0, in the order of their ids."""

    ids: Array  # (users,)
    ends: Array  # (2 * edges,) follower, followee, follower, followee, ...
    mutual: bool
    groups: Array  # (users,) group indices
    group_labels: Array  # (groups,)

    @property
    def follow_count(self) -> int:
        return len(self.ends) if self.mutual else len(self.ends) // 2

    def count_followers(self) -> Array:
        return np.bincount(self.ends if self.mutual else self.ends[1::2], minlength=len(self.ids))

    def compute_fingerprint(self) -> str:
        """Return a hash that is independent of the order of users and edges in the input."""
        labels = repr((self.ids.tolist(), self.mutual, self.group_labels.tolist())).encode()
        return hashlib.sha256(labels + self.ends.tobytes() + self.groups.tobytes()).hexdigest()


def from_graph(graph: Any) -> Network:
    labels = {id_: _normalize_label(id_, label) for id_, label in graph.nodes(data="group")}
    return from_edges(labels, chain.from_iterable(graph.edges()), graph.is_directed())


def from_edges(users: Mapping[Any, Any], ends: Iterable[Any], directed: bool) -> Network:
    """`users` maps each id to its group label, and `ends` runs follower, followee, follower, ...

    Self-loops and repeated edges are dropped, and the order of users and edges is ignored.
    """
    ids = sort_ids(users)
    if not ids:
        raise ValueError("the graph has no users")
    user_index = {id_: index for index, id_ in enumerate(ids)}
    edges = np.fromiter(map(user_index.__getitem__, ends), np.int64).reshape(-1, 2)
    edges = edges[edges[:, 0] != edges[:, 1]]
    if not directed:
        edges.sort(axis=1)
    codes = np.sort(edges[:, 0] * len(ids) + edges[:, 1])
    distinct = codes[np.diff(codes, prepend=-1) > 0]

    labels = [users[id_] for id_ in ids]
    group_labels = sort_ids(set(labels))
    group_index = {label: index for index, label in enumerate(group_labels)}
    return Network(
        ids=to_id_array(ids),
        ends=np.column_stack(np.divmod(distinct, len(ids))).astype(np.int32).ravel(),
        mutual=not directed,
        groups=np.array([group_index[label] for label in labels], np.int32),
        group_labels=to_id_array(group_labels),
    )


def _normalize_label(user: Any, label: Any) -> Any:
    if label is None or isinstance(label, str | int):
        return label
    if not isinstance(label, Hashable):
        raise ValueError(f"user {user!r} must have one group label, not {label!r}")
    import pandas as pd

    return None if pd.isna(label) else label


def sort_ids(values: Iterable[Any]) -> list[Any]:
    """Sort ints by value, then other ids by repr, so that mixed types have a total order."""
    return sorted(values, key=lambda v: (0, int(v), "") if _is_int(v) else (1, 0, repr(v)))


def _is_int(value: Any) -> bool:
    return isinstance(value, int | np.integer) and abs(int(value)) < 2**63


def to_id_array(values: list[Any]) -> Array:
    return np.fromiter(values, np.int64 if all(map(_is_int, values)) else object, len(values))


def estimate_follow_count(settings: "Settings") -> float:
    if settings.topology == "barabasi_albert":
        return 2 * _get_attachments(settings) * (settings.n_users - _get_attachments(settings))
    if settings.topology == "heavy_tailed":
        return min(settings.mean_followers, settings.n_users - 1) * settings.n_users
    return _get_edge_probability(settings) * settings.n_users * (settings.n_users - 1)


def _get_attachments(settings: "Settings") -> int:
    return settings.attachments or min(DEFAULT_ATTACHMENTS, settings.n_users - 1)


def _get_edge_probability(settings: "Settings") -> float:
    if settings.edge_probability is None:
        return min(1.0, DEFAULT_MEAN_DEGREE / settings.n_users)
    return settings.edge_probability


def draw_groups(settings: "Settings", key: int) -> Array:
    sizes = _compute_community_sizes(settings)
    groups = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    random_graphs.shuffle_array(groups, key)
    return groups


def generate_network(
    settings: "Settings", key: int, ids: Array, groups: Array, labels: Array
) -> Network:
    homophily = settings.homophily
    if settings.topology == "barabasi_albert":
        ends = np.empty(int(estimate_follow_count(settings)), np.int32)
        m = _get_attachments(settings)
        random_graphs.generate_barabasi_albert(groups, m, homophily, key, ends)
    elif settings.topology == "heavy_tailed":
        counts = _compute_follower_counts(settings)
        random_graphs.shuffle_array(counts, key + 1)
        ends = np.empty(2 * counts.sum(), np.int32)
        random_graphs.generate_directed_follows(groups, counts, homophily, key, ends)
    else:
        # More edges are proposed to compensate for those that homophily rejects. If proposing all
        # is insufficient, homophily is reduced: the density takes precedence.
        density = _get_edge_probability(settings)
        cross_share = 1 - float(np.sum((np.bincount(groups) / settings.n_users) ** 2))
        p = density / (1 - homophily * cross_share)
        if p > 1:
            p, homophily = 1.0, (1 - density) / cross_share
        generate = functools.partial(random_graphs.generate_erdos_renyi, groups, p, homophily, key)
        ends = np.empty(generate(np.empty(0, np.int32)), np.int32)  # the first pass only counts
        generate(ends)
    return Network(ids, ends, settings.topology != "heavy_tailed", groups, labels)


def _compute_follower_counts(settings: "Settings") -> Array:
    """Return evenly spaced quantiles of a lognormal, clipped to n_users - 1."""
    from scipy.special import ndtri

    n = settings.n_users
    shares = np.exp(settings.followers_sigma * ndtri((np.arange(n) + 0.5) / n))
    # scales[k] gives the mean if the top k are clipped. The correct k has the largest scale.
    scales = (estimate_follow_count(settings) - np.arange(n) * (n - 1)) / np.cumsum(shares)[::-1]
    return np.minimum(np.rint(shares * scales.max()), n - 1).astype(np.int32)


def _compute_community_sizes(settings: "Settings") -> Array:
    """Return the minority's size, then an even split of the other users. No size is 0."""
    users, others = settings.n_users, min(settings.communities, settings.n_users) - 1
    if others == 0:
        return np.array([users])
    minority = min(max(1, round(settings.minority_share * users)), users - others)
    return np.array([minority, *np.diff(np.arange(others + 1) * (users - minority) // others)])

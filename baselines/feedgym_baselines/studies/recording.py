"""Simulation of one run, reduced to tables whose size is independent of the population."""

import math
from typing import Any

import numpy as np

from feedgym import Act
from feedgym.api.simulation import Network, Simulation
from feedgym.api.utils import Array
from feedgym.metrics import compute_spearman_of_counts
from feedgym_baselines.evaluation.run import Run

NONE = -1
MAX_AGES = 100
MAX_HUBS, MAX_OTHER_NODES, MAX_EDGES = 150, 50, 1000  # the size of the stored subgraph

Table = dict[str, list[Any]]


def record_run(period_days: int | None, run: Run) -> dict[str, Any]:
    """Simulate `run`, and return its final metrics, its metrics by period and its tables."""
    log = _ImpressionLog()
    periods = {"periods": run.simulate_periods(period_days, log.add_round)} if period_days else {}
    simulation = run.simulate(after_round=log.add_round).simulation
    counts, network = simulation.get_counts(), simulation.network
    impressions, is_creator = counts.creator_impressions, counts.is_creator
    degrees = network.count_followers()  # at the start, so that all policies share them
    reach = log.compute_unique_reach(counts.item_creators, len(impressions))
    mean_impressions = impressions.sum() / max(is_creator.sum(), 1)
    return {
        "metrics": run.compute_metrics(),
        **periods,
        "volumes": _count_values(content=counts.item_impressions, creator=impressions[is_creator]),
        "degrees": _sum_by_degree(degrees[is_creator], impressions[is_creator], reach[is_creator]),
        "ages": _compute_reinforcement_by_age(simulation, log),
        **_extract_subgraph(network, degrees, impressions, mean_impressions),
    }


class _ImpressionLog:
    """The served feeds, in 4 bytes per impression."""

    def __init__(self) -> None:
        self.readers: list[Array] = []  # for each round, (feeds,)
        self.feeds: list[Array] = []  # for each round, (feeds, slots)

    def add_round(self, simulation: Simulation) -> None:
        readers, items = simulation.get_served()
        self.readers.append(readers)
        self.feeds.append(items)

    def compute_unique_reach(self, item_creators: Array, user_count: int) -> Array:
        """Return each user's number of distinct viewers, u_a in Eq. 8."""
        feeds = np.concatenate(self.feeds)
        # An empty slot, NONE, indexes the appended entry: a dummy creator whose reach is dropped.
        pairs = np.append(item_creators.astype(np.int64), user_count)[feeds] * user_count
        pairs += np.concatenate(self.readers)[:, None]
        pairs = pairs.ravel()
        pairs.sort()
        distinct = np.concatenate([pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]])
        return np.bincount(distinct // user_count, minlength=user_count)[:user_count]

    def get_impressions(self) -> tuple[Array, Array]:
        """Return the item and the round of each impression."""
        feeds = np.concatenate(self.feeds)
        rounds = np.repeat(np.arange(len(self.feeds), dtype=np.int32), list(map(len, self.feeds)))
        is_filled = feeds != NONE
        return feeds[is_filled], np.broadcast_to(rounds[:, None], feeds.shape)[is_filled]


def _count_values(**impressions: Array) -> Table:
    table: Table = {"entity": [], "volume": [], "count": []}
    for entity, values in impressions.items():
        distinct, counts = np.unique(values, return_counts=True)
        table["entity"] += [entity] * len(distinct)
        table["volume"] += distinct.tolist()
        table["count"] += counts.tolist()
    return table


def _sum_by_degree(degrees: Array, impressions: Array, reach: Array) -> Table:
    distinct, index = np.unique(degrees, return_inverse=True)
    weights = {"creators": None, "volume": impressions, "reach": reach}
    sums = {name: np.bincount(index, w).astype(int).tolist() for name, w in weights.items()}
    return {"degree": distinct.tolist(), **sums}


def _compute_reinforcement_by_age(simulation: Simulation, log: _ImpressionLog) -> Table:
    """Return Eq. 11 at each age, over the items whose whole window lies within the episode.

    Items from a warm-up are excluded, because `log` lacks their earlier impressions.
    """
    from scipy.sparse import csr_array

    counts, window = simulation.get_counts(), simulation.settings.window
    stop = counts.first_live
    start = min(int(counts.created.searchsorted(0)), stop)
    ages = np.unique(np.linspace(1, window - 1, MAX_AGES).round().astype(int))
    row_by_age = np.searchsorted(ages, np.arange(simulation.round), "right").astype(np.int32)

    def count_events_by_age(items: Array, rounds: Array) -> Any:
        """Row i counts each item's events with ages[i - 1] <= age < ages[i]."""
        is_included = (items >= start) & (items < stop)
        items = items[is_included]
        indices = row_by_age[rounds[is_included] - counts.created[items]], items - start
        return csr_array((np.ones(len(items), np.int32), indices), (len(ages) + 1, stop - start))

    interactions = simulation.get_interactions()
    is_vote = np.isin(interactions.act, (Act.LIKE, Act.DISLIKE))
    votes = count_events_by_age(interactions.item[is_vote], interactions.round[is_vote])
    impressions = count_events_by_age(*log.get_impressions())
    early, later = np.zeros(stop - start, np.int64), counts.impressions[start:stop]
    rho = []
    for row in range(len(ages)):
        early += votes[row : row + 1].toarray()[0]
        later -= impressions[row : row + 1].toarray()[0]
        rho.append(compute_spearman_of_counts(early, later))
    return {"age": ages.tolist(), "rho": rho}


def _extract_subgraph(
    network: Network, degrees: Array, impressions: Array, mean_impressions: float
) -> dict[str, Table]:
    """Return the subgraph of the highest-degree users and the most exposed other users."""
    by_degree = np.argsort(-degrees, kind="stable")
    hubs, others = by_degree[:MAX_HUBS], by_degree[MAX_HUBS:]
    most_exposed = others[np.argsort(-impressions[others], kind="stable")[:MAX_OTHER_NODES]]
    users = np.append(hubs, most_exposed)
    rows = np.full(len(degrees), NONE, np.int32)
    rows[users] = np.arange(len(users))
    edges = rows[network.ends].reshape(-1, 2)
    edges = edges[(edges != NONE).all(axis=1)]
    edges = edges[:: max(1, math.ceil(len(edges) / MAX_EDGES))]
    ids = [id_ if isinstance(id_, int) else str(id_) for id_ in network.ids[users].tolist()]
    return {
        "nodes": {
            "user": ids,
            "degree": degrees[users].tolist(),
            "volume": impressions[users].tolist(),
            "relative_volume": (impressions[users] / (mean_impressions or 1)).tolist(),
        },
        "ties": {"follower": edges[:, 0].tolist(), "followee": edges[:, 1].tolist()},
    }

"""The episode so far as pandas tables and a NetworkX graph, with the original user ids."""

import networkx as nx
import numpy as np
import pandas as pd

from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.tables import SLOT
from feedgym.simulation.episode import Simulation
from feedgym.simulation.subsets import get_user_totals


def export_contents(simulation: Simulation) -> pd.DataFrame:
    """Return a row for every post and comment, except those that expired in the warm-up."""
    state, totals = simulation.state, simulation.state.totals
    items = state.items[: totals["items"]]
    interactions = state.item_counts[: len(items)]
    counts = {kind: interactions[kind] for kind in ("likes", "dislikes", "comments", "shares")}
    return _make_table(
        content=np.arange(len(items)),
        creator=simulation.network.ids[state.item_creators[: len(items)]],
        round=items["round"],
        parent=items["parent"],
        topic=items["topic"],
        live=np.arange(len(items)) >= totals["first_live"],
        impressions=items["impressions"],
        popularity=state.popularity[: len(items)],
        **counts,
        early_reactions=items["early_reactions"],
        later_impressions=items["later_impressions"],
        quality=np.log(items["quality_odds"]),
    )[int(totals["first_counted"]) :]


def export_users(simulation: Simulation) -> pd.DataFrame:
    network, columns = simulation.network, get_user_totals(simulation)
    del columns["feeds"], columns["relevance"]
    columns["group"] = network.group_labels[columns["group"]]
    interests = list(map(tuple, np.sort(columns["interests"]).tolist()))
    return _make_table(user=network.ids, **columns | {"interests": interests})


def export_creators(simulation: Simulation) -> pd.DataFrame:
    """Return a row for every user who has created an item."""
    table = export_users(simulation).rename(columns={"user": "creator"})
    return table[table["contents"] > 0].reset_index(drop=True)


def export_impressions(simulation: Simulation) -> pd.DataFrame:
    """Return a row for every filled slot of every feed."""
    if not simulation.settings.record_impressions:
        raise ValueError("impressions are recorded only with the setting record_impressions=True")
    rounds, ids = simulation.recorded_slots, simulation.network.ids
    slots = np.concatenate([np.zeros((0, simulation.settings.feed_size), SLOT), *rounds])
    feed, position = np.nonzero(slots["item"] != NONE)
    slots = slots[feed, position]
    return _make_table(
        round=np.repeat(np.arange(len(rounds)), np.fromiter(map(len, rounds), int))[feed],
        reader=ids[slots["reader"]],
        position=position + 1,
        content=slots["item"],
        creator=ids[slots["creator"]],
        examined=slots["examined"],
        outcome=pd.Categorical.from_codes(slots["kind"], [kind.name.lower() for kind in Act]),
        relevance=slots["relevance"],
    )


def export_follows(simulation: Simulation) -> pd.DataFrame:
    """Return a row for each current follow edge."""
    ids, users = simulation.network.ids, simulation.state.users
    counts = users["following"]
    indices = np.repeat(users["follows_start"] - (np.cumsum(counts) - counts), counts)
    followed = ids[simulation.state.follows[indices + np.arange(counts.sum())]]
    return _make_table(follower=np.repeat(ids, counts), followed=followed)


def export_graph(simulation: Simulation) -> nx.DiGraph:
    """Return the current follow graph: an edge u→v means that u follows v."""
    network, edges, graph = simulation.network, export_follows(simulation), nx.DiGraph()
    labels = network.group_labels[network.groups].tolist()
    graph.add_nodes_from(
        (id_, {"group": label}) for id_, label in zip(network.ids.tolist(), labels, strict=True)
    )
    graph.add_edges_from(zip(edges["follower"].tolist(), edges["followed"].tolist(), strict=True))
    return graph


def _make_table(**columns: object) -> pd.DataFrame:
    """Widen int32 columns to int64, so that sums and products do not overflow."""
    table = pd.DataFrame(columns)
    return table.astype(dict.fromkeys(table.select_dtypes("int32").columns, "int64"))

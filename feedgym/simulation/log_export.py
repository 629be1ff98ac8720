"""Export a simulated episode as a `Log`, the format of real platform data."""

import numpy as np
import pandas as pd

from feedgym.config.registry import Act
from feedgym.data.log import Log
from feedgym.data.summary_statistics import KINDS
from feedgym.simulation.episode import Simulation
from feedgym.utils.array_types import Array

_START = np.datetime64("2024-01-01", "us")
_DAY_SECONDS = 86_400


def export_log(simulation: Simulation, *, follows: bool = True) -> Log:
    """Return the posts so far and their interactions, with impressions if recorded.

    A log has no warm-up, and its comments are not posts. Interactions with those items and their
    impressions are counted in `absent`.
    """
    counts, events = simulation.get_counts(), simulation.get_interactions()
    ids, clock = simulation.network.ids, _Clock(simulation)
    is_logged = counts.is_post & (counts.created >= 0)
    posted = clock.draw_times(counts.created)
    posts = {"post": np.arange(len(posted)), "author": ids[counts.item_creators], "time": posted}
    tables = {"posts": _make_table(posts, is_logged)}

    kinds = np.zeros(len(Act), np.int8)
    kinds[[Act[kind.upper()] for kind in KINDS]] = range(len(KINDS))
    interactions = {
        "post": events.item,
        "user": pd.array(ids).take(events.user, allow_fill=True),  # null if from outside
        "time": np.maximum(clock.draw_times(events.round, events.user), posted[events.item]),
        "kind": pd.Categorical.from_codes(kinds[events.act], KINDS),
        "date_only": np.zeros(len(events.item), bool),
    }
    tables["reactions"] = _make_table(interactions, is_logged[events.item])
    absent = {"reactions": np.count_nonzero(~is_logged[events.item] & (events.round >= 0))}

    if simulation.settings.record_impressions or follows:
        from feedgym.simulation import dataframes  # imports NetworkX
    if simulation.settings.record_impressions:
        shown = dataframes.export_impressions(simulation)
        readers = pd.Index(ids).get_indexer(shown["reader"])
        times = clock.draw_times(shown["round"].to_numpy(), readers)
        columns = {"post": shown["content"], "user": shown["reader"], "time": times}
        kept = is_logged[shown["content"]]
        tables["impressions"] = _make_table({**columns, "slot": shown["position"]}, kept)
        absent["impressions"] = np.count_nonzero(~kept)
    if follows:
        tables["follows"] = dataframes.export_follows(simulation)
    return Log(**tables, absent={name: int(count) for name, count in absent.items() if count})


class _Clock:
    """Assigns events a time within their round, determined by the episode's seed."""

    def __init__(self, simulation: Simulation) -> None:
        self._rng = np.random.default_rng(simulation.key)
        self._round_seconds = _DAY_SECONDS / simulation.settings.rounds_per_day
        self._by_user = self._rng.random(len(simulation.network.ids))
        self._by_round = self._rng.random(simulation.round + 1)

    def draw_times(self, rounds: Array, readers: Array | None = None) -> Array:
        """All events of one feed have the same time."""
        fraction = self._rng.random(len(rounds))
        if readers is not None:
            feed_fraction = (self._by_user[readers] + self._by_round[rounds.clip(0)]) % 1
            fraction = np.where(readers >= 0, feed_fraction, fraction)
        return _START + ((rounds + fraction) * self._round_seconds).astype("timedelta64[s]")


def _make_table(columns: dict, rows: Array) -> pd.DataFrame:
    columns["time"] = pd.DatetimeIndex(columns["time"], tz="UTC")
    return pd.DataFrame(columns)[rows].reset_index(drop=True)

from typing import Any

from feedgym.engine.lowlevel.jit import Record
from feedgym.engine.lowlevel.ranking import pack_key
from feedgym.engine.retrieval.generators import build_timeline
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase, hook
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import get_followees, get_round_interactions


class Shares(Mechanism):
    """A share adds an item to the timelines of the sharer's followers.

    It is ordered just behind the newest item at the time of the share, and keeps its creator.
    """


def _has_shares(settings: Any) -> bool:
    return bool(settings.share_rate if settings.several_reactions else settings.share_probability)


declare_table("last_share", "i4", "users", start=NONE)  # interaction


@hook(Phase.RECORD)
def link_shares(state: SimulationState) -> None:
    for share_index in get_round_interactions(state):
        share = state.interactions[share_index]
        if share.kind == Act.SHARE:
            share.previous_by_user = state.last_share[share.user]
            share.newest_item = state.totals.items
            state.last_share[share.user] = share_index


@Shares.hook(Phase.RETRIEVE, when=_has_shares, requires=[link_shares], extends=build_timeline)
def add_shared_items(state: SimulationState, reader: Record) -> None:
    """Add followees' shares to the timeline. An item appears once, at its latest arrival."""
    totals, count = state.totals, state.list_lengths.timeline
    followed, arrival = get_followees(state, reader.user), state.item_scores
    for index in range(len(followed)):
        share_index = state.last_share[followed[index]]
        while share_index >= totals.first_live_interaction:
            share = state.interactions[share_index]
            item, creator = share.item, state.item_creators[share.item]
            if item >= totals.first_live and creator != reader.user:
                state.timeline[count] = item
                count += (arrival[item] == 0) & (state.followed_by[creator] != reader.session)
                arrival[item] = max(arrival[item], share.newest_item)
                state.items[item].shared_to = reader.session
            share_index = share.previous_by_user
    for position in range(count):
        item = state.timeline[position]
        state.arrivals[position], arrival[item] = pack_key(max(arrival[item], item + 1), item), 0
    state.list_lengths.timeline = count

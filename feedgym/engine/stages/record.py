"""Simulate readers' interactions, record them and the impressions, and advance the round."""

import math

import numpy as np

from feedgym.engine.lowlevel.concentration import increment_above, safe_divide
from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.jit import Record, inlined, kernel
from feedgym.engine.lowlevel.rng import Stream, draw_integer, draw_normal, draw_uniform
from feedgym.engine.lowlevel.simd import load, shift_lanes, store
from feedgym.engine.metrics.reinforcement import record_expired_item
from feedgym.engine.stages.activate import get_session_key
from feedgym.engine.stages.prefetching import prefetch_for_recording
from feedgym.engine.state.constants import ENGAGEMENTS, NEVER, NONE, Act
from feedgym.engine.state.growth import needs_growth
from feedgym.engine.state.hooks import Phase, run_hooks, run_reader_hooks
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import get_feed, get_round, get_round_sessions

RESPONSE_RATE_WEIGHT = 0.2  # of an exponential moving average over about five feeds
IS_ENGAGEMENT = np.isin(np.arange(len(Act)), ENGAGEMENTS)

declare_table(
    "exposure_decay", "f8", start=lambda sizes: math.exp(-1 / sizes.settings.exposure_memory)
)
declare_table(
    "exposure_gain", "f8"
)  # scales daily exposure to recent exposure; see SimulationBuilder


@kernel
def respond_and_record(address: int) -> bool:
    """Return whether a table must grow before the next round."""
    state = get_state(address)
    totals = state.totals
    totals.round_items = totals.round_creators = 0
    for row in range(totals.readers):
        reader = state.readers[row]
        prefetch_for_recording(state, row)
        reader.skipped = draw_uniform(reader.key, Stream.SKIP, 0) < state.settings.skip_probability
        reader.has_target = False
        if reader.length and not reader.skipped:
            run_reader_hooks(state, Phase.EXAMINE, reader)
            run_reader_hooks(state, Phase.RESPOND, reader)
        _record_feed(state, reader)
        _record_impressions(state, reader)
        _record_interactions(state, reader)
    run_hooks(state, Phase.RECORD)
    totals.first_new = totals.items
    for index in get_round_sessions(state):
        session = state.sessions[index]
        totals.requests += session.requests_feed
        state.users[session.user].requests += session.requests_feed
        if session.kind == Act.POST or session.kind == Act.COMMENT:
            _publish_item(state, session)
    run_hooks(state, Phase.PUBLISH)
    _end_round(state)
    return needs_growth(state)


@inlined
def _record_feed(state: SimulationState, reader: Record) -> None:
    """Update the reader's history and accumulators."""
    totals, user, feed = state.totals, state.users[reader.user], get_feed(state, reader.session)
    for position in range(len(feed)):
        feed[position] = state.slots[reader.row, position].item
    state.sessions[reader.session].previous_feed = user.last_feed
    user.last_feed, user.last_read = reader.session, totals.round
    totals.relevance += reader.relevance
    user.feed_relevance += reader.relevance
    user.feeds += 1
    fillable = min(len(feed), totals.items - totals.first_live - reader.own_items)
    for position in range(reader.length, fillable):
        user.empty_slots += 1
        totals.empty_slots += 1
        totals.empty_exposure += state.position_weights[position]

    totals.viewers += user.items_shown == 0 and reader.length > 0
    totals.diversity -= _compute_diversity(user)
    for position in range(reader.length):
        topic = state.items[feed[position]].topic
        user.topic_squares += increment_above(state.topics_shown[reader.user], topic)
    user.items_shown += reader.length
    totals.diversity += _compute_diversity(user)


@inlined
def _compute_diversity(user: Record) -> float:
    """Return the probability that two impressions, sampled with replacement, differ in topic."""
    pairs = float(user.items_shown) * user.items_shown
    return safe_divide(pairs - user.topic_squares, pairs)


@inlined
def _record_impressions(state: SimulationState, reader: Record) -> None:
    """Update the impression counts and exposure of items and creators."""
    totals, now, late_age = state.totals, state.totals.round, state.settings.reinforcement_age
    for position in range(reader.length):
        slot, weight = state.slots[reader.row, position], state.position_weights[position]
        user = slot.creator
        item, creator = state.items[slot.item], state.users[user]
        totals.item_squares += increment_above(state.items_above, item.impressions)
        totals.creator_squares += increment_above(state.creators_above, state.impressions[user])
        item.impressions += 1
        state.impressions[user] += 1
        totals.item_maximum = max(totals.item_maximum, item.impressions)
        totals.creator_maximum = max(totals.creator_maximum, state.impressions[user])
        item.later_impressions += now - item.round >= late_age
        totals.later_impressions += now - item.round >= late_age
        totals.round_items += item.last_shown != now
        totals.round_creators += creator.last_shown != now
        item.last_shown = creator.last_shown = now

        state.exposure[user] += weight
        state.groups[creator.group].exposure += weight
        totals.exposure += weight
        creator.recent_exposure += weight * state.exposure_gain
        expected = slot.prior * slot.examined
        item.expected += expected
        creator.expected += expected
        state.evidence.expected += expected
    totals.impressions += reader.length


@inlined
def _record_interactions(state: SimulationState, reader: Record) -> None:
    session, user, engaged = state.sessions[reader.session], state.users[reader.user], False
    session.kind = Act.NOTHING
    for position in range(reader.length):
        slot = state.slots[reader.row, position]
        if slot.kind == Act.NOTHING:
            continue
        append_interaction(state, reader.user, slot.item, slot.kind)
        if IS_ENGAGEMENT[slot.kind]:
            engaged, creator = True, state.users[slot.creator]
            state.items[slot.item].engagements += 1
            creator.engagements += 1
            creator.lifetime_engagements += 1
            user.engagements_given += 1
            state.totals.engagements += 1
            state.evidence.engagements += 1
        if slot.kind == Act.COMMENT and state.settings.comments_are_items:
            session.kind, session.parent = Act.COMMENT, slot.item
    user.response_rate += RESPONSE_RATE_WEIGHT * (engaged - user.response_rate)


@inlined
def append_interaction(state: SimulationState, user: int, item_id: int, kind: int) -> None:
    settings, totals, item = state.settings, state.totals, state.items[item_id]
    interaction = state.interactions[totals.interactions]
    interaction.user, interaction.item, interaction.kind = user, item_id, kind
    totals.interactions += 1
    counts = state.item_counts[item_id]
    counts.comments += kind == Act.COMMENT
    counts.likes += kind == Act.LIKE
    counts.dislikes += kind == Act.DISLIKE
    counts.shares += kind == Act.SHARE
    state.popularity[item_id] += kind != Act.COMMENT or settings.count_comments
    if kind == Act.LIKE or kind == Act.DISLIKE:
        item.early_reactions += totals.round - item.round < settings.reinforcement_age


@inlined
def _publish_item(state: SimulationState, session: Record) -> None:
    totals, creator = state.totals, state.users[session.user]
    item, key = state.items[totals.items], get_session_key(state, session.user)
    state.item_creators[totals.items] = session.user
    item.round, item.parent = totals.round, session.parent
    if session.kind == Act.COMMENT:
        item.topic = state.items[session.parent].topic
    else:
        interest = draw_integer(key, Stream.TOPIC, 0, state.interests.shape[1])
        item.topic = state.interests[session.user, interest]
    quality = np.float32(state.settings.item_quality_sigma * draw_normal(key, Stream.QUALITY))
    item.quality_odds = math.exp(creator.quality + quality)
    state.shown_to[totals.items] = item.shared_to = item.last_like = NONE
    item.last_shown, latest = NEVER, state.latest_items[session.user]
    state.previous_by_creator[totals.items] = previous = latest[0]
    store(latest, 0, shift_lanes(load(latest, 0), np.int32(totals.items)))
    state.previous_in_topic[totals.items] = state.last_in_topic[item.topic]
    state.last_in_topic[item.topic] = totals.items
    totals.items += 1
    totals.live_creators += previous < totals.first_live
    totals.creators += creator.item_count == 0
    creator.item_count += 1
    state.merit[session.user] = creator.merit


@inlined
def _end_round(state: SimulationState) -> None:
    settings, totals = state.settings, state.totals
    totals.feeds += totals.readers
    for row in range(len(state.generators)):
        state.generators[row].empty += state.generators[row].empty_in_round
    # Eq. 5 counts this round's new items in the active catalogue.
    live_items = totals.items - totals.first_live
    totals.round_content_coverage = safe_divide(totals.round_items, live_items)
    totals.round_creator_coverage = safe_divide(totals.round_creators, totals.live_creators)

    totals.round += 1
    get_round(state, totals.round).first_interaction = totals.interactions
    first_round = -settings.warm_up_days * settings.rounds_per_day
    oldest = max(first_round, totals.round - settings.window + 1)
    totals.first_live_session = get_round(state, oldest).first_session
    totals.first_live_interaction = get_round(state, oldest).first_interaction
    while totals.first_live < totals.items and state.items[totals.first_live].round < oldest:
        record_expired_item(state, state.items[totals.first_live])
        creator = state.item_creators[totals.first_live]
        totals.live_creators -= state.latest_items[creator, 0] == totals.first_live
        totals.first_live += 1
    if totals.round % settings.rounds_per_day == 0:
        for index in range(len(state.users)):
            if state.users[index].item_count:
                state.users[index].recent_exposure *= state.exposure_decay
        run_hooks(state, Phase.END_OF_DAY)

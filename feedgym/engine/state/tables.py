"""The tables that the stages share. Generators, features and mechanisms declare their own.

Items, sessions and interactions are append-only, and each links to an earlier one of its type. So a
user's live items are a linked list, traversed until the first expired one.

A *mark* on an item or a user is valid while it equals the current reader's session index, so marks
never need clearing.
"""

import numpy as np

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.simd import LANES, count_greater, load, store
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.simulation_state import (
    SimulationState,
    Sizes,
    declare_table,
    make_record_dtype,
)
from feedgym.utils.array_types import Array

USER = make_record_dtype(
    engagements="i4",  # likes, comments and shares received
    followers="i4",
    group="i4",
    recent_exposure="f4",  # an exponential moving average, where 1 is an equal share
    lifetime_engagements="i4",  # including the warm-up
    expected="f4",  # expected engagements at average quality
    last_shown="i4",  # round
    item_count="i4",
    follows_start="i4",  # followees are follows[follows_start : follows_start + following]
    following="i4",
    max_following="i4",
    last_feed="i4",  # session
    last_read="i4",  # round
    items_shown="i4",  # to this user
    topic_squares="i8",  # the sum of squares of this user's row of topics_shown
    response_rate="f4",
    empty_slots="i4",  # of this user's feeds, though enough live items existed
    requests="i4",  # feeds, including those missed through absence
    feeds="i4",
    engagements_given="i4",
    feed_relevance="f8",  # summed over this user's feeds
    unwritten="i4",  # items abandoned for lack of motivation
    quality="f8",  # hidden
    merit="f8",  # hidden
    activity="f8",  # hidden: the sampling weight
)

ITEM = make_record_dtype(
    round="i4",
    topic="i4",
    impressions="i4",
    shared_to="i4",  # a mark: a followee of the reader has shared it
    expected="f4",  # as for users
    engagements="i4",
    quality_odds="f8",  # hidden: exp(creator quality + item quality)
    later_impressions="i4",  # from reinforcement_age on
    last_shown="i4",  # round
    early_reactions="i4",  # before reinforcement_age
    last_like="i4",  # interaction
    parent="i4",  # the item that this one comments on
)

ROUND = make_record_dtype(first_session="i8", first_interaction="i8")

# One active user in one round.
SESSION = make_record_dtype(
    user="i4",
    previous_feed="i4",  # the session of this user's previous feed
    kind="i1",  # the intent; after the round, POST or COMMENT if an item was created
    abandoned="i1",  # the post or comment that was abandoned for lack of motivation
    is_absent="?",  # through churn
    requests_feed="?",  # true also if absent
    parent="i4",  # the item that is commented on
)

# One comment, like, dislike or share.
INTERACTION = make_record_dtype(
    user="i4",  # NONE for a visitor from outside the feed
    item="i4",
    previous_by_user="i4",  # of a share: this user's previous one
    previous_like="i4",  # of the same item
    newest_item="i4",  # at the time of a share: its position in followers' timelines
    kind="i1",
)

# A user who is served a feed in the current round.
READER = make_record_dtype(
    row="u4",  # of the observation
    session="i4",
    user="u4",
    own_items="i4",  # that are live
    key="i8",  # of this session's random draws
    prefetched_feed="i4",  # session: the cursor of prefetching.py
    candidate_count="i4",
    length="i4",  # of the feed, in filled slots
    relevance="f8",  # of the whole feed
    skipped="?",  # ignored the whole feed
    has_target="?",  # selected an item to interact with
)

# An item and its relation to one reader. The flags are 0 or 1.
CANDIDATE = make_record_dtype(
    item="u4",
    creator="u4",
    freshness="f4",  # scales relevance; 1 by default
    interesting="u1",
    followed="u1",
    shown="u1",
)

SLOT = make_record_dtype(
    reader="i4",
    item="i4",
    creator="i4",
    column="i4",
    kind="i1",
    examined="?",
    hidden_odds="f8",  # the unobserved factor on the odds of relevance
    relevance="f8",
    prior="f8",  # the expected relevance at average quality
)

GROUP = make_record_dtype(members="i8", exposure="f8")
ROW = make_record_dtype(start="i8", capacity="i4", size="i4")  # see counters.py
CELL = make_record_dtype(key="i4", count="i4")

TOTALS = make_record_dtype(
    key="i8",  # of the episode's random draws
    round="i8",  # negative in the warm-up
    items="i8",
    interactions="i8",
    first_new="i8",  # the first item created in the last completed round
    first_live="i8",  # item
    first_live_session="i8",
    first_live_interaction="i8",
    first_counted="i8",  # items before this one expired in the warm-up
    cells="i8",  # in use
    readers="i8",  # this round
    served="i8",  # readers of the last completed round
    members="i8",  # users who have joined and whose lifetime has not ended
    present="i8",  # members who have not quit
    creators="i8",
    live_creators="i8",
    # The rest are accumulators for the metrics.
    unwritten="i8",
    empty_slots="i8",  # though enough live items existed
    empty_exposure="f8",  # their position weights
    later_impressions="i8",
    requests="i8",
    feeds="i8",
    impressions="i8",
    engagements="i8",
    exposure="f8",
    relevance="f8",
    viewers="i8",
    diversity="f8",
    round_items="i8",  # shown in the last completed round
    round_creators="i8",
    round_content_coverage="f8",
    round_creator_coverage="f8",
    item_squares="f8",  # see concentration.py
    creator_squares="f8",
    item_maximum="i8",  # the highest impression count
    creator_maximum="i8",
    max_early="i8",  # see reinforcement.py
    later_values="i8",
)


def ceil_power_of_two(minimum: int) -> int:
    return 1 << (minimum - 1).bit_length()


def compute_position_weights(sizes: Sizes) -> Array:
    """Return the logarithmic discount of each slot, for exposure and feed relevance."""
    return 1 / np.log2(np.arange(1.0, sizes.settings.feed_size + 1) + 1)


def get_histogram_length(sizes: Sizes) -> int:
    """Bound an item's impression count: while live, it is shown at most once per session."""
    return sizes.live_items + 2


def get_list_capacity(sizes: Sizes) -> int:
    """Return the length of a scratch list of items."""
    return max(sizes.live_items, sizes.columns, sizes.settings.feed_size) + LANES


declare_table("totals", TOTALS)
declare_table("rounds", ROUND, lambda sizes: sizes.rounds + 2)  # read it through `get_round`
declare_table("sessions", SESSION, "sessions")
declare_table("items", ITEM, "sessions")
declare_table("interactions", INTERACTION, "interactions_per_round")  # grows
declare_table("users", USER, "users")
declare_table("groups", GROUP, "groups")
declare_table(
    "follows", "i4", lambda sizes: sizes.follows + 2 * LANES
)  # SIMD loads overrun a list's end
declare_table("interests", "i4", "users", "n_interests")  # topics
declare_table("position_weights", "f8", "feed_size", start=compute_position_weights)
declare_table("feed_weight", "f8", start=lambda sizes: compute_position_weights(sizes).sum())

# Separate from USER and ITEM, because candidate generators scan them.
declare_table("impressions", "i8", "users")  # received
declare_table("latest_items", "i4", "users", LANES, start=NONE)  # newest first
declare_table("last_in_topic", "i4", "n_topics", start=NONE)  # item
declare_table("item_creators", "i4", "sessions")  # by item
declare_table("previous_by_creator", "i4", "sessions")  # item
declare_table("previous_in_topic", "i4", "sessions")  # item
declare_table("shown_to", "i4", "sessions")  # by item, a mark: the reader has been shown it before
declare_table("item_scores", "i4", "sessions")  # scratch; zero between generators
declare_table("popularity", "i4", "sessions")
declare_table(
    "item_counts",
    make_record_dtype(comments="i4", likes="i4", dislikes="i4", shares="i4"),
    "sessions",
)

# The current round.
declare_table("readers", READER, "rows")
declare_table(
    "candidates", CANDIDATE, "rows", lambda sizes: max(sizes.columns, sizes.settings.feed_size)
)
declare_table("slots", SLOT, "rows", "feed_size")
declare_table("followed_by", "i4", "users", start=NONE)  # marks
declare_table("interesting_to", "i4", "n_topics", start=NONE)  # marks

# History. `feeds` is a ring buffer of the items that each live session showed.
declare_table("feeds", "i4", lambda sizes: ceil_power_of_two(sizes.live_items), "feed_size")
declare_table("cells", CELL, 0)  # grows; shared by every table of ROW
declare_table("items_above", "i4", get_histogram_length)  # see concentration.py
declare_table("creators_above", "i4", 1)  # grows
declare_table("exposure", "f8", "users")  # impressions received, weighted by position
declare_table("merit", "f8", "users")  # zero until the user has created something
declare_table("topics_shown", "i4", "users", "n_topics")

# Scratch space. No function reads what another left here.
declare_table("scratch_items", "i4", get_list_capacity)
declare_table("scratch_keys", "i8", get_list_capacity)  # see ranking.py
declare_table("top_k", "i8", lambda sizes: max(sizes.columns, sizes.settings.feed_size) + LANES)


@inlined
def get_round(state: SimulationState, index: int) -> Record:
    return state.rounds[index + state.settings.warm_up_days * state.settings.rounds_per_day]


@inlined
def get_round_sessions(state: SimulationState) -> range:
    now = state.totals.round
    return range(get_round(state, now).first_session, get_round(state, now + 1).first_session)


@inlined
def get_round_interactions(state: SimulationState) -> range:
    return range(get_round(state, state.totals.round).first_interaction, state.totals.interactions)


@inlined
def get_followees(state: SimulationState, user: int) -> Array:
    start = state.users[user].follows_start
    return state.follows[start : start + state.users[user].following]


@inlined
def append_live_items(state: SimulationState, creator: int, items: Array, count: int) -> int:
    """Append to items[:count], which needs LANES entries of padding. Return the new count."""
    first_live, latest = state.totals.first_live, load(state.latest_items[creator], 0)
    store(items, count, latest)
    live = count_greater(latest, np.int32(first_live - 1))
    count += live
    if live == LANES:
        item = state.previous_by_creator[items[count - 1]]
        while item >= first_live:
            items[count], count, item = item, count + 1, state.previous_by_creator[item]
    return count


@inlined
def get_feed(state: SimulationState, session: int) -> Array:
    return state.feeds[session & (len(state.feeds) - 1)]

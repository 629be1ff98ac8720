"""Sample the round's active users and their intents."""

from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.jit import inlined, kernel
from feedgym.engine.lowlevel.prefetch import prefetch
from feedgym.engine.lowlevel.rng import Stream, derive_key, draw_integer, draw_uniform
from feedgym.engine.state import tables
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase, run_hooks
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import append_live_items, get_round, get_round_sessions
from feedgym.utils.array_types import Array

# A sum tree: node n is the sum of nodes 2n and 2n + 1. The users' weights fill the second quarter.
# The second half is padding, because sampling reads one level ahead.
declare_table("weight_tree", "f8", lambda sizes: 4 * tables.ceil_power_of_two(sizes.users))


@kernel
def activate_users(address: int) -> None:
    state = get_state(address)
    settings, totals = state.settings, state.totals
    _draw_users(state)
    for index in get_round_sessions(state):
        session = state.sessions[index]
        draw = draw_uniform(get_session_key(state, session.user), Stream.INTENT, 0)
        creates_item = draw < settings.post_probability + settings.comment_probability
        reader_kind = Act.COMMENT if creates_item else Act.REACT
        session.kind = Act.POST if draw < settings.post_probability else reader_kind
        session.parent = NONE
    run_hooks(state, Phase.INTENT)

    totals.readers = 0
    for index in get_round_sessions(state):
        session = state.sessions[index]
        if session.kind == Act.POST or session.kind == Act.NOTHING:
            continue
        own_items = append_live_items(state, session.user, state.scratch_items, 0)
        session.requests_feed = totals.items - totals.first_live > own_items  # a candidate exists
        if session.requests_feed and not session.is_absent:
            reader = state.readers[totals.readers]
            reader.row, reader.session, reader.user = totals.readers, index, session.user
            reader.key, reader.own_items = get_session_key(state, session.user), own_items
            totals.readers += 1
        else:
            session.kind = Act.NOTHING


@inlined
def get_round_key(state: SimulationState) -> int:
    return derive_key(state.totals.key, Stream.ROUND, state.totals.round)


@inlined
def get_session_key(state: SimulationState, user: int) -> int:
    """Return the key of all draws for `user` in the current round."""
    return derive_key(get_round_key(state), Stream.SESSION, user)


@inlined
def build_weight_tree(state: SimulationState) -> None:
    tree, leaves = state.weight_tree, len(state.weight_tree) // 4
    for user in range(len(state.users)):
        tree[leaves + user] = state.users[user].activity
    for node in range(leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@inlined
def _draw_users(state: SimulationState) -> None:
    """Sample by weight without replacement, in random order. Restore the weights afterwards."""
    tree, key, now = state.weight_tree, get_round_key(state), state.totals.round
    first, end = get_round(state, now).first_session, get_round(state, now + 1).first_session
    sessions, leaves = state.sessions[first:end], len(tree) // 4
    drawn, attempt = 0, 0
    while drawn < len(sessions):
        node, left, target = 1, tree[2], draw_uniform(key, Stream.ACTIVITY, attempt) * tree[1]
        attempt += 1
        while node < leaves:
            node *= 2
            prefetch(tree, 8 * node)
            # Load both children before choosing, so that the choice never stalls on memory.
            on_left, on_right = tree[2 * node], tree[2 * node + 2]
            go_right = target >= left
            node += go_right
            target -= left * go_right  # a branch would be mispredicted half the time
            left = on_right if go_right else on_left
        if tree[node] == 0.0:
            continue  # rounding error selected a leaf of weight 0
        prefetch(state.users, node - leaves)
        prefetch(state.latest_items, node - leaves)
        _set_leaf(tree, node, 0.0)
        index = draw_integer(key, Stream.ORDER, drawn, drawn + 1)
        sessions[drawn].user = sessions[index].user
        sessions[index].user = node - leaves
        drawn += 1
    for drawn in range(len(sessions)):
        user = sessions[drawn].user
        _set_leaf(tree, leaves + user, state.users[user].activity)


@inlined
def _set_leaf(tree: Array, node: int, weight: float) -> None:
    tree[node] = weight
    while node > 1:
        weight += tree[node ^ 1]
        node >>= 1
        tree[node] = weight

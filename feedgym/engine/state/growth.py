"""Resizing of the tables whose length depends on the policy. Compiled code cannot reallocate."""

from feedgym.engine.lowlevel.counters import MIN_ROW_CAPACITY
from feedgym.engine.lowlevel.jit import inlined
from feedgym.engine.lowlevel.simd import LANES
from feedgym.engine.state.simulation_state import (
    SimulationState,
    allocate_aligned,
    declare_table,
    make_record_dtype,
)
from feedgym.utils import limits

_GROWTH_STEP = 2**22  # entries. Small tables grow faster: unwritten pages take no memory

declare_table("interactions_per_round", "i8", start=lambda sizes: sizes.interactions_per_round)
declare_table("feed_interactions", "i8", start=lambda sizes: sizes.feed_interactions)
declare_table(
    "required_lengths",
    make_record_dtype(cells="i8", creators_above="i8", liked="i8", interactions="i8"),
)


@inlined
def needs_growth(state: SimulationState) -> bool:
    """Record the lengths that suffice for any next round. Return whether a table is shorter."""
    settings, totals, required = state.settings, state.totals, state.required_lengths
    likers = min(settings.recent_likers, settings.n_users)
    insertions = state.feed_interactions * (2 + 2 * likers)
    # In the worst case, every counter row or list doubles, and every insertion starts one.
    required.cells = 3 * totals.cells + MIN_ROW_CAPACITY * insertions
    required.creators_above = totals.creator_maximum + len(state.readers) * settings.feed_size + 1
    required.liked = 3 * state.liked_in_use[0] + LANES * state.feed_interactions
    required.interactions = totals.interactions + state.interactions_per_round
    return (
        (required.cells > len(state.cells))
        | (required.creators_above > len(state.creators_above))
        | (required.liked > len(state.liked))
        | (required.interactions > len(state.interactions))
    )


def grow_tables(state: SimulationState) -> None:
    totals = state.totals
    limits.check_limit("interactions", state.required_lengths["interactions"], limits.MAX_SESSIONS)
    limits.check_memory({"co-likes (recent_likers)": 2 * state.cells.itemsize * totals["cells"]})
    used = {name: totals[name] for name in ("cells", "interactions")}
    used["liked"] = state.liked_in_use[0]
    for name in state.required_lengths.dtype.names:
        old, required = getattr(state, name), int(state.required_lengths[name])
        if required > len(old):
            margin = min(3 * required, max(required // 2, _GROWTH_STEP))
            new = allocate_aligned(required + margin, old.dtype)
            kept = old[: used.get(name, len(old))].view("u1")  # records copy 20 times more slowly
            new.view("u1")[: len(kept)] = kept
            setattr(state, name, new)

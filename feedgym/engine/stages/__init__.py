"""The stages of a round.

Throughout the engine, lists are built branchlessly: an entry is always written, and counted only if
it qualifies. With branch mispredictions, `step` takes 14% longer.
"""

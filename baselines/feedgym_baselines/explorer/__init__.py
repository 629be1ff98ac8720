"""The web page of `feedgym explore`.

A browser tab holds a spec that fully determines a run, and requests the frame of a given round.
Runs are deterministic, so the server's sessions are only a cache. A run therefore survives Back, a
reload or a server restart, and tabs are isolated from each other.
"""

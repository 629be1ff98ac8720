"""The compiled loop over whole rounds, for a compiled scorer."""

import numpy as np

from feedgym.engine.lowlevel.jit import kernel
from feedgym.engine.stages.activate import activate_users
from feedgym.engine.stages.observe import build_observation
from feedgym.engine.stages.record import respond_and_record
from feedgym.engine.stages.scoring import score_rows
from feedgym.engine.stages.serve import serve_feeds
from feedgym.engine.state.constants import NONE
from feedgym.utils.array_types import Array


@kernel
def run_rounds(
    address: int,
    scorer: tuple[int, Array, Array],
    blocks: tuple[Array, Array, Array],
    readers: Array,
) -> tuple[int, int]:
    """Run a round for each block of `readers`, until a table must grow or a score is invalid.

    Return the completed rounds and the result of `serve_feeds`. Each round overwrites `blocks`.
    """
    features, mask, platform = blocks
    scores, scratch = np.empty(mask.shape), np.empty(mask.shape[1], np.uint64)
    for completed in range(len(readers)):
        activate_users(address)
        mask.fill(False)
        build_observation(address, features, mask, readers[completed], platform)
        score_rows(scorer, features, mask, scores, scratch)
        invalid_row = serve_feeds(address, scores)
        if invalid_row != NONE:
            return completed, invalid_row
        if respond_and_record(address):
            return completed + 1, NONE
    return len(readers), NONE

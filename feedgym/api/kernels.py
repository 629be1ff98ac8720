"""JIT helpers for the kernels of policies, which share the cache and tie-breaking of the engine."""

from feedgym.engine.lowlevel.indexing import as_table
from feedgym.engine.lowlevel.jit import inlined, kernel
from feedgym.engine.lowlevel.ranking import select_top_columns
from feedgym.engine.stages.scoring import Scorer, count_valid_candidates, score_rows

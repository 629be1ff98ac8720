"""Train rankers for feedgym with Stable-Baselines3, and load trained ones."""

import importlib
from typing import TYPE_CHECKING, Any

from feedgym.api.utils import redirect_modules
from feedgym_baselines.extras import require_extra
from feedgym_training.migrations import MOVED_MODULES
from feedgym_training.rankers.base import LearnedRanker
from feedgym_training.rankers.storage import list_rankers, load_ranker, save_ranker

if TYPE_CHECKING:
    from feedgym_training.algorithms.search_learner import SearchLearner
    from feedgym_training.algorithms.slot_learner import SlotLearner
    from feedgym_training.callbacks import VisibilityMetrics
    from feedgym_training.models.policies import FormulaPolicy, RankerPolicy
    from feedgym_training.pareto.frontier import frontier
    from feedgym_training.training_loop import train

__all__ = [
    "FormulaPolicy",
    "LearnedRanker",
    "RankerPolicy",
    "SearchLearner",
    "SlotLearner",
    "VisibilityMetrics",
    "frontier",
    "list_rankers",
    "load_ranker",
    "save_ranker",
    "train",
]
redirect_modules(MOVED_MODULES)

# Imported on demand: they import torch, which running a trained ranker does not need.
_LAZY_MODULES = {
    "FormulaPolicy": "models.policies",
    "RankerPolicy": "models.policies",
    "SearchLearner": "algorithms.search_learner",
    "SlotLearner": "algorithms.slot_learner",
    "VisibilityMetrics": "callbacks",
    "frontier": "pareto.frontier",
    "train": "training_loop",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'feedgym_training' has no attribute {name!r}")
    require_extra("train", name, "stable_baselines3")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)

"""Gymnasium environments for social-media feed rankers. Importing the package registers the ids."""

import functools
import importlib
from importlib.metadata import version
from typing import Any

import gymnasium

from feedgym import metrics
from feedgym.config.presets import PRESETS
from feedgym.config.registry import (
    ALL_FEATURES,
    FEATURES,
    METRICS,
    PLATFORM_FEATURES,
    POOLS,
    READER_FEATURES,
    RETRIEVAL,
    Act,
    describe,
)
from feedgym.config.scenario import Scenario, make_scenario
from feedgym.config.settings import Settings
from feedgym.config.tasks import TASK_PRESETS
from feedgym.envs.migrations import MOVED_MODULES
from feedgym.envs.reward_terms import TERMS
from feedgym.simulation.feeds import Feedback
from feedgym.simulation.observation import (
    action_from_rankings,
    feature,
    feature_names,
    read_feedback,
    unsquash,
)
from feedgym.simulation.public_state import PublicState
from feedgym.utils.stored_formats import redirect_modules

__version__ = version("feedgym")
TASKS = tuple(TASK_PRESETS)
__all__ = [
    "ALL_FEATURES", "FEATURES", "METRICS", "PLATFORM_FEATURES", "POOLS", "PRESETS",
    "READER_FEATURES", "RETRIEVAL", "TASKS", "TERMS",
    "Act", "Feedback", "Log", "PublicState", "Scenario", "Settings",
    "action_from_rankings", "describe", "feature", "feature_names", "make_scenario", "metrics",
    "read_feedback", "read_graph", "read_log", "unsquash",
]  # fmt: skip

# These validate actions and call order themselves, so Gymnasium's wrappers would only slow a step.
_register = functools.partial(gymnasium.register, order_enforce=False, disable_env_checker=True)
_register("FeedVisibility-v0", "feedgym.envs.ranking:FeedVisibilityEnv")
_register("FeedVisibilityWeights-v0", "feedgym.envs.weights:FeedVisibilityWeightsEnv")
_register("FeedVisibilityDaily-v0", "feedgym.envs.daily:FeedVisibilityDailyEnv")
gymnasium.register("PopularityLoop-v0", "feedgym.envs.popularity_loop:PopularityLoopEnv")
redirect_modules(MOVED_MODULES)

# Imported lazily, because these modules import NetworkX or pandas.
_LAZY_MODULES = {"read_graph": "graphs", "read_log": "log_files", "Log": "log"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'feedgym' has no attribute {name!r}")
    return getattr(importlib.import_module(f"feedgym.data.{_LAZY_MODULES[name]}"), name)

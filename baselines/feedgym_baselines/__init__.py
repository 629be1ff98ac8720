"""Policies for feedgym, with evaluation, experiments and calibration."""

import importlib
from typing import Any

from feedgym_baselines.evaluation.environment import make_env
from feedgym_baselines.evaluation.evaluate import evaluate
from feedgym_baselines.offline.datasets import record_dataset
from feedgym_baselines.offline.impressions import impression_log
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.composite.boost import Boost
from feedgym_baselines.policies.composite.switch import Switch
from feedgym_baselines.policies.plackett_luce import PlackettLuce
from feedgym_baselines.policies.registry import PAPER_POLICIES, POLICIES, make_policy

__all__ = [
    "PAPER_POLICIES",
    "POLICIES",
    "Boost",
    "PlackettLuce",
    "Policy",
    "Switch",
    "Twin",
    "ab_test",
    "benchmark",
    "calibrate",
    "evaluate",
    "impression_log",
    "make_env",
    "make_policy",
    "read_alternatives",
    "record_dataset",
    "run_experiment",
    "simulate",
    "winners_and_losers",
]

# Imported lazily, because they import pandas and SciPy.
_LAZY_MODULES = {
    "Twin": "calibration.twin",
    "ab_test": "experiments.comparison",
    "benchmark": "evaluation.benchmark",
    "calibrate": "calibration.fitting",
    "read_alternatives": "calibration.twin",
    "simulate": "calibration.simulate",
    "run_experiment": "experiments.runner",
    "winners_and_losers": "experiments.comparison",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'feedgym_baselines' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)

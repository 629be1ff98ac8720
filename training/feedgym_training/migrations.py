"""Support for the formats of earlier releases."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Saved Stable-Baselines3 models name their classes by these paths.
MOVED_MODULES = {
    "feedgym_training.policy": "feedgym_training.models.policies",
    "feedgym_training.learner": "feedgym_training.algorithms.slot_learner",
    "feedgym_training.search": "feedgym_training.algorithms.search_learner",
}
FRONTIER_DEFAULTS = {"recipe": "slots"}  # the key that frontier.json lacks in format 1


def extract_search_arrays(attributes: dict[str, Any]) -> tuple[Any, ...]:
    """Return (arrays, feature_names, population, spread) from a version 0.2 archive, or ()."""
    keys = ("feature_names", "population", "spread")
    return (attributes.pop("memory"), *map(attributes.get, keys)) if "memory" in attributes else ()


def reproduces_validation(checkpoint: Any, validate: Callable[[Any], dict[str, float]]) -> bool:
    """Format 1 has no `trace`, so detect changed user functions by validating `best` again."""
    if "trace" in checkpoint.run or not checkpoint.best:
        return True
    error = validate(checkpoint.best)["mean_reward"] - checkpoint.best_metrics["mean_reward"]
    return abs(error) <= 1e-9


def discard_final_validation(checkpoint: Any, validation_interval: int) -> None:
    """Format 1 also stored the validation of a run's last episode, which a longer run skips."""
    if checkpoint.best_episode < validation_interval:
        checkpoint.best, checkpoint.best_metrics, checkpoint.best_episode = {}, {}, 0


def is_completed_frontier(directory: Path) -> bool:
    return (directory / "frontier.csv").exists() and not (directory / "runs").exists()


def read_completed_frontier(directory: Path, has_policies: bool) -> Any:
    """Return a format 1 table as stored, because its baselines were tuned by other rules."""
    import pandas as pd

    origin, advice = f"{directory} was completed by feedgym 0.1", "Choose a new output directory"
    if has_policies:
        raise ValueError(f"{origin}, so policies cannot be added. {advice}")
    reason = "whose baselines could not order feeds by relevance, so its leads are too high"
    warnings.warn(f"{origin}, {reason}. {advice} for the current comparison", stacklevel=3)
    return pd.read_csv(directory / "frontier.csv")

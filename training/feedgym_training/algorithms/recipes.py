"""The recipes of `train`: an algorithm, its hyperparameters and its episode budget."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm

from feedgym import POOLS, Scenario, Settings
from feedgym.api.simulation import get_rank_feature
from feedgym.api.utils import format_unknown_name
from feedgym_training.algorithms.credit_assignment import CREDIT_FUNCTIONS, check_terms
from feedgym_training.algorithms.objective import Metrics, Objective, ShapedReward
from feedgym_training.algorithms.search_learner import SearchLearner
from feedgym_training.algorithms.slot_learner import SlotLearner
from feedgym_training.models.policies import FormulaPolicy, RankerPolicy

# Pool ranks are redundant with other features. On graphs with high out-degrees,
# `similar_followers` costs as much time as the rest of an episode.
SEARCH_EXCLUDED_FEATURES = (*map(get_rank_feature, POOLS), "similar_followers")


class Recipe(NamedTuple):
    build_model: Callable[[Any, Objective, int], BaseAlgorithm]  # (env, objective, seed)
    default_episodes: int
    validation_interval: int  # in episodes


def _build_search_learner(env: Any, objective: Objective, seed: int) -> BaseAlgorithm:
    # The last step is penalized, so that the episode return includes the constraints. A violation
    # of 1% costs as much as 0.01 of the reward's most heavily weighted term.
    penalty_scale = env.unwrapped.settings.rounds * objective.scale

    def penalize_violation(reward: float, truncated: bool, info: Metrics) -> float:
        return reward - penalty_scale * objective.compute_violation(info) if truncated else reward

    shaped_env = ShapedReward(env, penalize_violation)
    return SearchLearner(FormulaPolicy, shaped_env, seed=seed, device="cpu")


def _build_slot_learner(env: Any, objective: Objective, seed: int) -> BaseAlgorithm:
    options: Any = {"policy_kwargs": {"temperature": 0.1}, "seed": seed, "device": "cpu"}
    return SlotLearner(RankerPolicy, env, weights=objective.weights, **options)


def _build_ppo(env: Any, objective: Objective, seed: int) -> BaseAlgorithm:
    def compute_lagrangian(_reward: float, _truncated: bool, info: Metrics) -> float:
        return sum(weight * info[f"reward/{name}"] for name, weight in objective.weights.items())

    rounds = env.unwrapped.settings.rounds
    n_steps = next((n for n in range(120, 11, -1) if rounds % n == 0), rounds)
    return PPO(
        RankerPolicy,  # type: ignore[arg-type]
        ShapedReward(env, compute_lagrangian),
        learning_rate=3e-3,
        n_steps=n_steps,
        batch_size=n_steps,
        n_epochs=3,
        gamma=0.5,  # nearly all of a feed's effect on the reward is in its own round
        seed=seed,
        device="cpu",
    )


RECIPES = {
    "search": Recipe(_build_search_learner, 306, 102),  # 2 logging episodes and 19 generations
    "slots": Recipe(_build_slot_learner, default_episodes=24, validation_interval=4),
    "ppo": Recipe(_build_ppo, default_episodes=24, validation_interval=4),
}


def select_recipe(recipe: str | None, terms: Collection[str], scenario: Scenario) -> str:
    """If users ignore the ranking, feedback is uninformative, so "slots" is preferred."""
    if recipe is not None and recipe not in RECIPES:
        raise ValueError(format_unknown_name("recipe", recipe, RECIPES))
    if "engagement" in terms and not is_responsive(scenario):
        raise ValueError(
            f"engagement does not depend on the ranking at preset {scenario.settings.preset!r}: "
            "use relevance, or the preset 'realistic'"
        )
    if recipe == "slots":
        check_terms(terms, alternative="recipe='search'")
    has_credit = set(terms) <= CREDIT_FUNCTIONS.keys()
    return recipe or ("slots" if has_credit and not is_responsive(scenario) else "search")


def select_features(recipe: str, scenario: Scenario) -> tuple[str, ...]:
    """Return the scenario's features, reduced for "search" unless the user set `features`."""
    settings = scenario.settings
    if recipe != "search" or settings.features != Settings(preset=settings.preset).features:
        return scenario.feature_names
    return tuple(name for name in scenario.feature_names if name not in SEARCH_EXCLUDED_FEATURES)


def is_responsive(scenario: Scenario) -> bool:
    """Return whether user behaviour depends on the ranking."""
    settings = scenario.settings
    churn = settings.reader_churn or settings.creator_churn
    return settings.relevance_response or churn or settings.attention == "custom"

"""The environments, their rewards and their observation summaries."""

from feedgym.envs.daily import (
    DAILY_FEATURES,
    DailyController,
    is_valid_daily_summary,
    make_daily_action_space,
    make_daily_observation_space,
)
from feedgym.envs.popularity_loop import LoopSettings, PopularityLoopEnv
from feedgym.envs.ranking import FeedVisibilityEnv
from feedgym.envs.rendering.lorenz import LORENZ_QUANTILES, compute_lorenz_curves
from feedgym.envs.reward import build_reward, compute_mean_reward
from feedgym.envs.reward_terms import compute_reinforcement_cost, replace_undefined_with_nan
from feedgym.envs.weights import (
    compute_weighted_scores,
    get_platform_summary,
    make_weights_observation_space,
)

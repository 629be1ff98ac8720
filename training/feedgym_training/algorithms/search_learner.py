"""An SB3 algorithm that learns from observations, rewards and logged feedback alone.

Two episodes of logged feedback fit the immediate response. No log shows an impression's long-term
effect, so CMA-ES then optimizes the formula's bonus for the episode return.
"""

import copy
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import MaybeCallback

from feedgym.api.utils import Array
from feedgym_baselines.validators import check_parameter
from feedgym_training.algorithms.response_model import FeedbackLog, build_design_matrix
from feedgym_training.algorithms.rollouts import collect_episode, get_single_env
from feedgym_training.algorithms.search_state import SearchState
from feedgym_training.migrations import extract_search_arrays
from feedgym_training.models.policies import FormulaPolicy
from feedgym_training.rankers import formula
from feedgym_training.seeds import derive_episode_seed

LOGGING_EPISODE_COUNT = 2  # one with random feeds, and one with the first fitted model
MIN_FEATURE_STD = 0.05  # prevents very large weights on a rare feature
MIN_DISTINCT_VALUES = 10  # a feature with fewer has no quadratic term


class SearchLearner(BaseAlgorithm):
    """An evolution strategy (CMA-ES) over the parameters of a `FormulaPolicy`.

    A generation shares one environment seed (common random numbers), which reduces variance.

    Args:
        policy: `FormulaPolicy` or a subclass.
        env: A single FeedVisibility-v0 with `identities=True`.
        population: The population size: formulas per generation, one episode each.
        spread: The initial step size (sigma).
        **options: Arguments of SB3's `BaseAlgorithm`.
    """

    policy: FormulaPolicy

    def __init__(
        self,
        policy: type[FormulaPolicy],
        env: Any,
        population: int = 16,
        spread: float = 0.1,
        _init_setup_model: bool = True,
        **options: Any,
    ) -> None:
        check_parameter("population", population, 4)
        check_parameter("spread", spread, 1e-9)
        super().__init__(policy, env, learning_rate=0.0, **options)
        self.population, self.spread = population, spread
        if _init_setup_model:
            if "feedback" not in getattr(self.observation_space, "spaces", ()):
                raise ValueError("SearchLearner requires FeedVisibility-v0 with identities=True")
            self.feature_names = tuple(get_single_env(self).get_wrapper_attr("feature_names"))
            self.seed = int(torch.randint(2**31, ())) if self.seed is None else self.seed
            self._setup_model()

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, FormulaPolicy):
            raise ValueError(f"policy must be FormulaPolicy, not {self.policy_class.__name__}")
        self.search = SearchState(self.feature_names, self.population, self.spread)
        options = dict(feature_names=self.feature_names, **self.policy_kwargs)
        self.policy = self.policy_class(self.observation_space, self.action_space, **options)

    def _restore_search(self, arrays: dict[str, Array]) -> None:
        """Restore `search.arrays`, and set the policy to the formula that they imply."""
        self.search.restore_arrays(arrays)
        self.policy.set_formula(self.search.build_mean_ranker())

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: torch.device | str = "auto"
    ) -> None:
        """Load "policy" and "search" as Stable-Baselines3 does. An error changes neither."""
        is_dict = isinstance(load_path_or_dict, dict)
        parameters = load_path_or_dict
        if not is_dict:
            parameters = load_from_zip_file(load_path_or_dict, load_data=False, device=device)[1]
        if not parameters:  # `load` has already copied an archive's attributes to the model
            attributes = vars(self) if is_dict else load_from_zip_file(load_path_or_dict)[0]
            if state := extract_search_arrays(attributes or {}):
                parameters = self._build_parameters(*state)
        previous = copy.deepcopy(self.get_parameters())
        try:
            super().set_parameters(parameters or {}, exact_match, device)
        except Exception:
            super().set_parameters(previous)  # type: ignore[arg-type]
            raise

    def _build_parameters(self, arrays: Any, names: Any, population: int, spread: float) -> Any:
        search = SearchState(names, population, spread)
        search.restore_arrays(arrays)
        policy = FormulaPolicy(self.observation_space, self.action_space, feature_names=names)
        policy.set_formula(search.build_mean_ranker())
        return {"policy": policy.state_dict(), "search": search.state_dict()}

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 16,
        tb_log_name: str = "SearchLearner",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        if self.policy.as_ranker().formula() != self.search.build_mean_ranker().formula():
            raise ValueError(
                "the parameters 'policy' and 'search' disagree, so learn would discard 'policy': "
                "pass both to set_parameters, or use SearchLearner.load"
            )
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total_timesteps:
            is_logging = self.search.arrays["logged"].item() < LOGGING_EPISODE_COUNT
            if not (self._fit_response if is_logging else self._evaluate_sample)(callback):
                break
            self._episode_num += 1
            if log_interval and self._episode_num % log_interval == 0:
                self.dump_logs()
        callback.on_training_end()
        return self

    def dump_logs(self) -> None:
        if returns := [info["r"] for info in self.ep_info_buffer or ()]:
            self.logger.record("rollout/ep_rew_mean", np.mean(returns))
        self.logger.dump(self.num_timesteps)

    def _fit_response(self, callback: BaseCallback) -> bool:
        """Log one episode, fit the response model to it, and centre the search space there."""
        arrays, log = self.search.arrays, FeedbackLog(self.feature_names)
        episode_index = arrays["logged"].item()
        rng = np.random.default_rng(seed := derive_episode_seed(self.seed or 0, episode_index))
        random_policy = lambda obs: rng.random(obs["mask"].shape, np.float32)  # noqa: E731
        policy = self.policy.as_ranker() if episode_index else random_policy
        obs, _ = get_single_env(self).reset(seed=seed)
        if collect_episode(self, callback, policy, obs, log.add_transition) is None:
            return False
        response = log.fit_response(arrays["response"])
        start, steps = build_search_space(log, response)
        fitted = {"response": response, "start": start, "steps": steps}
        fitted["points"] = np.zeros((0, np.count_nonzero(steps)))
        self._restore_search(arrays | fitted | {"logged": np.array([episode_index + 1])})
        return True

    def _evaluate_sample(self, callback: BaseCallback) -> bool:
        """Sample a formula from CMA-ES, and record its return on the generation's seed."""
        trial_index = len(self.search.arrays["returns"])
        generation = trial_index // self.population
        seed = derive_episode_seed(self.seed or 0, LOGGING_EPISODE_COUNT + generation)
        point = self.search.sample_point(derive_episode_seed(seed, trial_index))
        obs, _ = get_single_env(self).reset(seed=seed)
        episode_return = collect_episode(self, callback, self.search.build_ranker(point), obs)
        if episode_return is None:
            return False
        self.search.record_return(point, episode_return)
        self.policy.set_formula(self.search.build_mean_ranker())
        return True

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "search"], []


def build_search_space(log: FeedbackLog, response: Array) -> tuple[Array, Array]:
    """Return the parameters that rank by response probability alone, and their step sizes.

    A unit step in any weight changes a reader's scores by about the standard deviation of their
    probabilities, so one search suits every scenario and reward. A step of zero fixes a parameter.
    """
    names, lists = log.feature_names, log.candidate_lists or [np.zeros((1, len(log.feature_names)))]
    pooled = np.concatenate(lists, dtype=np.float64)
    stds = np.sqrt(np.mean([features.var(axis=0, dtype=float) for features in lists], axis=0))
    variances = [expit(build_design_matrix(features, names) @ response).var() for features in lists]
    unit = max(float(np.sqrt(np.mean(variances))), 1e-3)
    is_continuous = np.array([len(np.unique(values)) >= MIN_DISTINCT_VALUES for values in pooled.T])

    start, steps = np.zeros((2, len(formula.WEIGHT_ROWS), len(names)))
    start[formula.RESPONSE], start[formula.CENTRE] = response[2:], pooled.mean(axis=0)
    linear = steps[formula.LINEAR] = (stds > 0) * unit / np.maximum(stds, MIN_FEATURE_STD)
    pooled_stds = np.maximum(pooled.std(axis=0), MIN_FEATURE_STD)
    steps[formula.SQUARE] = is_continuous * linear / (2 * pooled_stds)
    initial_constants = formula.Constants(
        intercept=response[0] + start[formula.RESPONSE] @ start[formula.CENTRE],
        estimate_weight=response[1],
        attention_decay=log.fit_attention_decay(),
        bonus_decay=0.5,
    )
    context = dict.fromkeys(("following", "response_rate", "time_away", "mean_exposure"), 4.0)
    shape = {"attention_decay": 1, "bonus_decay": 2, "coupling": 1 / unit, "bend": 1 / unit}
    constant_steps = formula.Constants(trust=3, scale=4, **shape, **context)
    return np.append(initial_constants, start), np.append(constant_steps, steps)

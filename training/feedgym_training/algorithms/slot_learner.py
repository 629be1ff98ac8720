"""An SB3 algorithm that regresses the value of each slot on its hindsight credit.

A round's reward aggregates about 230 slots, so its policy gradient is mostly noise. Credit uses
hidden relevance, so this suits environments whose feedback carries no information about relevance.
"""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from feedgym.api.simulation import ENGAGEMENTS
from feedgym.api.utils import Array
from feedgym_training.algorithms.credit_assignment import Episode, check_terms, compute_targets
from feedgym_training.algorithms.rollouts import collect_episode, get_single_env
from feedgym_training.models.policies import RankerPolicy
from feedgym_training.rankers.assignment import NO_DISCOUNT
from feedgym_training.rankers.network import NetworkRanker
from feedgym_training.seeds import FIRST_TRAINING_SEED

MAX_SLOTS_PER_EPISODE = 400_000  # bounds memory at any population size
MAX_EPOCHS = 30  # over the slots of a short episode
MIN_TAU = 0.2  # the Polyak averaging coefficient of late episodes


class SlotLearner(OnPolicyAlgorithm):
    """Alternates between collecting an episode and fitting slot values to their credit.

    Args:
        policy: `RankerPolicy` or a subclass.
        env: A single FeedVisibility-v0.
        learning_rate: The optimizer's learning rate, or a schedule.
        gradient_steps: The maximum number of gradient steps per episode.
        batch_size: The number of slots per minibatch.
        exploration: The standard deviation of the noise on values, relative to that of credit.
        weights: The weight of each reward term. The default is the environment's `reward`.
        **options: Arguments of SB3's `OnPolicyAlgorithm`.
    """

    policy: RankerPolicy  # type: ignore[assignment]

    def __init__(
        self,
        policy: type[RankerPolicy],
        env: Any,
        learning_rate: Any = 3e-3,
        gradient_steps: int = 300,
        batch_size: int = 1024,
        exploration: float = 0.05,
        weights: dict[str, float] | None = None,
        **options: Any,
    ) -> None:
        self.gradient_steps, self.batch_size = gradient_steps, batch_size
        self.exploration, self.weights = exploration, weights
        self._dataset: tuple[Array, Array] | None = None  # the last episode's inputs and targets
        unused: dict[str, Any] = {"n_steps": 1, "gamma": 0, "gae_lambda": 0, "ent_coef": 0}
        unused |= {"vf_coef": 0, "max_grad_norm": 0, "use_sde": False, "sde_sample_freq": -1}
        super().__init__(policy, env, learning_rate, **unused, **options)  # type: ignore[arg-type]

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, *_: Any, **__: Any) -> bool:
        single_env = get_single_env(self)
        base_env, settings = single_env.unwrapped, single_env.unwrapped.settings
        weights = settings.reward if self.weights is None else self.weights
        check_terms(weights, alternative="SearchLearner")
        noise_seed = int(torch.randint(2**62, ()))
        obs, _info = single_env.reset(seed=int(torch.randint(FIRST_TRAINING_SEED, 2**32, ())))
        self.policy.initialize_columns(obs)
        behaviour_policy = _NoisyRanker(self.policy, self.exploration, noise_seed)
        # Readers are in random order, so the first rows are a uniform sample.
        rows = slice(max(1, MAX_SLOTS_PER_EPISODE // (settings.rounds * settings.feed_size)))
        buffer = []

        def record_feeds(_transition: Any) -> None:
            feeds = base_env.last_round
            columns = feeds.columns[rows]
            inputs = behaviour_policy.last_inputs[np.arange(len(columns))[:, None], columns]
            engaged = np.isin(feeds.outcomes[rows], ENGAGEMENTS).any(axis=1)
            buffer.append((inputs, feeds.contents[rows], feeds.relevance[rows], engaged))

        if collect_episode(self, callback, behaviour_policy, obs, record_feeds) is None:
            return False
        inputs, *outcomes = map(np.concatenate, zip(*buffer, strict=True))
        episode = Episode(base_env.simulation, *outcomes)
        filled = episode.items >= 0
        if filled.any():
            self._dataset = inputs[filled], compute_targets(episode, weights, filled)
        return True

    def train(self) -> None:
        if self._dataset is None:
            return
        inputs, targets = (torch.as_tensor(array, device=self.device) for array in self._dataset)
        scorer, optimizer = self.policy.scorer, self.policy.optimizer
        self._update_learning_rate(optimizer)
        optimizer.state.clear()
        old_parameters = parameters_to_vector(scorer.parameters()).detach()
        step_count = min(self.gradient_steps, 1 + MAX_EPOCHS * len(inputs) // self.batch_size)
        for batch in torch.randint(len(inputs), (step_count, self.batch_size)):
            predictions = self.policy.compute_outputs(inputs[batch])
            loss = torch.nn.functional.mse_loss(predictions, targets[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        # Polyak averaging: targets depend on the behaviour policy, so full updates oscillate.
        tau = max(1 / (1 + self._n_updates / 3), MIN_TAU)
        new_parameters = parameters_to_vector(scorer.parameters()).detach()
        vector_to_parameters(old_parameters.lerp(new_parameters, tau), scorer.parameters())
        self.logger.record("train/loss", loss.item())
        self._dataset, self._n_updates = None, self._n_updates + 1

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_dataset"]


class _NoisyRanker(NetworkRanker, pointwise=True):
    """Adds Gaussian exploration noise to the values, and records the network's last inputs."""

    def __init__(self, policy: RankerPolicy, noise_scale: float, seed: int) -> None:
        super().__init__(policy.export_layers(), policy.feature_names)
        self.noise_scale, self.rng = noise_scale, np.random.default_rng(seed)

    def apply_network(self, inputs: Array) -> Array:
        self.last_inputs, outputs = inputs, super().apply_network(inputs)
        noise = self.rng.standard_normal(inputs.shape[:-1], np.float32)
        outputs[..., NO_DISCOUNT] += self.noise_scale * noise
        return outputs

"""Dense rewards, whose mean over an episode is the weighted sum of the terms' final values."""

from collections.abc import Collection, Mapping

import numpy as np

from feedgym.config.scenario import Scenario
from feedgym.envs.reward_terms import TERMS, compute_term_values
from feedgym.simulation.episode import Simulation
from feedgym.utils.array_types import Array
from feedgym.utils.errors import format_unknown_name


class Reward:
    """After t rounds, a term of value V has cumulative reward t·V. A step gets the increase.

    Reinforcement is undefined until the first items expire. Its cumulative reward is 0 up to the
    first round in `ramp`, and reaches t·V at the second.
    """

    def __init__(
        self,
        weights: Mapping[str, float],
        known_terms: Collection[str],
        rounds: int,
        ramp: tuple[int, int] = (0, 0),
    ) -> None:
        for name in weights:
            if name not in known_terms:
                raise ValueError(format_unknown_name("reward term", name, known_terms))
        self.weights, self.rounds, self._ramp = dict(weights), rounds, ramp
        self._cumulative, self._last_round = dict.fromkeys(weights, 0.0), 0

    def compute_cumulative(self, name: str, value: float, round_count: int) -> float:
        start, end = self._ramp
        if name == "reinforcement" and round_count < end:
            return end * max(0, round_count - start) / (end - start) * value
        return round_count * value

    def compute_step_reward(
        self, values: Mapping[str, float], round_count: int, info: dict[str, float]
    ) -> float:
        """Return the weighted sum of the terms' increases per round since the last call.

        Each unweighted increase is added to `info`. A `round_count` of 0 starts a new episode.
        """
        total, elapsed_rounds = 0.0, round_count - self._last_round
        for name, weight in self.weights.items():
            cumulative = self.compute_cumulative(name, values[name], round_count)
            term = (cumulative - self._cumulative[name]) / elapsed_rounds if round_count else 0.0
            info[f"reward/{name}"], self._cumulative[name] = term, cumulative
            total += weight * term
        self._last_round = round_count
        return total

    def to_vector(self, info: Mapping[str, float]) -> Array:
        """Return the reward terms in `info` times their weights, so that higher is better."""
        terms = [weight * info[f"reward/{name}"] for name, weight in self.weights.items()]
        return np.array(terms, np.float32)


def compute_mean_reward(simulation: Simulation, metrics: Mapping[str, float]) -> float:
    """Return the mean step reward so far, from the current `simulation.compute_metrics()`."""
    reward, rounds = build_reward(simulation.scenario), simulation.round
    return sum(
        reward.weights[name] * reward.compute_cumulative(name, value, rounds) / max(rounds, 1)
        for name, value in compute_term_values(simulation, metrics).items()
    )


def build_reward(scenario: Scenario) -> Reward:
    """Build the scenario's reward. Reject a term that its settings always leave undefined."""
    settings = scenario.settings
    known = (*TERMS, *scenario.custom_terms)
    # An episode in which an item expires runs to the end of that day, for any `days`.
    day_end = (settings.window // settings.rounds_per_day + 1) * settings.rounds_per_day
    reward = Reward(settings.reward, known, settings.rounds, (settings.window, day_end))
    if "group_parity" in settings.reward and scenario.n_groups < 2:
        raise ValueError("a group_parity reward needs two groups: set communities or label a graph")
    may_react = settings.post_probability + settings.comment_probability < 1
    may_rate = settings.like_probability + settings.dislike_probability > 0
    interacts = settings.relevance_response or ((may_react or settings.creator_churn) and may_rate)
    causes = {
        "the episode ends before an item expires": settings.rounds <= settings.window,
        "reinforcement_age is not below window": settings.reinforcement_age >= settings.window,
        "reinforcement_age is 1, the age of first impressions": settings.reinforcement_age == 1,
        "no user posts, as post_probability is 0": settings.post_probability == 0,
        "no user reads a feed": settings.n_users == 1 or settings.post_probability == 1,
        "no user interacts": settings.skip_probability == 1 or not interacts,
    }
    for cause, applies in causes.items():
        if applies and "reinforcement" in settings.reward:
            raise ValueError(f"a reinforcement reward can never be defined: {cause}")
    return reward

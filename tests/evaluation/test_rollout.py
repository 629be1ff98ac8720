"""The Gymnasium step loop."""

import gymnasium
import pytest

from feedgym_baselines.evaluation.rollout import roll_out


class CounterEnv(gymnasium.Env):
    """Adds each action to its observation. The episode ends at 7."""

    def __init__(self, terminates):
        self.total, self.terminates = 0, terminates

    def step(self, action):
        self.total += action
        is_last = self.total >= 7
        flags = is_last and self.terminates, is_last and not self.terminates
        return self.total, -action, *flags, {"total": self.total}


@pytest.mark.parametrize("terminates", [False, True])
def test_roll_out_yields_each_transition_until_the_episode_ends(terminates):
    transitions = list(roll_out(CounterEnv(terminates), lambda obs: obs + 1, 0))
    assert transitions == [
        (0, 1, 1, -1, False, False, {"total": 1}),
        (1, 2, 3, -2, False, False, {"total": 3}),
        (3, 4, 7, -4, terminates, not terminates, {"total": 7}),
    ]
    assert [transition.is_last for transition in transitions] == [False, False, True]


def test_roll_out_steps_only_when_a_transition_is_requested():
    env = CounterEnv(terminates=True)
    transitions = roll_out(env, lambda obs: 1, 0)
    assert env.total == 0
    assert next(transitions).next_obs == env.total == 1

"""The step loop over a Gymnasium environment."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium


class Transition(NamedTuple):
    obs: Any
    action: Any
    next_obs: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


def roll_out(
    env: gymnasium.Env[Any, Any], policy: Callable[[Any], Any], obs: Any
) -> Iterator[Transition]:
    """Yield each step from `obs`, the environment's latest observation, to the episode's end."""
    while True:
        action = policy(obs)
        transition = Transition(obs, action, *env.step(action))
        yield transition
        if transition.is_last:
            return
        obs = transition.next_obs

"""An EnvSpec that states an episode's length without imposing it as a time limit.

Gymnasium gives `max_episode_steps` two meanings. Wrappers such as TimeAwareObservation read it as
the episode's length, and `gymnasium.make(spec)` wraps the new environment in a TimeLimit of that
many steps, which would truncate `make(spec, days=more)` early. These environments truncate their
own episodes, so only `make` does not see the length. It does see a limit that the user set.
"""

import dataclasses
import sys
from typing import Any

from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec


class _EpisodeLength(int):
    """Marks a `max_episode_steps` that follows from the settings. The mark survives copying."""


class _SelfTruncatingSpec(EnvSpec):
    @property
    def max_episode_steps(self) -> int | None:
        # `make` offers no hook between reading the spec and adding the TimeLimit.
        caller = sys._getframe(1)
        if caller.f_globals is vars(registration) and caller.f_code.co_name in ("make", "make_vec"):
            return self._get_time_limit()
        return vars(self)["max_episode_steps"]

    @max_episode_steps.setter
    def max_episode_steps(self, steps: int | None) -> None:
        vars(self)["max_episode_steps"] = steps

    def to_json(self) -> str:
        return self._to_plain_spec().to_json()

    def __eq__(self, other: object) -> bool:
        """Equal to the plain EnvSpec that its JSON gives."""
        plain = other._to_plain_spec() if isinstance(other, _SelfTruncatingSpec) else other
        return self._to_plain_spec() == plain

    def _get_time_limit(self) -> int | None:
        steps = vars(self)["max_episode_steps"]
        return None if isinstance(steps, _EpisodeLength) else steps

    def _to_plain_spec(self) -> EnvSpec:
        return _copy_spec(self, EnvSpec, max_episode_steps=self._get_time_limit())


def build_spec(spec: EnvSpec, episode_length: int, kwargs: dict[str, Any]) -> EnvSpec:
    """Return a copy of `spec` with these `kwargs`, for episodes of `episode_length` steps."""
    steps = _EpisodeLength(episode_length)
    return _copy_spec(spec, _SelfTruncatingSpec, max_episode_steps=steps, kwargs=kwargs)


def _copy_spec(spec: EnvSpec, spec_class: type[EnvSpec], **changes: Any) -> EnvSpec:
    """Like `dataclasses.replace`, but return an instance of `spec_class`."""
    names = (field.name for field in dataclasses.fields(spec) if field.init)
    return spec_class(**{name: getattr(spec, name) for name in names} | changes)

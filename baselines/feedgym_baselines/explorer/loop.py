"""PopularityLoop-v0 under RichGetRicher, with parameters that can change during the run."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from feedgym.api.envs import LoopSettings, PopularityLoopEnv
from feedgym.api.utils import MAX_ROUNDS
from feedgym_baselines.evaluation.rollout import roll_out
from feedgym_baselines.policies.builtin.rich_get_richer import RichGetRicher


class Sliders(BaseModel):
    alpha: float = Field(default=RichGetRicher().alpha, ge=0, le=4)
    epsilon: float = Field(default=RichGetRicher().epsilon, ge=0, le=1)
    size: int = Field(default=LoopSettings().feed_size, ge=1, le=20)


class LoopSpec(BaseModel):
    seed: NonNegativeInt
    sliders: dict[NonNegativeInt, Sliders]  # keyed by the round in which they take effect


class LoopSession:
    def __init__(self, spec: LoopSpec) -> None:
        self._spec, self.round, self.round_count = spec, 0, MAX_ROUNDS
        self._env, self._policy = PopularityLoopEnv(rounds=self.round_count), RichGetRicher()
        self._policy.reset(spec.seed)
        obs, self._info = self._env.reset()
        self._transitions = roll_out(self._env, self._policy, obs)

    def try_update_spec(self, spec: LoopSpec) -> bool:
        """Adopt `spec` if it agrees with the completed rounds. Return whether it does."""
        old, new = (
            (each.seed, {start: s for start, s in each.sliders.items() if start < self.round})
            for each in (self._spec, spec)
        )
        if old == new:
            self._spec = spec
        return old == new

    def run_round(self) -> None:
        if sliders := self._spec.sliders.get(self.round):
            self._policy.alpha, self._policy.epsilon = sliders.alpha, sliders.epsilon
            obs = self._env.resize_feed(sliders.size)
            self._transitions = roll_out(self._env, self._policy, obs)
        self._info = next(self._transitions).info
        self.round += 1

    def build_frame(self) -> dict[str, Any]:
        exposure, info = self._env.exposure, self._info
        shares = [f"{info[name]:.1%}" for name in ("top10_share", "long_tail")]
        return {
            "sources": {"items": {"item": np.arange(len(exposure)), "exposure": exposure}},
            # Rounded up to half a decade, so that the axis rarely rescales.
            "axis_max": 10 ** (np.ceil(2 * np.log10(max(exposure.max(), 10))) / 2),
            "statistics": [f"{info['gini']:.3f}", *shares, f"{self.round:,}"],
        }

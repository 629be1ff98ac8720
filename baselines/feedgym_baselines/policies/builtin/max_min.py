"""P-MMF: re-ranking for the max-min fairness of creators' exposure."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from feedgym import Feedback
from feedgym.api.kernels import kernel
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.builtin.fairness import ExposureAware
from feedgym_baselines.validators import check_count, check_parameter

_CREATOR = np.dtype([("price", "f8"), ("gradient", "f8"), ("shown", "f8"), ("rounds_left", "i8")])


@dataclass
class PMMF(ExposureAware, pointwise=True):
    """Estimated relevance, minus a price per creator that rises with their impressions and
    otherwise falls, which promotes the least exposed and caps the most exposed.

    After the P-MMF of Xu et al. The prices are the dual variables of its objective, relevance +
    `strength` × the minimum exposure, with no creator above `cap` equal shares. They take a step of
    gradient descent with momentum after each round. A creator is active for `memory` rounds after
    their latest candidate.
    """

    strength: float = 0.1
    step: float = 0.02
    momentum: float = 0.5
    cap: float = 1.0
    memory: int = 72
    _: KW_ONLY
    order: float = 0.0
    identities = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_parameter("step", self.step, 0)
        check_parameter("momentum", self.momentum, 0, 0.999)
        check_parameter("cap", self.cap, 1)
        check_count("memory", self.memory, 1, 1e9)
        if self.measure != "exposure":
            raise ValueError(f"measure={self.measure!r} can have no effect: PMMF counts exposure")
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._creators = np.zeros(0, _CREATOR)

    def compute_bonus(self, exposure: Array, obs: Observation) -> Array:
        self._ensure_capacity(obs["creator_ids"])
        return _compute_subsidies(self._creators, obs["creator_ids"], int(self.memory))

    def update(self, feedback: Feedback) -> None:
        self._ensure_capacity(feedback.creator)
        rates = map(float, (self.step, self.momentum, self.cap))
        _step_prices(self._creators, feedback.creator, *rates)

    def _ensure_capacity(self, ids: Array) -> None:
        if (missing := ids.max() + 1 - len(self._creators)) > 0:
            self._creators = np.append(self._creators, np.zeros(missing, _CREATOR))


@kernel
def _compute_subsidies(creators: Array, ids: Array, memory: int) -> Array:
    """Return each candidate's negated price, and mark its creator as active."""
    subsidies = np.zeros(ids.shape)
    for row in range(len(ids)):
        for column in range(ids.shape[1]):
            if ids[row, column] < 0:
                break
            creator = creators[ids[row, column]]
            subsidies[row, column], creator.rounds_left = -creator.price, memory
    return subsidies


@kernel
def _step_prices(creators: Array, shown: Array, step: float, momentum: float, cap: float) -> None:
    active, count = np.empty(len(creators), np.int64), 0
    for creator_id in range(len(creators)):
        active[count] = creator_id
        count += creators[creator_id].rounds_left > 0
    for creator_id in shown:
        creators[creator_id].shown += creators[creator_id].rounds_left > 0
    quota, prices = cap * len(shown) / max(count, 1), np.empty(count)
    for index in range(count):
        creator = creators[active[index]]
        creator.gradient += (1 - momentum) * (creator.shown - quota - creator.gradient)
        prices[index] = creator.price + step * creator.gradient
        creator.shown, creator.rounds_left = 0.0, creator.rounds_left - 1
    # The subsidies (negative prices) may average at most 1. The projection onto this constraint
    # reduces every subsidy by the same amount, which Michelot's algorithm finds.
    shift, previous = 0.0, -1
    while True:
        total, support = 0.0, 0
        for price in prices:
            total, support = total - price * (-price > shift), support + int(-price > shift)
        if support in (0, previous) or total - support * shift <= count:
            break
        shift, previous = (total - count) / support, support
    for index in range(count):
        price = prices[index]
        creators[active[index]].price = price if price > 0 else min(price + shift, 0.0)

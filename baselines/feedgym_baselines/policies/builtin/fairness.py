"""Heuristic rankers that trade estimated relevance against equal exposure for creators."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from feedgym import feature, unsquash
from feedgym.api.kernels import Scorer, kernel, select_top_columns
from feedgym.api.simulation import Observation, PlatformFeature
from feedgym.api.utils import MAX_FEED_SIZE, Array, format_unknown_name
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.compiled import CompiledPolicy
from feedgym_baselines.policies.plackett_luce import PlackettLuce
from feedgym_baselines.policies.runtime.observation_blocks import get_feed_size
from feedgym_baselines.policies.runtime.observation_subset import get_feature_columns
from feedgym_baselines.validators import check_count, check_parameter

# The last two weight an impression by its position, as `weighted_creator_gini` does.
MEASURES = ("exposure", "exposure_percentile", "weighted_exposure", "recent_exposure")


@dataclass
class Greedy(PlackettLuce, CompiledPolicy, pointwise=True, compiled=True):
    """The items with the highest estimated relevance to the reader.

    With `strength` above 0, they are sampled in proportion to estimated relevance^(1/strength).
    """

    strength: float = 0.0
    features = ("estimated_relevance",)

    def __post_init__(self) -> None:
        check_parameter("strength", self.strength, 0)

    def logits(self, obs: Observation) -> Array:
        return np.log(np.maximum(feature(obs, "estimated_relevance"), 1e-30)) / self.strength

    def score(self, obs: Observation) -> Array:
        return super().score(obs) if self.strength else feature(obs, "estimated_relevance")

    def _supports_scorer(self) -> bool:
        return not self.strength and self.pools is None

    def _build_scorer(self, obs: Observation) -> Scorer:
        return Scorer(
            _copy_feature, get_feature_columns(obs, ["estimated_relevance"]), [], np.float32(0)
        )

    def feed_log_probabilities(self, obs: Observation, action: Array) -> Array:
        base = PlackettLuce if self.strength else Policy
        return base.feed_log_probabilities(self, obs, action)


def _copy_feature(candidates: Array, columns: Array, _: Array, scores: Array, __: Array) -> None:
    for index in range(len(candidates)):
        scores[index] = candidates[index, columns[0]]


@dataclass
class ExposureAware(Policy):
    """Selects a feed by estimated relevance + `strength` × a bonus that decreases with exposure.

    `measure` is the exposure feature. The `keep` most relevant candidates rank first, regardless of
    their bonus. `order` is the weight of the bonus when the selection is sorted: 0 sorts by
    relevance.
    """

    strength: float
    _: KW_ONLY
    measure: str = "exposure"
    keep: int = 0
    order: float = 1.0

    def __post_init__(self) -> None:
        check_parameter("strength", self.strength, 0)
        check_parameter("order", self.order, 0, 1)
        check_count("keep", self.keep, 0, MAX_FEED_SIZE)
        if self.measure not in MEASURES:
            raise ValueError(format_unknown_name("measure", self.measure, MEASURES))

    @property
    def features(self) -> tuple[str, ...]:  # type: ignore[override]
        return "estimated_relevance", self.measure

    def compute_bonus(self, exposure: Array, obs: Observation) -> Array:
        """`exposure` is that of each candidate's creator, normalized to a mean of 1."""
        raise NotImplementedError

    def score(self, obs: Observation) -> Array:
        relevance, observed = feature(obs, "estimated_relevance"), feature(obs, self.measure)
        is_percentile = self.measure.endswith("percentile")
        exposure = 2.0 * observed if is_percentile else unsquash(observed, self.measure)
        bonus = self.strength * self.compute_bonus(exposure, obs)
        if self.order == 1 and not self.keep:
            return relevance + bonus
        size, keep = get_feed_size(obs), int(min(self.keep, get_feed_size(obs)))
        return _select_and_sort(relevance, bonus, obs["mask"], size, keep, float(self.order))


@kernel
def _select_and_sort(
    relevance: Array, bonus: Array, mask: Array, size: int, keep: int, order: float
) -> Array:
    """Return the scores of the selected candidates, and -inf for the others."""
    scores, values = np.full(mask.shape, -np.inf), np.empty(mask.shape[1])
    top_values, columns = np.empty(size), np.empty(size, np.uint64)
    for row in range(len(mask)):
        if not mask[row].any():
            continue
        for column in range(len(values)):
            values[column] = relevance[row, column] if mask[row, column] else -np.inf
        kept = columns[
            : select_top_columns(values, top_values[:keep], columns) if keep else 0
        ].copy()
        values[kept] = -np.inf
        values += bonus[row]
        max_score = 0.0
        for index in range(
            select_top_columns(values, top_values[keep:], columns) if keep < size else 0
        ):
            column = columns[index]
            scores[row, column] = relevance[row, column] + order * bonus[row, column]
            max_score = max(max_score, scores[row, column])
        for index, column in enumerate(kept):
            scores[row, column] = 2 * max_score + keep - index
    return scores


@dataclass
class FairCo(ExposureAware, pointwise=True):
    """Estimated relevance, plus a bonus proportional to the creator's exposure deficit.

    Morik et al. (SIGIR 2020), with equal merit. The deficit is in impressions, relative to the mean
    creator rather than the maximum, which shifts every score by the same constant.
    """

    strength: float = 0.01

    def compute_bonus(self, exposure: Array, obs: Observation) -> Array:
        mean = unsquash(obs["platform"][PlatformFeature.mean_exposure], "mean_exposure")
        return mean * (1 - exposure)


@dataclass
class FrankWolfe(ExposureAware, pointwise=True):
    """Estimated relevance, plus the marginal welfare of one more impression for the creator.

    Usunier et al. (arXiv 2209.13019). The bonus is the gradient of a creator's welfare, which is
    (offset + exposure)^power / power, or the logarithm at power 0.
    """

    strength: float = 1.0
    power: float = 0.0
    offset: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_parameter("power", self.power, -10, 1)
        check_parameter("offset", self.offset, 1e-9)

    def compute_bonus(self, exposure: Array, obs: Observation) -> Array:
        return (self.offset + exposure) ** (self.power - 1)


@dataclass
class ExposurePenalty(ExposureAware, pointwise=True):
    """Estimated relevance, minus a bounded penalty for creators with above-average exposure.

    The bonus is −tanh of exposure above the mean, in units of `width` times the mean.
    """

    strength: float = 1.0
    width: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_parameter("width", self.width, 1e-9)

    def compute_bonus(self, exposure: Array, obs: Observation) -> Array:
        return -np.tanh((exposure - 1) / self.width)

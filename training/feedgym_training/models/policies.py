"""Stable-Baselines3 policies for the full action: one scorer, shared by all candidates."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from feedgym import FEATURES, PLATFORM_FEATURES, feature_names
from feedgym.api.simulation import Retrieval, get_custom_pools, get_rank_feature
from feedgym.api.utils import Array
from feedgym_baselines.policies.runtime.observation_blocks import check_not_rescaled
from feedgym_baselines.validators import check_parameter
from feedgym_training.rankers.assignment import CURVES, compute_discounts
from feedgym_training.rankers.base import LearnedRanker
from feedgym_training.rankers.formula import WEIGHT_ROWS, Constants, FormulaRanker
from feedgym_training.rankers.network import (
    DERIVED_FEATURES,
    Layer,
    NetworkRanker,
    build_network_inputs,
)

Batch = dict[str, Tensor]
INPUT_OFFSET = 0.5  # centres the inputs
PADDING_LOGIT = -1e9  # finite, so that an empty row gives no NaN


class _BaseRankerPolicy(BasePolicy):
    """An SB3 policy that predicts through its NumPy ranker."""

    def __init__(
        self,
        *spaces: Any,
        label: str = "learned",
        about: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        self.label, self.about = label, dict(about or {})

    def as_ranker(self) -> LearnedRanker:
        """Return a NumPy copy, which is faster and needs no torch."""
        raise NotImplementedError

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Array, Any]:
        """As in SB3, but without its shape check, so that any population size is accepted."""
        ranker = self.as_ranker()
        if deterministic:
            return ranker(observation), state
        stochastic_ranker = ranker.stochastic()
        stochastic_ranker.reset(int(torch.randint(2**62, ())))
        return stochastic_ranker(observation), state

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        action, _ = self.predict(_convert_to_numpy(observation), deterministic=deterministic)
        return torch.as_tensor(action, device=self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"label": self.label, "about": self.about}


class FormulaPolicy(_BaseRankerPolicy):
    """The policy of `SearchLearner`. Its parameters are `constants` and `weights.<feature>`.

    The weights are keyed by feature, so loading those of other features raises an error.

    Args:
        observation_space: The environment's observation space.
        action_space: The environment's action space.
        lr_schedule: Must be None: gradient-based algorithms cannot train this policy.
        feature_names: The input features.
        **options: `label`, `about`, and the arguments of SB3's `BasePolicy`.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule | None = None,
        feature_names: Sequence[str] = (),
        **options: Any,
    ) -> None:
        if lr_schedule is not None:
            raise ValueError("FormulaPolicy is for SearchLearner; use RankerPolicy with PPO or A2C")
        if not feature_names:
            raise ValueError(
                "FormulaPolicy requires feature_names. A version 0.2 FormulaPolicy.save file "
                "contains no formula: load the model's archive with SearchLearner.load"
            )
        super().__init__(observation_space, action_space, **options)
        self.constants = nn.Parameter(torch.zeros(len(Constants._fields)))
        self.weights = nn.ParameterDict(
            [(name, nn.Parameter(torch.zeros(len(WEIGHT_ROWS)))) for name in feature_names]
        )
        self.requires_grad_(False)

    def set_formula(self, ranker: FormulaRanker) -> None:
        self.constants.copy_(torch.as_tensor(ranker.constants))
        for name, column in zip(ranker.trained_on, ranker.weights.T, strict=True):
            self.weights[name].copy_(torch.as_tensor(column))

    def as_ranker(self) -> FormulaRanker:
        weights = torch.stack(list(self.weights.values()), dim=1).numpy(force=True)
        constants = self.constants.numpy(force=True).copy()
        names = list(self.weights)
        return FormulaRanker(weights, constants, names, label=self.label, about=self.about)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"feature_names": list(self.weights)}


class RankerPolicy(_BaseRankerPolicy):
    """A neural policy for PPO, A2C and `SlotLearner`, which samples Plackett–Luce feeds.

    Args:
        observation_space: That of FeedVisibility-v0.
        action_space: That of FeedVisibility-v0.
        lr_schedule: The learning rate schedule.
        use_sde: Must be False.
        net_arch: The scorer's hidden widths, or `{"pi": scorer_widths, "vf": critic_widths}`.
        temperature: The divisor of the logits.
        **options: `label`, `about`, and the arguments of SB3's `BasePolicy`.
    """

    seen: Tensor  # whether each feature has ever been nonzero
    columns: Tensor | None  # `obs["columns"]`, after the first observation

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        use_sde: bool = False,
        net_arch: Sequence[int] | Mapping[str, Sequence[int]] = (32, 16),
        temperature: float = 1.0,
        **options: Any,
    ) -> None:
        if not (isinstance(observation_space, spaces.Dict) and "mask" in observation_space.keys()):  # noqa: SIM118
            raise ValueError("RankerPolicy is for FeedVisibility-v0; use 'MlpPolicy' elsewhere")
        if use_sde:
            raise ValueError("use_sde=True is unsupported: RankerPolicy explores by sampling feeds")
        check_parameter("temperature", temperature, 1e-9)
        super().__init__(observation_space, action_space, **options)
        self.net_arch, self.temperature = net_arch, temperature
        widths = net_arch if isinstance(net_arch, Mapping) else {"pi": net_arch, "vf": [32]}
        if unknown := widths.keys() - {"pi", "vf"}:
            raise ValueError(f"net_arch takes the keys 'pi' and 'vf', not {unknown.pop()!r}")
        self._blocks: dict[str, Any] = dict(observation_space.spaces)
        count = self._blocks["features"].shape[-1]
        columns = torch.zeros(count, dtype=torch.int64) if "columns" in self._blocks else None
        self.register_buffer("columns", columns)
        self.register_buffer("seen", torch.zeros(count, dtype=torch.bool))
        input_count = count + len(DERIVED_FEATURES)
        self.scorer = _build_mlp(input_count, *widths.get("pi", ()), len(CURVES))
        self.critic = _build_mlp(len(PLATFORM_FEATURES), *widths.get("vf", ()), 1)
        optimizer_options = dict(lr=lr_schedule(1), **self.optimizer_kwargs)
        self.optimizer = self.optimizer_class(self.parameters(), **optimizer_options)

    @property
    def feature_names(self) -> tuple[str, ...]:
        if self.columns is None:
            return (*FEATURES, *map(get_rank_feature, sorted(get_custom_pools(self._blocks))))
        blocks = self._blocks | {"columns": self.columns.numpy(force=True)}
        return feature_names(blocks) if self.columns.any() else ()

    def initialize_columns(self, obs: Mapping[str, Array]) -> None:
        """Record the feature selection of the first observation."""
        if self.columns is not None and not self.columns.any():
            self.columns[:] = torch.as_tensor(np.atleast_2d(obs["columns"])[0])

    def as_ranker(self) -> NetworkRanker:
        layers, seen = self.export_layers(), self.seen.numpy(force=True)
        input_mask = np.append(seen, [True] * len(DERIVED_FEATURES))
        layers[0] = layers[0][0][input_mask], layers[0][1]
        trained_on = list(itertools.compress(self.feature_names, seen))
        metadata = {"label": self.label, "about": self.about}
        return NetworkRanker(layers, trained_on, temperature=self.temperature, **metadata)

    def export_layers(self) -> list[Layer]:
        """Return the scorer's layers, with the input offset folded into the first biases."""
        (weights, biases), *other_layers = [
            (layer.weight.numpy(force=True).T.copy(), layer.bias.numpy(force=True).copy())
            for layer in self.scorer
            if isinstance(layer, nn.Linear)
        ]
        return [(weights, biases - INPUT_OFFSET * weights.sum(axis=0)), *other_layers]

    def compute_outputs(self, inputs: Tensor) -> Tensor:
        """Apply the scorer, and record the nonzero features in `seen`."""
        self.seen |= inputs.flatten(0, -2)[:, : len(self.seen)].sum(dim=0) > 0
        return self.scorer(inputs - INPUT_OFFSET)

    def forward(self, obs: Batch, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        rows, logits = self._compute_logits(obs)
        if deterministic:
            action = self._predict(obs, deterministic=True)
        else:
            gumbel_logits = logits - torch.empty_like(logits).exponential_().clamp(min=1e-30).log()
            action = torch.full(obs["mask"].shape, -1.0, device=logits.device)
            # Ranks rather than scores, so that clipping to the Box creates no ties.
            ranks = gumbel_logits.argsort(dim=-1).argsort(dim=-1)
            action[rows] = 2 * (ranks + 1) / logits.shape[-1] - 1
        return action, self.predict_values(obs), _compute_log_prob(obs, rows, logits, action)

    def evaluate_actions(self, obs: Batch, actions: Tensor) -> tuple[Tensor, Tensor, None]:
        rows, logits = self._compute_logits(obs)
        log_prob = _compute_log_prob(obs, rows, logits, actions.view(obs["mask"].shape))
        return self.predict_values(obs), log_prob, None

    def predict_values(self, obs: Batch) -> Tensor:
        return self.critic(obs["platform"])

    def _compute_logits(self, obs: Batch) -> tuple[Tensor, Tensor]:
        """Return the (environments, readers) mask of rows with candidates, and their logits."""
        mask, arrays = obs["mask"].bool(), _convert_to_numpy(obs)
        check_not_rescaled(arrays, "RankerPolicy")
        self.initialize_columns(arrays)
        rows = mask.any(dim=-1)
        envs, readers = rows.numpy(force=True).nonzero()
        features, platform = arrays["features"][envs, readers], arrays["platform"][envs]
        inputs = build_network_inputs(arrays, self.feature_names, features, platform)
        outputs = self.compute_outputs(torch.as_tensor(inputs, device=self.device))
        discounts = outputs.new_tensor(compute_discounts(_get_feed_size(obs)).mean(axis=0))
        return rows, torch.where(mask[rows], outputs @ discounts / self.temperature, PADDING_LOGIT)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "lr_schedule": self._dummy_schedule,
            "net_arch": self.net_arch,
            "temperature": self.temperature,
            "optimizer_class": self.optimizer_class,
            "optimizer_kwargs": self.optimizer_kwargs,
        }


def _compute_log_prob(obs: Batch, rows: Tensor, logits: Tensor, action: Tensor) -> Tensor:
    """Return each environment's log probability, marginalized over unserved candidates' order."""
    valid = obs["mask"][rows].bool()
    k = min(_get_feed_size(obs), logits.shape[-1])
    feed = torch.where(valid, action[rows], -torch.inf).topk(k).indices
    served = logits.gather(-1, feed)
    unserved = logits.scatter(-1, feed, PADDING_LOGIT).logsumexp(dim=-1, keepdim=True)
    remaining = torch.cat([unserved, served.flip(-1)], dim=-1).logcumsumexp(dim=-1)[:, 1:].flip(-1)
    log_probs = torch.where(valid.gather(-1, feed), served - remaining, 0.0).sum(dim=-1)
    return log_probs.new_zeros(len(rows)).index_add(0, rows.nonzero()[:, 0], log_probs)


def _build_mlp(*widths: int) -> nn.Sequential:
    """The last layer is initialized to zero, so that the first feeds are uniformly random."""
    layers = [nn.Linear(*pair) for pair in itertools.pairwise(widths)]
    nn.init.zeros_(layers[-1].weight)
    nn.init.zeros_(layers[-1].bias)
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])


def _get_feed_size(obs: Batch) -> int:
    return int(obs["retrieval"][0, Retrieval.feed_size])


def _convert_to_numpy(obs: Batch) -> dict[str, Array]:
    return {key: block.numpy(force=True) for key, block in obs.items()}

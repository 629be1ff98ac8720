"""FeedVisibility-v0: the ranking environment."""

import inspect
from typing import TYPE_CHECKING, Any

from gymnasium.error import ResetNeeded

from feedgym.config.scenario import make_scenario
from feedgym.config.settings import IN_MEMORY_GRAPH, IN_MEMORY_TABLE, Settings
from feedgym.envs.base import BaseEnv
from feedgym.envs.reward import build_reward
from feedgym.envs.reward_terms import compute_term_values
from feedgym.simulation.builder import SimulationBuilder
from feedgym.simulation.episode import Simulation
from feedgym.simulation.feeds import Feeds
from feedgym.simulation.observation import Observation
from feedgym.utils.array_types import Array
from feedgym.utils.errors import validate_keywords

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from feedgym.envs.rendering.canvas import Canvas

_KEYWORDS = (*Settings.model_fields, *inspect.getfullargspec(make_scenario).kwonlyargs, "scenario")


class FeedVisibilityEnv(BaseEnv):
    """A social platform on which the agent ranks every reader's feed. One step is one round.

    - Observation: `features` (readers, candidates, features), named by `feature_names`; `mask`,
      true for valid candidates; and the small blocks `readers`, `platform` and `retrieval`.
    - Action: a score per candidate. A feed is its reader's top `feed_size` valid candidates, with
      ties broken by the lower column. Minus infinity excludes a candidate.
    - Reward: a weighted sum of terms, named after the metrics in info. A term's mean over the
      episode is the final value of its metric.
    - Episode end: truncation after `days`. An episode never terminates.

    Args:
        render_mode: "rgb_array", "human" or None.
        vector_reward: Whether to return the weighted reward terms as a vector.
        **settings: Keyword arguments of `feedgym.make_scenario`.
    """

    plotted_metrics = "content_gini", "creator_gini", "content_coverage", "relevance", "engagement"

    def __init__(
        self, render_mode: str | None = None, vector_reward: bool = False, **settings: Any
    ) -> None:
        # `make_scenario` rejects `seed` with a more specific message.
        validate_keywords((name for name in settings if name != "seed"), _KEYWORDS)
        self.scenario = make_scenario(**settings)
        self.settings = self.scenario.settings
        self.feature_names = self.scenario.feature_names
        self._builder = SimulationBuilder(self.scenario)
        super().__init__(build_reward(self.scenario), render_mode, vector_reward)
        self.observation_space = self._builder.layout.make_observation_space()
        self.action_space = self._builder.layout.make_action_space()
        self._simulation: Simulation | None = None

    def _build_spec_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Store the settings as JSON for datasets, unless the scenario holds Python objects."""
        scenario, settings = self.scenario, self.settings
        if (
            scenario.has_hooks
            or settings.topology == IN_MEMORY_GRAPH
            or settings.users == IN_MEMORY_TABLE
        ):
            return kwargs
        options: dict[str, Any] = {
            key: kwargs[key] for key in ("render_mode", "vector_reward") if key in kwargs
        }
        return {
            **options,
            "settings": settings.to_json(),
            "fingerprint": scenario.compute_fingerprint(),
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, float]]:
        super().reset(seed=seed)
        self._simulation = self._viewer = None  # frees the previous episode's state
        self._reset_reason = "the last reset raised an exception"
        self._simulation = Simulation(self._builder, self.np_random)
        obs, _, info = self._build_step_result(self._simulation)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, float]]:
        if self._reset_reason:
            raise ResetNeeded(f"call reset: {self._reset_reason}")
        simulation = self.simulation
        simulation.serve(action)
        self._reset_reason = "the last step raised an exception"
        simulation.finish_round()
        obs, reward, info = self._build_step_result(simulation)
        return obs, reward, False, self._reset_reason is not None, info

    def _build_step_result(
        self, simulation: Simulation
    ) -> tuple[Observation, float, dict[str, float]]:
        info = simulation.compute_metrics()
        values = compute_term_values(simulation, info)
        obs = simulation.begin_round()
        return obs, self._compute_reward(info, values, simulation.round), info

    def _create_viewer(self) -> "Canvas":
        from feedgym.envs.rendering.network import NetworkViewer

        return NetworkViewer(self.simulation, self._history)

    @property
    def simulation(self) -> Simulation:
        if self._simulation is None:
            raise ResetNeeded("call reset: no episode has started")
        return self._simulation

    @property
    def reader_ids(self) -> Array:
        """The user id of each valid row of the latest observation."""
        return self.simulation.network.ids[self.simulation.get_readers()]

    @property
    def candidate_ids(self) -> Array:
        """The item id of each candidate in the latest observation, or -1 for padding."""
        return self.simulation.get_candidates()

    @property
    def last_round(self) -> Feeds:
        """The feeds of the last step, with each slot's outcome."""
        return self.simulation.get_last_feeds()

    def contents(self) -> "pd.DataFrame":
        """Return a table with one row per item."""
        return _import_dataframes().export_contents(self.simulation)

    def creators(self) -> "pd.DataFrame":
        """Return a table with one row per creator."""
        return _import_dataframes().export_creators(self.simulation)

    def users(self) -> "pd.DataFrame":
        """Return a table with one row per user."""
        return _import_dataframes().export_users(self.simulation)

    def impressions(self) -> "pd.DataFrame":
        """Return a table with one row per impression. Requires `record_impressions=True`."""
        return _import_dataframes().export_impressions(self.simulation)

    def graph(self) -> "nx.DiGraph":
        """Return the follow graph, with an edge from each follower to the followee."""
        return _import_dataframes().export_graph(self.simulation)


def _import_dataframes() -> Any:
    from feedgym.simulation import dataframes  # pandas would double the time to the first step

    return dataframes

"""One episode of the simulator, which the environments and `evaluate` drive."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedgym.config.registry import METRICS
from feedgym.engine.stages.activate import activate_users
from feedgym.engine.stages.identities import write_feedback, write_ids
from feedgym.engine.stages.measure import measure_metrics
from feedgym.engine.stages.observe import build_observation
from feedgym.engine.stages.precompile import start_precompilation
from feedgym.engine.stages.record import respond_and_record
from feedgym.engine.stages.round_loop import run_rounds
from feedgym.engine.stages.scoring import Scorer
from feedgym.engine.stages.serve import serve_feeds, write_candidate_relevance
from feedgym.engine.stages.warm_up import reset_accumulators, serve_warm_up
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.growth import grow_tables
from feedgym.engine.state.hooks import install_hooks
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.simulation import feeds, hook_selection, statistics, user_hooks
from feedgym.simulation.builder import SimulationBuilder
from feedgym.simulation.observation import ID_BLOCKS, Observation
from feedgym.simulation.public_state import PublicState
from feedgym.utils.array_types import Array


class Simulation:
    """A round is `begin_round`, `serve` and `finish_round`, in that order."""

    def __init__(self, builder: SimulationBuilder, rng: np.random.Generator) -> None:
        self.scenario, self.settings = builder.scenario, builder.settings
        self.layout = builder.layout
        # Raw bits, unlike NumPy's distributions, are the same in every release.
        self.key = int(rng.bit_generator.random_raw()) >> 1
        start_precompilation()
        self.network = builder.build_network(self.key)
        self.state = builder.build(self.network, self.key)
        self.round = -self.settings.warm_up_rounds
        self.recorded_slots: list[Array] = []  # for each round, if record_impressions is set
        if self.round < 0:
            self._warm_up()

    def _warm_up(self) -> None:
        while self.round < 0:
            activate_users(self.state.address)
            serve_warm_up(self.state.address)
            self._apply_attention_model()
            self.finish_round()
        self.recorded_slots.clear()
        reset_accumulators(self.state)

    def begin_round(self) -> Observation:
        """Sample the active users, then retrieve and featurize their candidates."""
        state = self.state
        activate_users(state.address)
        if self.scenario.custom_pools:
            proposed = user_hooks.run_custom_pools(self.scenario, self.get_public_state())
            state.proposals, state.proposal_spans = proposed
        obs = self.layout.allocate_observation()
        blocks = obs["features"], obs["mask"], obs["readers"], obs["platform"]
        build_observation(state.address, *blocks)
        if self.settings.identities:
            write_ids(state.address, *[obs[block] for block in ID_BLOCKS])
            write_feedback(state.address, obs["feedback"])
        return obs

    def serve(self, action: Any) -> None:
        """Fill the feeds. An invalid action raises ValueError, and the call can be retried."""
        if (invalid_row := serve_feeds(self.state.address, self.layout.to_scores(action))) != NONE:
            raise _make_action_error(invalid_row)
        self._apply_attention_model()

    def _apply_attention_model(self) -> None:
        model = self.scenario.attention_model
        if model and (served := int(self.state.totals["served"])):
            last_feeds, rng = self.get_last_feeds(), self._create_rng()
            probabilities = user_hooks.run_attention_model(model, last_feeds, rng)
            self.state.examination_probabilities[:served] = probabilities

    def finish_round(self) -> None:
        """Simulate and record the users' interactions, and advance the round."""
        if respond_and_record(self.state.address):
            grow_tables(self.state)
        if self.settings.record_impressions:
            self.recorded_slots.append(feeds.get_served_slots(self.state).copy())
        self.round += 1
        model = self.scenario.creator_model
        if model and self.round % self.settings.rounds_per_day == 0:
            public_state, rng = self.get_public_state(), self._create_rng(1)
            for name, values in user_hooks.run_creator_model(model, public_state, rng).items():
                getattr(self.state, name)[:] = values

    def run_round(self, score: Callable[[Observation], Array]) -> tuple[Observation, Array]:
        """Run one whole round with the scores of `score`. Return its observation and scores."""
        obs = self.begin_round()
        self.serve(scores := score(obs))
        self.finish_round()
        return obs, scores

    def run_compiled(self, scorer: Scorer, rounds: int) -> Array:
        """Run `rounds` rounds with `scorer`. Return the observation block `readers` of each."""
        obs = self.layout.allocate_observation()
        readers = np.zeros((rounds, *obs["readers"].shape), np.float32)
        if self.scenario.has_hooks or self.settings.record_impressions:
            for block in readers:
                if self.scenario.custom_terms:  # they may be stateful, so call them every round
                    self.compute_metrics()
                obs, _ = self.run_round(lambda obs: scorer(obs["features"], obs["mask"]))
                block[:] = obs["readers"]
            return readers
        address, done = self.state.address, 0
        blocks = obs["features"], obs["mask"], obs["platform"]
        while done < rounds:
            completed, invalid_row = run_rounds(address, scorer.compiled, blocks, readers[done:])
            self.round, done = self.round + completed, done + completed
            if invalid_row != NONE:
                raise _make_action_error(invalid_row)
            grow_tables(self.state)
        return readers

    def _create_rng(self, *stream: int) -> np.random.Generator:
        """Return a generator for a custom hook, seeded by the current round and `stream`."""
        elapsed_rounds = self.round + self.settings.warm_up_rounds
        return np.random.default_rng([int(self.state.totals["key"]), elapsed_rounds, *stream])

    def compute_metrics(self) -> dict[str, float]:
        """Return the metrics and custom terms of the episode so far. An undefined metric is 0."""
        metrics = measure_metrics(self.state, METRICS)
        if self.scenario.custom_terms:
            metrics |= user_hooks.run_custom_terms(self.scenario, self.get_public_state(metrics))
        return metrics

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        install_hooks(self.state, hook_selection.select_hooks(self.scenario))

    # Observable state. Users are identified by index.

    def get_public_state(self, metrics: Mapping[str, float] | None = None) -> PublicState:
        return PublicState(self.state, self.settings, self.network.ids, metrics or {})

    def get_readers(self) -> Array:
        """Return the user in each valid row of the latest observation."""
        return self.get_public_state().readers

    def get_candidates(self) -> Array:
        """Return the item at each entry of the latest observation, or -1."""
        readers, items, creators, groups = (
            np.full(self.layout.action_shape[:axes], NONE, np.int32) for axes in (1, 2, 2, 2)
        )
        write_ids(self.state.address, readers, items, creators, groups)
        return items

    def get_served(self) -> tuple[Array, Array]:
        """Return the last round's readers, and their feeds as (readers, feed_size) items or -1."""
        slots = feeds.get_served_slots(self.state)
        return slots["reader"][:, 0].copy(), slots["item"].copy()

    def get_feedback(self) -> feeds.Feedback:
        """Return the outcome of each slot of the last completed round."""
        rows = np.empty((self.state.slots.size, len(feeds.Feedback._fields)), np.int32)
        return feeds.Feedback.from_rows(rows[: write_feedback(self.state.address, rows)])

    @property
    def feeds_served(self) -> int:
        return int(self.state.totals["feeds"])

    def compute_empty_pool_share(self, pool: str) -> float:
        """Return the share of feeds so far for which `pool` returned no candidate."""
        enabled = [name for name, size in self.scenario.pool_sizes.items() if size]
        if not self.feeds_served:
            return math.nan
        empty = dict(zip(enabled, self.state.generators["empty"], strict=True))
        return float(empty.get(pool, self.feeds_served) / self.feeds_served)

    # Hidden state: for analysis, not for policies.

    def get_last_feeds(self) -> feeds.Feeds:
        return feeds.get_last_feeds(self.state, self.network.ids)

    def get_counts(self) -> statistics.Counts:
        return statistics.get_counts(self.state)

    def get_interactions(self) -> statistics.Interactions:
        return statistics.get_interactions(self.state, -self.settings.warm_up_rounds)

    def compute_candidate_relevance(self) -> Array:
        """Return the hidden relevance of each entry of the latest observation, or 0."""
        copies = {name: getattr(self.state, name).copy() for name in ("slots", "readers")}
        trial = SimulationState(self.state.get_tables() | copies)
        relevance = np.zeros(self.layout.action_shape)
        write_candidate_relevance(trial.address, relevance)
        return relevance


def _make_action_error(row: int) -> ValueError:
    return ValueError(f"the action has NaN or +inf on a valid candidate, in row {row}")

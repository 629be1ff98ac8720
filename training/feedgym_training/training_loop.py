"""`train`: the loop over episodes, with validation and checkpoints."""

import contextlib
import dataclasses
import math
import numbers
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from stable_baselines3.common.monitor import Monitor
from tqdm import tqdm

import feedgym
from feedgym_baselines import evaluate
from feedgym_training import checkpoints, defaults, migrations, seeds
from feedgym_training.algorithms.objective import Objective
from feedgym_training.algorithms.recipes import RECIPES, select_features, select_recipe
from feedgym_training.algorithms.search_learner import SearchLearner
from feedgym_training.callbacks import VisibilityMetrics
from feedgym_training.checkpoints import Checkpoint, Weights
from feedgym_training.rankers.storage import RANKER_FILE, save_ranker


def train(
    *,
    seed: int = 0,
    episodes: int | None = None,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    recipe: str | None = None,
    validation_seeds: int = defaults.VALIDATION_SEEDS,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = True,
    command: str | None = None,
    **settings: Any,
) -> BaseAlgorithm:
    """Train a ranker.

    Args:
        seed: The training seed.
        episodes: The total number of training episodes. The default depends on `recipe`.
        at_most: Upper bounds on metrics (constraints), such as `{"creator_gini": 0.3}`.
        at_least: Lower bounds on metrics.
        recipe: The algorithm: "search" (the default if users respond), "slots" or "ppo".
        validation_seeds: The number of seeds on which checkpoints are compared.
        out: The output directory for the best ranker, the checkpoint and TensorBoard logs.
        resume: Whether to continue the run in `out`.
        progress: Whether to show a progress bar.
        command: Text to store in the ranker's metadata.
        **settings: Environment settings.

    Returns:
        The Stable-Baselines3 model, with the weights that scored best in validation.
    """
    check_integer("seed", seed, minimum=0)
    check_integer("episodes", 1 if episodes is None else episodes)
    check_integer("validation_seeds", validation_seeds)
    if resume and out is None:
        raise ValueError("resume=True requires out, the output directory of the run")
    directory = None if out is None else Path(out).expanduser()
    if resume and directory and (stored := Checkpoint.read(directory)):
        recipe = recipe or stored.run["recipe"]
    scenario = feedgym.make_scenario(**settings)
    objective = Objective(scenario.settings.reward, at_most, at_least)
    recipe = select_recipe(recipe, objective.weights, scenario)
    episodes = episodes or RECIPES[recipe].default_episodes

    overrides: dict[str, Any] = {"reward": dict.fromkeys(objective.weights, 0.0) | objective.reward}
    if recipe == "search":
        overrides |= {"identities": True, "features": select_features(recipe, scenario)}
    env = Monitor(gymnasium.make("FeedVisibility-v0", scenario=scenario, **overrides))
    model = RECIPES[recipe].build_model(env, objective, seeds.derive_episode_seed(seed, 0))
    options = {"seed": seed, "recipe": recipe, "validation_seeds": validation_seeds}
    options |= {"at_most": dict(at_most or {}), "at_least": dict(at_least or {})}
    run = checkpoints.describe_run(scenario, **options)
    fields: Any = {"run": run, "multipliers": objective.multipliers, "latest": _get_weights(model)}
    initial = Checkpoint(**fields)
    interval = RECIPES[recipe].validation_interval
    trainer = _Trainer(model, scenario, objective, initial, interval, directory, command)

    lock = Checkpoint.lock(directory, resume) if directory else contextlib.nullcontext()
    with lock as stored, _use_single_thread():
        if stored:
            trainer.resume_from(stored, episodes)
        elif directory:
            initial.write(directory)
        start = trainer.checkpoint.episodes
        with (
            _attach_logger(model, directory),
            tqdm(initial=start, total=episodes, unit="episode", disable=not progress) as bar,
        ):
            for _ in range(start, episodes):
                metrics = trainer.train_episode()
                bar.set_postfix({name: metrics[name] for name in objective.weights}, False)
                bar.update()
            best = trainer.restore_best()
    if objective.compute_violation(best) > 0:
        values = ", ".join(f"{name} {best[name]:.3f}" for name, _, _ in objective.constraints)
        message = f"no checkpoint satisfied at_most and at_least; the nearest has {values}"
        warnings.warn(message, stacklevel=2)
    return model


def check_integer(name: str, value: Any, minimum: int = 1) -> None:
    """Unlike `check_count`, reject floats such as 2.0, which `range` and seeding cannot use."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be an int of {minimum} or more, not {value!r}")


@dataclasses.dataclass
class _Trainer:
    model: Any
    scenario: feedgym.Scenario
    objective: Objective
    checkpoint: Checkpoint
    validation_interval: int
    directory: Path | None
    command: str | None

    def resume_from(self, stored: Checkpoint, episodes: int) -> None:
        assert self.directory
        checkpoints.check_same_run(self.directory, stored.run, self.checkpoint.run)
        if stored.episodes > episodes:
            raise ValueError(f"{episodes=}, but {self.directory} has completed {stored.episodes}")
        if self.scenario.has_hooks and not migrations.reproduces_validation(stored, self._evaluate):
            raise ValueError(checkpoints.CHANGED_FUNCTIONS_MESSAGE.format(self.directory))
        migrations.discard_final_validation(stored, self.validation_interval)
        self.checkpoint = stored
        _set_weights(self.model, stored.latest)
        self.objective.set_multipliers(stored.multipliers)
        self.model.num_timesteps = stored.episodes * self.scenario.settings.rounds
        self.model._n_updates = stored.episodes

    def train_episode(self) -> dict[str, float]:
        """Learn from one more episode, and return its metrics."""
        model, state, callback = self.model, self.checkpoint, VisibilityMetrics()
        state.episodes += 1
        uses_gradients = not isinstance(model, SearchLearner)
        if uses_gradients:  # reset all other state, so that a checkpoint needs only the weights
            model.set_random_seed(seeds.derive_episode_seed(state.run["seed"], state.episodes))
            model.set_env(model.get_env(), force_reset=True)
            model.policy.optimizer.state.clear()
        rounds = self.scenario.settings.rounds
        model.learn(rounds, callback, log_interval=None, reset_num_timesteps=False)
        if uses_gradients:
            if state.episodes > 1:  # the first episode ran the untrained policy
                self.objective.update_multipliers(callback.latest, state.episodes)
            for name, weight in self.objective.weights.items():
                model.logger.record(f"weights/{name}", weight)
        state.latest, state.multipliers = _get_weights(model), self.objective.multipliers
        if state.episodes % self.validation_interval == 0:
            self._validate_latest()
        model.dump_logs()
        if state.best_episode == state.episodes:
            self._export_ranker()
        if self.directory:
            state.write(self.directory)
        return callback.latest

    def restore_best(self) -> dict[str, float]:
        """Load and export the best weights, and return their validation metrics.

        The last episode is validated too, but not checkpointed: a longer run would skip it.
        """
        if self.checkpoint.episodes % self.validation_interval:
            self._validate_latest()
            self.model.logger.dump(self.model.num_timesteps)
        _set_weights(self.model, self.checkpoint.best)
        self._export_ranker()
        return self.checkpoint.best_metrics

    def _evaluate(self, weights: Weights | None = None) -> dict[str, float]:
        """Return the mean metrics on the validation seeds, after loading any `weights`."""
        if weights:
            _set_weights(self.model, weights)
        seed_range = seeds.get_validation_seeds(self.checkpoint.run["validation_seeds"])
        with warnings.catch_warnings():  # a rare feature may first occur in a later episode
            warnings.filterwarnings("ignore", ".* was not trained on the feature")
            runs = evaluate(self.model, seed_range, scenario=self.scenario)
        means = runs.drop(columns=["policy", "seed"]).mean()
        return {str(name): 0.0 if math.isnan(value) else value for name, value in means.items()}

    def _validate_latest(self) -> None:
        state, metrics = self.checkpoint, self._evaluate()
        for name, value in metrics.items():
            self.model.logger.record(f"validation/{name}", value)
        if not state.best or self.objective.is_better(metrics, state.best_metrics):
            state.best, state.best_metrics = state.latest, metrics
            state.best_episode = state.episodes

    def _export_ranker(self) -> None:
        # `model.save` stores `policy_kwargs`, but none of the policy's attributes.
        self.model.policy_kwargs["about"] = self.model.policy.about = {
            "command": self.command,
            "version": feedgym.__version__,
            **self.checkpoint.model_dump(include={"run", "episodes", "best_episode"}),
            "validation": self.checkpoint.best_metrics,
        }
        if self.directory:
            save_ranker(self.model, self.directory / RANKER_FILE, overwrite=True)


def _get_weights(model: BaseAlgorithm) -> Weights:
    if isinstance(model, SearchLearner):
        return model.search.arrays
    return {name: tensor.numpy().copy() for name, tensor in model.policy.state_dict().items()}


def _set_weights(model: BaseAlgorithm, weights: Weights) -> None:
    if isinstance(model, SearchLearner):
        model._restore_search(weights)
    else:
        model.policy.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


@contextlib.contextmanager
def _use_single_thread() -> Iterator[None]:
    """More threads are no faster at this model size, and sums would depend on the thread count."""
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        yield


@contextlib.contextmanager
def _attach_logger(model: BaseAlgorithm, directory: Path | None) -> Iterator[None]:
    """Log to TensorBoard in `directory`, if any. SB3's default creates a temporary directory."""
    outputs: Any = [TensorBoardOutputFormat(str(directory / "tensorboard"))] if directory else []
    model.set_logger(Logger(None, outputs))
    try:
        yield
    finally:
        model.logger.close()
        model.set_logger(Logger(None, []))

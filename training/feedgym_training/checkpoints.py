"""The checkpoint of a training run, and the check that a resumed run is the same run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from feedgym import Scenario, Settings
from feedgym_baselines import evaluate
from feedgym_baselines.execution.directories import check_resume_compatible
from feedgym_baselines.execution.manifests import Manifest
from feedgym_baselines.execution.records import describe_settings, normalize_json
from feedgym_baselines.policies.builtin.fairness import Greedy
from feedgym_training import seeds
from feedgym_training.rankers.storage import FORMAT_VERSION, encode_tensors, read_tensors

Weights = dict[str, Any]  # NumPy arrays by name
CHANGED_FUNCTIONS_MESSAGE = (
    "{} contains a different run: the custom attention model, pools, terms or creator model no "
    "longer reproduce its stored results. Choose a new output directory"
)


class Checkpoint(Manifest):
    FILE_NAME = "checkpoint.safetensors"
    LATEST_VERSION = FORMAT_VERSION

    run: dict[str, Any]  # everything that determines the result, except the episode count
    multipliers: list[float]
    episodes: int = 0
    best_episode: int = 0
    best_metrics: dict[str, float] = Field(default_factory=dict)
    latest: Weights = Field(default_factory=dict)
    best: Weights = Field(default_factory=dict)

    def encode(self) -> bytes:
        parts = {"latest": self.latest, "best": self.best}
        arrays = {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}
        state = self.model_dump(exclude={"format_version", *parts})
        return encode_tensors("checkpoint", arrays, state=state)

    @classmethod
    def decode(cls, path: Path) -> dict[str, Any]:
        arrays, header = read_tensors(path, "checkpoint")
        values = {"format_version": header["format_version"], **header.get("state", {})}
        for key, array in arrays.items():
            part, _, name = key.partition("/")
            values.setdefault(part, {})[name] = array
        return values


def describe_run(scenario: Scenario, **options: Any) -> dict[str, Any]:
    """Return the identity of a run, normalized as JSON.

    Inspection cannot detect a change in the behaviour of a user's functions, so `trace` contains
    the metrics of one episode that calls them on varied feeds.
    """
    trace = None
    if scenario.has_hooks:
        runs = evaluate(Greedy(strength=1.0), seeds.get_validation_seeds(1), scenario=scenario)
        trace = runs.drop(columns=["policy", "seed"]).iloc[0].to_dict()
    custom = {"custom_pools": [*scenario.custom_pools], "custom_terms": [*scenario.custom_terms]}
    settings = scenario.settings.model_dump() | {"graph": scenario.compute_fingerprint()}
    return normalize_json({**settings, **custom, **options, "trace": trace})


def check_same_run(
    directory: Path, stored: Mapping[str, Any], requested: Mapping[str, Any]
) -> None:
    check_resume_compatible(directory, _normalize_run(stored), _normalize_run(requested))
    old, new = stored.get("trace", requested["trace"]), requested["trace"]  # format 1 has none
    if (old is None) != (new is None) or not (old or {}).items() <= (new or {}).items():
        raise ValueError(CHANGED_FUNCTIONS_MESSAGE.format(directory))


def _normalize_run(run: Mapping[str, Any]) -> dict[str, Any]:
    """Add the settings that later releases introduced, and omit the path of a graph file."""
    settings = {name: run[name] for name in Settings.model_fields if name in run}
    defaults = normalize_json(Settings(preset=run["preset"]).model_dump())
    options = {name: run[name] for name in run if name not in (*settings, "trace")}
    return defaults | options | describe_settings(settings, run["graph"])

"""The entry points that stored Minari datasets name still create their environments."""

import json
import subprocess
import sys

import pytest

from feedgym.envs.migrations import MOVED_MODULES

# Each stored entry point, with the id of its environment.
STORED_ENTRY_POINTS = {
    "feedgym.env:FeedVisibilityEnv": "FeedVisibility-v0",
    "feedgym.loop:PopularityLoopEnv": "PopularityLoop-v0",
    "feedgym.weights_env:FeedVisibilityWeightsEnv": "FeedVisibilityWeights-v0",
    "feedgym.views.daily:FeedVisibilityDailyEnv": "FeedVisibilityDaily-v0",
    "feedgym.views.loop:PopularityLoopEnv": "PopularityLoop-v0",
    "feedgym.views.weights:FeedVisibilityWeightsEnv": "FeedVisibilityWeights-v0",
}
# Like Minari, it imports feedgym only through the spec's entry point.
SCRIPT = """
import sys
import gymnasium
from gymnasium.envs.registration import EnvSpec

spec = EnvSpec.from_json(sys.argv[1])
assert "feedgym" not in sys.modules
env = gymnasium.make(spec)
assert type(env.unwrapped) is type(gymnasium.make(spec.id).unwrapped)
assert env.unwrapped.settings.feed_size == 3
"""


def test_every_moved_module_has_a_tested_entry_point():
    modules = {entry_point.partition(":")[0] for entry_point in STORED_ENTRY_POINTS}
    assert modules == MOVED_MODULES.keys() - {"feedgym.views"}  # a package without environments


@pytest.mark.slow
@pytest.mark.parametrize(("entry_point", "env_id"), STORED_ENTRY_POINTS.items())
def test_stored_entry_point_creates_its_environment_in_a_new_process(entry_point, env_id):
    spec = {
        "id": env_id,
        "entry_point": entry_point,
        "kwargs": {"feed_size": 3},
        "additional_wrappers": [],
    }
    subprocess.run([sys.executable, "-c", SCRIPT, json.dumps(spec)], check=True)

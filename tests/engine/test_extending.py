"""The manual's feature, metric and mechanism are added to a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import feedgym
from feedgym.engine.retrieval.similarity import count_colikes
from feedgym.engine.state.simulation_state import TABLES, declare_table
from feedgym.simulation.builder import SimulationBuilder

MANUAL = Path(__file__).parents[2] / "docs" / "how-to" / "extend-the-engine.md"
FEATURE, METRIC, MECHANISM = re.findall(r"```py\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
# In settings.py: the end of each list of mechanisms.
REGISTRATIONS = {"order": "    Turnover,\n)\n", "bases": "    Turnover,\n):"}

EPISODE_SCRIPT = """
import json, gymnasium, feedgym
env = gymnasium.make("FeedVisibility-v0", features=["audience"], weekend_skip=1, n_users=100,
                     days=7, reward={"feed_length": 1}, record_impressions=True).unwrapped
obs, info = env.reset(seed=0)
for _ in range(100):
    obs, reward, _, _, info = env.step(obs["mask"])
creators = env.contents()["creator"][env.candidate_ids[obs["mask"]]]
observed = feedgym.unsquash(feedgym.feature(obs, "audience"), "audience")[obs["mask"]]
result = {"observed": observed.tolist(), "expected": env.users()["impressions"][creators].tolist()}
for _ in range(68):
    obs, reward, _, _, info = env.step(obs["mask"])
log = env.impressions()
result |= {"metric": info["feed_length"], "length": log.groupby(["round", "reader"]).size().mean()}
result |= {"last_round": int(log["round"].max()), "description": feedgym.describe("feed_length")}
print(json.dumps(result))
"""


def run_extended_copy(
    directory, code, feature=FEATURE, metric=METRIC, mechanism=MECHANISM, lists=REGISTRATIONS
):
    package = shutil.copytree(Path(feedgym.__file__).parent, directory / "feedgym")
    for file, addition in (("features/candidate.py", feature), ("metrics/builtin.py", metric)):
        with (package / "engine" / file).open("a", encoding="utf-8") as source:
            source.write(f"\n\n{addition}")
    (package / "engine" / "mechanisms" / "weekends.py").write_text(mechanism, encoding="utf-8")
    settings = package / "config" / "settings.py"
    text = settings.read_text(encoding="utf-8")
    for end in map(REGISTRATIONS.get, lists):
        assert text.count(end) == 1
        text = text.replace(end, end.replace(",", ", Weekends,"))
    if lists:
        first_import = "from feedgym.engine.mechanisms."
        line = f"{first_import}weekends import Weekends\n"
        text = text.replace(first_import, line + first_import, 1)
    settings.write_text(text, encoding="utf-8")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_documented_extensions_compile_and_run(tmp_path):
    process = run_extended_copy(tmp_path, EPISODE_SCRIPT)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["observed"] == pytest.approx(result["expected"], rel=1e-4)
    assert max(result["expected"]) > 0
    assert result["metric"] == pytest.approx(result["length"])
    assert result["last_round"] == 5 * 24 - 1
    assert result["description"] == "The mean number of items in a feed."


def test_optional_features_keep_their_released_order():
    expected = """age_hours weighted_exposure contents_created likes dislikes comments shares
        estimated_like estimated_comment estimated_share estimated_dislike bait tenure"""
    assert list(feedgym.ALL_FEATURES) == [*feedgym.FEATURES, *expected.split()]


def strip_docstrings(source):
    return re.sub(r' *""".*"""\n', "", source)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"feature": strip_docstrings(FEATURE)}, "audience needs a docstring"),
        ({"feature": FEATURE.replace("half_saturation=100", "")}, "'half_saturation'"),
        ({"feature": FEATURE.replace("audience", "age")}, "age is declared twice"),
        ({"metric": METRIC.replace("state: SimulationState", "")}, "feed_length must take 1"),
        ({"mechanism": strip_docstrings(MECHANISM)}, "Weekends needs a docstring"),
        ({"mechanism": MECHANISM.replace('when="weekend_skip"', 'when="skip"')}, "no setting"),
        ({"lists": []}, "weekends.py is not among the bases"),
        ({"lists": ["order"]}, "weekends.py is not among the bases"),
        ({"lists": ["bases"]}, "Weekends is missing from MECHANISM_ORDER"),
    ],
)
def test_incomplete_declaration_fails_at_import(tmp_path, overrides, message):
    process = run_extended_copy(tmp_path, "import feedgym", **overrides)
    assert process.returncode and message in process.stderr.splitlines()[-1]


@pytest.mark.parametrize("used_by", ["count_colikes", count_colikes.function])
def test_used_by_rejects_anything_but_a_hook(used_by):
    with pytest.raises(TypeError, match="used_by of the table 'example' must be a Hook"):
        declare_table("example", "i4", "users", used_by=used_by)
    assert "example" not in TABLES


@pytest.mark.parametrize("pool_size", [0, 10])
def test_memory_is_reserved_only_if_its_hook_is_selected(pool_size):
    pools = {"user_cf": pool_size, "item_cf": 0}
    builder = SimulationBuilder(feedgym.make_scenario(pools=pools, features=["age"]))
    assert (builder.sizes.count_bytes("neighbours") > 0) == (pool_size > 0)
    assert (builder.estimate_memory()["co-likes (recent_likers)"] > 0) == (pool_size > 0)

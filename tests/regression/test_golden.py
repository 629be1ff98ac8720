"""A seed gives the same results in every release.

After an intended model change, `python -m tests.regression.test_golden` regenerates them.
"""

import json
from pathlib import Path

import pytest

import feedgym
from feedgym_baselines import PAPER_POLICIES, evaluate, make_policy
from tests.support.scenarios import make_unwrapped_env

GOLDEN_PATH = Path(__file__).parents[1] / "fixtures" / "golden.json"
GOLDEN_METRICS = ["content_gini", "creator_gini", "relevance", "engagement"]
SETTINGS = {
    **{preset: {"preset": preset} for preset in feedgym.PRESETS},
    "erdos_renyi": {"topology": "erdos_renyi"},
}


def compute_results(settings):
    runs = evaluate([*PAPER_POLICIES, "Random"], [7], days=5, **settings)
    values = runs.set_index("policy")[GOLDEN_METRICS].stack()
    values = {f"{policy} {metric}": value for (policy, metric), value in values.items()}

    env, policy = make_unwrapped_env(days=5, **settings), make_policy("LR")
    obs, _ = env.reset(seed=2**63 + 11)
    for _ in range(100):
        obs, *_, info = env.step(policy(obs))
    sums = {name: feedgym.feature(obs, name).sum(dtype=float) for name in feedgym.FEATURES}
    return values | {f"info {k}": v for k, v in info.items()} | sums


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_seeded_results_match_the_golden_values(name):
    expected, actual = json.loads(GOLDEN_PATH.read_text())[name], compute_results(SETTINGS[name])
    assert {key: actual[key] for key in expected} == pytest.approx(expected, rel=1e-6)


if __name__ == "__main__":
    golden = {
        name: {key: float(f"{value:.9g}") for key, value in compute_results(settings).items()}
        for name, settings in SETTINGS.items()
    }
    GOLDEN_PATH.write_text(json.dumps(golden, indent=1) + "\n")

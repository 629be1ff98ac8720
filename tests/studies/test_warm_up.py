"""Studies of presets that have a warm-up."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from feedgym_baselines import make_env
from feedgym_baselines.studies import Study, run_study
from tests.support.scenarios import run_episode

SETTINGS = {"n_users": 60, "activity": 0.2}


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["microblog", "fair-v1"])
@pytest.mark.parametrize("days", [4, 30])
def test_reinforcement_by_age_is_over_the_items_of_the_episode(preset, days):
    settings = {"preset": preset, "days": days, **SETTINGS}
    ages = run_study(Study("FP", [3], **settings), workers=1).ages.set_index("age")
    for age in (5, 20):
        env = make_env("FP", reinforcement_age=age, **settings)
        run_episode(env, env.policy, seed=3)
        items = env.contents().query("round >= 0 and not live")
        expected = spearmanr(items["early_reactions"], items["later_impressions"]).statistic
        assert ages.loc[age, "rho"] == pytest.approx(expected)


def test_reinforcement_by_age_is_undefined_until_an_item_of_the_episode_expires():
    results = run_study(Study("FP", 1, preset="microblog", days=1, **SETTINGS), workers=1)
    assert len(results.ages) == 47 and np.isnan(results.ages["rho"]).all()

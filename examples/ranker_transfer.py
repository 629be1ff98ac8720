"""Test whether a packaged ranker generalizes to scenarios that it was not trained on.

python examples/ranker_transfer.py RANKER [UNDIRECTED_GRAPH_FILE]
"""

import sys

from feedgym_baselines import PAPER_POLICIES, evaluate
from feedgym_training import load_ranker
from feedgym_training.pareto.comparison import compute_margin, pivot_by_seed

SCENARIOS = {  # name: (seed count, settings)
    "as trained": (10, {}),
    "random graph": (10, {"topology": "erdos_renyi"}),
    "10,000 users": (3, {"n_users": 10_000}),
    **{path: (3, {"topology": path, "directed": False}) for path in sys.argv[2:]},
}


def format_gain(runs, name, metric, sign):
    """Format the difference, paired by seed, from the paper's best policy on `metric`."""
    values = sign * pivot_by_seed(runs, metric)
    best = values.loc[list(PAPER_POLICIES)].mean(axis=1).idxmax()
    gaps = sign * (values.loc[[name]] - values.loc[best]).to_numpy()
    mean = sign * values.loc[name].mean()
    return f"{metric} {mean:.3f} ({gaps.mean():+.3f} ± {compute_margin(gaps):.3f} on {best})"


ranker = load_ranker(sys.argv[1] if len(sys.argv) > 1 else "paper-fair")
run = ranker.about["run"]
weights = run["reward"] | dict.fromkeys(run["at_most"], -1)
signs = {metric: 1 if weight > 0 else -1 for metric, weight in weights.items()}
for label, (seeds, settings) in SCENARIOS.items():
    runs = evaluate([ranker, *PAPER_POLICIES], seeds, preset=run["preset"], **settings)
    gains = [format_gain(runs, ranker.name, metric, sign) for metric, sign in signs.items()]
    print(label, *gains, sep=" | ", flush=True)

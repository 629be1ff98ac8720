"""Map the popularity loop's final Gini over α and ε: `python examples/loop_map.py map.png`."""

import sys

import gymnasium
import numpy as np
from matplotlib.figure import Figure

from feedgym_baselines import make_policy

ALPHAS = (0, 0.5, 1, 1.5, 2, 3, 4)
EPSILONS = (0, 0.1, 0.25, 0.5, 1)
SEEDS = range(10)


def simulate_gini(alpha: float, epsilon: float, seed: int) -> float:
    env = gymnasium.make("feedgym:PopularityLoop-v0")
    policy = make_policy("RichGetRicher", alpha=alpha, epsilon=epsilon)
    policy.reset(seed)
    obs, info = env.reset()
    truncated = False
    while not truncated:
        obs, _, _, truncated, info = env.step(policy(obs))
    return info["gini"]


def main(path: str) -> None:
    ginis = np.array([[[simulate_gini(a, e, s) for s in SEEDS] for a in ALPHAS] for e in EPSILONS])
    means = ginis.mean(axis=-1)
    print(means.round(3), f"largest standard deviation: {ginis.std(axis=-1, ddof=1).max():.3f}")
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(means, origin="lower", vmin=0, vmax=1, aspect="auto"), label="Gini")
    for (row, column), gini in np.ndenumerate(means):
        color = "white" if gini < 0.55 else "black"
        axes.text(column, row, f"{gini:.2f}", ha="center", va="center", color=color)
    axes.set_xticks(range(len(ALPHAS)), map(str, ALPHAS))
    axes.set_yticks(range(len(EPSILONS)), map(str, EPSILONS))
    axes.set(xlabel="Popularity bias α", ylabel="Exploration rate ε")
    axes.set_title("Gini of exposure after 1,000 rounds")
    figure.savefig(path)


if __name__ == "__main__":
    main(sys.argv[1])

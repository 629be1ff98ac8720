"""The manual's tables on the `microblog` preset.

python benchmarks/microblog_study.py ranges | experiments | findings
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

import feedgym
from feedgym import Act, metrics
from feedgym.api.data import export_impressions, export_log
from feedgym_baselines import PAPER_POLICIES, make_policy
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.policies.builtin.platforms import HackerNews
from timing import print_header, print_row

SEEDS = range(10)  # the preset was tuned on seeds 1,000 to 1,004
RANGES = {
    "Gini of followers": (0.85, 0.95),
    "Users who never post": (0.2, 0.6),
    "Likes per impression": (0.02, 0.07),
    "Gini of creators' impressions": (0.85, 0.98),
    "comments_per_like": (0.03, 0.3),
    "posting_gini": (0.5, 0.8),
    "creator_likes_gini": (0.68, 0.97),
    "unliked_share": (0.25, 0.55),
    "top1_likes_share": (0.2, 0.6),
    "reaction_age": (1, 7),
    "burstiness": (0.05, 0.25),
    "author_effect": (0.45, 0.85),
}


def run_policy(policy, seed, **settings):
    scenario = feedgym.make_scenario(preset="microblog", **settings)
    return Run(policy, scenario, seed).simulate()


def measure_seeds(measure, *arguments):
    return pd.DataFrame([measure(seed, *arguments) for seed in SEEDS])


def format_mean_std(values):
    return f"{values.mean():.3g} ± {values.std():.2g}"


def get_liked_items(simulation):
    """Return the item id of each like that came from a feed of the episode."""
    events = simulation.get_interactions()
    return events.item[(events.act == Act.LIKE) & (events.user >= 0) & (events.round >= 0)]


def measure_statistics(seed):
    simulation = run_policy("Twitter", seed).simulation
    log, impressions = (
        export_log(simulation, follows=False),
        simulation.get_counts().creator_impressions,
    )
    creators = log.posts["author"].unique()
    return log.facts().iloc[0].to_dict() | {
        "Gini of followers": metrics.gini(simulation.get_public_state().followers),
        "Users who never post": 1 - len(creators) / len(impressions),
        "Likes per impression": len(get_liked_items(simulation)) / impressions.sum(),
        "Gini of creators' impressions": metrics.gini(impressions[creators]),
    }


def print_ranges():
    table = measure_seeds(measure_statistics)
    print_header("Quantity", "Range", "`microblog`", "Seeds inside")
    for name, (low, high) in RANGES.items():
        values = table[name]
        print_row(name, f"{low}–{high}", format_mean_std(values), values.between(low, high).sum())


def measure_impressions(seed, policy):
    simulation = run_policy(policy, seed, record_impressions=True).simulation
    table = export_impressions(simulation)
    counts, events = simulation.get_counts(), simulation.get_interactions()
    items, rounds = table["content"].to_numpy(), table["round"].to_numpy()
    # Likes are sorted by (item, round), so two binary searches count those before an impression.
    stride, is_like = 10_000, events.act == Act.LIKE
    likes = np.sort(events.item[is_like].astype(int) * stride + events.round[is_like] + stride // 2)
    starts = items * stride
    prior_likes = likes.searchsorted(starts + rounds + stride // 2) - likes.searchsorted(starts)
    like_counts = np.bincount(get_liked_items(simulation), minlength=len(counts.created))
    return {
        "likes per impression": (table["outcome"] == "like").mean(),
        "median age in minutes": 60 * np.median(rounds - counts.created[items]),
        "median likes when shown": np.median(prior_likes),
        "Gini of posts' likes in feeds": metrics.gini(like_counts[counts.created >= 0]),
    }


@dataclass
class InitialLikeBoost(HackerNews):
    """Every tenth item is ranked as if it had one more like."""

    def item_scores(self, state, live, hours):
        return (state.likes[live] + (state.live % 10 == 0)) ** 0.8 / (hours + 2) ** self.gravity


def measure_initial_like_gain(seed):
    state = run_policy(InitialLikeBoost(), seed).simulation.get_public_state()
    control = run_policy("HackerNews", seed).simulation.get_public_state()
    is_treated = (np.arange(len(state.likes)) % 10 == 0) & (state.created >= 0)
    return {"gain in likes": state.likes[is_treated].mean() / control.likes[is_treated].mean() - 1}


def print_experiments():
    policies = {"Twitter": "Twitter", "chronological": make_policy("F", follower_share=1.0)}
    policies |= {"P": "P", "Random": "Random"}
    for name, policy in policies.items():
        print(name, measure_seeds(measure_impressions, policy).apply(format_mean_std).to_dict())
    gains = measure_seeds(measure_initial_like_gain)
    print("one like at birth", gains.apply(format_mean_std).to_dict())


def measure_visibility(seed, policy):
    run = run_policy(policy, seed)
    impressions = run.simulation.get_counts().creator_impressions
    followers = run.simulation.network.count_followers()
    hubs = np.argsort(-followers, kind="stable")[: len(followers) // 10]
    return run.compute_metrics() | {"hubs_share": impressions[hubs].sum() / impressions.sum()}


def print_findings():
    columns = ["content_coverage", "creator_coverage", "content_gini", "creator_gini", "hubs_share"]
    columns += ["reinforcement", "engagement", "fallback_share"]
    print_header("", *columns)
    for policy in (*PAPER_POLICIES, "Random", "Twitter"):
        means = measure_seeds(measure_visibility, policy)[columns].mean()
        print_row(f"`{policy}`", *(f"{mean:.2f}" for mean in means))


if __name__ == "__main__":
    commands = {
        "ranges": print_ranges,
        "experiments": print_experiments,
        "findings": print_findings,
    }
    commands[sys.argv[1]]()

"""The manual's results on the `realistic` preset, as Markdown tables."""

from pathlib import Path
from typing import Annotated, Any

import gymnasium
import matplotlib.pyplot as plt
import pandas as pd
import typer

import feedgym
from feedgym_baselines import PAPER_POLICIES, evaluate, make_policy
from feedgym_baselines.evaluation.rollout import roll_out
from feedgym_baselines.evaluation.statistics import compute_t_margin

BASELINES = (*PAPER_POLICIES, "Random")
VARIED_SETTINGS = (
    "skip_probability",
    "exposure_memory",
    "motivation_scale",
    "dormancy_threshold",
    "comeback_probability",
    "good_feed",
    "satisfaction_rate",
    "min_presence",
    "share_probability",
    "follow_probability",
    "unfollow_probability",
    "homophily",
    "home_topic_weight",
)
UPPER_BOUNDS = {"good_feed": 1.0, "homophily": 0.99}  # doubling would exceed these settings' bounds
FINDINGS = {
    "content_coverage": ("RC", "P", "UCF"),
    "creator_coverage": ("P",),
    "content_gini": ("RC", "P", "UCF", "ICF"),
    "creator_gini": ("RC", "P", "UCF", "F", "FP", "LR"),
    "hub_share": ("P", "F", "FP", "LR"),
    "reinforcement": ("P", "FP", "UCF"),
}

app = typer.Typer(help=__doc__, add_completion=False)


def print_table(table: pd.DataFrame, digits: int = 2) -> None:
    cells = table.map(lambda x: f"{x:.{digits}f}" if isinstance(x, float) else str(x))
    for row in (["", *table.columns], ["---"] * (table.shape[1] + 1), *cells.itertuples()):
        print("|", " | ".join(row), "|")
    print()


def collect_infos(env: Any, policy: Any, seed: int) -> list[dict[str, float]]:
    return [transition.info for transition in roll_out(env, policy, env.reset(seed=seed)[0])]


def make_env(**settings: Any) -> Any:
    return gymnasium.make("FeedVisibility-v0", **settings).unwrapped


@app.command("policies")
def print_policies(seeds: int = 10) -> None:
    """Evaluate the built-in policies over 60 days."""
    columns = ["engagement", "active_readers", "active_creators", "creator_gini"]
    columns += ["merit_gap", "group_parity", "topic_diversity", "fallback_share"]
    names = [*BASELINES, "Greedy", "FairCo", "FrankWolfe", "ExposurePenalty"]
    runs = evaluate(names, seeds, preset="realistic").groupby("policy", sort=False)[columns]
    print_table(runs.mean())
    print("Largest standard deviations:", runs.std().max().round(3).to_dict())


@app.command("sensitivity")
def print_sensitivity(seeds: int = 3) -> None:
    """Halve and double each main parameter, and swap the attention model."""
    defaults = feedgym.Settings(preset="realistic").model_dump()
    changes: list[dict[str, Any]] = [{}]
    for name in VARIED_SETTINGS:
        value = defaults[name]
        changes += [{name: value / 2}, {name: min(value * 2, UPPER_BOUNDS.get(name, 1e9))}]
    changes += [{"position_curve": curve} for curve in ("log", "geometric")]
    changes += [{"attention": model} for model in ("cascade", "uniform")]
    rows = {}
    for change in changes:
        runs = evaluate([*BASELINES, "Greedy"], seeds, preset="realistic", **change)
        means = runs.groupby("policy").mean()
        engagement = means.engagement[list(BASELINES)]
        label = "".join(f"`{name}` {value}" for name, value in change.items()) or "as set"
        rows[label] = {"best": engagement.idxmax(), "ratio": engagement.max() / engagement.min()}
        for metric in ("engagement", "active_readers", "active_creators", "creator_gini"):
            pair = means[metric][["Random", "Greedy"]]
            rows[label][metric] = " / ".join(f"{value:.2f}" for value in pair)
    print_table(pd.DataFrame(rows).T)


@app.command("weeks")
def print_weeks(image: Path | None = None, days: int = 60, seeds: int = 10) -> None:
    """Compare Greedy with creator-aware rankers, in the first and the last week."""
    fair_rankers = [make_policy("FrankWolfe", strength=s) for s in (0.03, 0.1, 0.3, 1.0)]
    cases = {policy.name: (policy, {}) for policy in (make_policy("Greedy"), *fair_rankers)}
    cases["LR"] = make_policy("LR"), {}
    cases["Greedy, no creator churn"] = make_policy("Greedy"), {"creator_churn": False}
    rows, daily = {}, {}
    for label, (policy, changes) in cases.items():
        env = make_env(preset="realistic", days=days, reward={"engagement": 1}, **changes)
        infos = pd.concat({s: pd.DataFrame(collect_infos(env, policy, s)) for s in range(seeds)})
        seed, round_ = map(infos.index.get_level_values, (0, 1))
        daily[label] = infos.groupby([round_ // env.settings.rounds_per_day + 1, seed]).mean()
        current, greedy = (daily[key]["reward/engagement"].unstack() for key in (label, "Greedy"))
        rows[label] = {}
        for week, span in (("first week", slice(7)), ("last week", slice(-7, None))):
            difference = greedy.iloc[span].mean() - current.iloc[span].mean()
            margin = compute_t_margin(difference.sem(), seeds - 1)
            rows[label][week] = current.iloc[span].mean().mean()
            rows[label][f"Greedy's lead, {week}"] = f"{difference.mean():+.3f} ± {margin:.3f}"
        rows[label]["active_creators"] = infos.active_creators.groupby(seed).last().mean()
    print_table(pd.DataFrame(rows).T, digits=3)
    if image:
        plot_days({label: runs.groupby(level=0).mean() for label, runs in daily.items()}, image)


def plot_days(daily: dict[str, pd.DataFrame], image: Path) -> None:
    plt.style.use("tableau-colorblind10")
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    titles = {
        "reward/engagement": "Engagement",
        "active_readers": "Active readers",
        "active_creators": "Active creators",
    }
    for axis, (metric, title) in zip(axes, titles.items(), strict=True):
        for label in ("Greedy", "FrankWolfe(strength=0.1)", "LR", "FrankWolfe"):
            axis.plot(daily[label][metric], "--" if label == "LR" else "-", label=label)
        axis.set(title=title, xlabel="Day", ylim=(0.4, 1.02))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(image, dpi=90)


@app.command("findings")
def print_findings(
    graph: Annotated[str, typer.Argument(help="barabasi_albert, erdos_renyi or an edge list")],
    groups: Path | None = None,
    directed: bool = False,
    seeds: int = 3,
) -> None:
    """Measure the metrics behind the paper's takeaways, on one graph, at two presets."""
    topology: Any = graph
    if Path(graph).is_file():
        topology = feedgym.read_graph(graph, directed=directed, groups=groups)
        labels = {label for _, label in topology.nodes(data="group")}
        print(topology, f"and {len(labels)} groups", topology.graph)
    columns = {}
    for preset in ("published", "realistic"):
        env = make_env(preset=preset, topology=topology)
        runs = {p: [measure_episode(env, p, s) for s in range(seeds)] for p in PAPER_POLICIES}
        columns[preset] = {
            f"`{metric}`: {', '.join(names)}": ", ".join(
                f"{pd.DataFrame(runs[name])[metric].mean():.2f}" for name in names
            )
            for metric, names in FINDINGS.items()
        }
    print_table(pd.DataFrame(columns).T)


def measure_episode(env: Any, policy: str, seed: int) -> dict[str, float]:
    """Return the final metrics, and the impression share of the top decile by initial followers."""
    env.reset(seed=seed)
    followers = env.users().followers
    hubs = followers.nlargest(len(followers) // 10).index
    *_, info = collect_infos(env, make_policy(policy), seed)
    by_user, by_item = env.users().impressions, env.contents().impressions
    return {
        **info,
        "hub_share": by_user[hubs].sum() / by_user.sum(),
        # As in the paper, these exclude the items lost to creator churn, which `info` counts.
        "content_gini": feedgym.metrics.gini(by_item),
        "content_coverage": feedgym.metrics.coverage(by_item),
    }


if __name__ == "__main__":
    app()

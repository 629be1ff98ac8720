"""Validate calibration on held-out days of a real log, and on synthetic logs of known models."""

import time
from pathlib import Path

import pandas as pd
import typer

from feedgym import Settings, make_scenario, read_log
from feedgym.api.data import export_log
from feedgym_baselines import evaluate
from feedgym_baselines.calibration.fitting import calibrate
from feedgym_baselines.calibration.goodness_of_fit import summarize_fit
from feedgym_baselines.calibration.twin import read_alternatives
from feedgym_baselines.evaluation.run import Run

app = typer.Typer(add_completion=False)
pd.set_option("display.width", 200, "display.max_columns", 30, "display.max_rows", 200)

# The fit is misspecified for each: in attention, and in lurkers, newcomers or tastes.
_BASE_SETTINGS = {
    "n_users": 3000,
    "activity": 0.012,
    "post_probability": 0.05,
    "writing_sigma": 1.6,
    "burst_sigma": 0.8,
    "attention": "position",
    "relevance_response": True,
    "several_reactions": True,
    "comments_are_items": False,
    "comment_rate": 0.1,
    "half_life_hours": 8,
}
GROUND_TRUTH_MODELS = {
    "luck": (
        "Reddit",
        {"author_quality_sigma": 0.2, "item_quality_sigma": 0.2, "lurker_share": 0.4},
    ),
    "quality": (
        "HackerNews",
        {"item_quality_sigma": 1.0, "position_curve": "log", "relevance_bias": -3,
         "outside_views": 2},
    ),
    "follows": (
        "FP",
        {"topology": "heavy_tailed", "mean_followers": 150, "followers_sigma": 1.2,
         "newcomer_share": 0.3, "taste_dimensions": 4},
    ),
}  # fmt: skip
_COMPARED_METRICS = ["engagement", "content_gini", "creator_gini"]


def compute_mean_statistics(policy: str, settings: Settings, seeds: int) -> pd.Series:
    runs = (Run(policy, make_scenario(settings=settings), seed).simulate() for seed in range(seeds))
    return pd.concat(export_log(run.simulation, follows=False).facts() for run in runs).mean()


@app.command("holdout")
def run_holdout(log: Path, out: Path, policy: str = "HackerNews", seed: int = 0) -> None:
    """Fit the first half of a log's windows; validate on the rest, within 2 sd of all windows."""
    full_log = read_log(log)
    starts = full_log.facts().index
    half, start_time = len(starts) // 2, time.perf_counter()
    first_half = full_log.between(end=starts[half])
    twin = calibrate(first_half, policy, seed=seed)
    twin.write(out)
    seconds = time.perf_counter() - start_time
    print(f"Fitted in {seconds:.0f} s. On the training half: {summarize_fit(twin.fit)}")
    halves = {"first": first_half, "second": full_log.between(start=starts[half])}
    table = pd.DataFrame({name: part.summarize_facts()["mean"] for name, part in halves.items()})
    table["tolerance"] = 2 * full_log.summarize_facts()["sd"]
    for name, model in twin.alternatives.items():
        table[name] = compute_mean_statistics(policy, Settings(**model), seeds=20)
    print(table.round(3))
    for name in twin.alternatives:
        missed = ~((table[name] - table["second"]).abs() <= table["tolerance"])
        print(f"{name} meets {(~missed).sum()} of 13; misses {list(table.index[missed])}")


def _compute_effect(before: str, after: str, model: dict) -> pd.Series:
    runs = evaluate([before, after], seeds=6, **model).groupby("policy")[_COMPARED_METRICS].mean()
    effect = runs.loc[after] - runs.loc[before]
    effect["engagement"] /= runs.loc[before, "engagement"]
    return effect


@app.command("recovery")
def run_recovery(names: list[str], effort: float = 1.0) -> None:
    """Fit a log without impressions, and compare the effects of a change to RC with the truth."""
    for name in names:
        policy, changes = GROUND_TRUTH_MODELS[name]
        truth = _BASE_SETTINGS | changes
        run = Run(policy, make_scenario(**truth, days=180), seed=0).simulate()
        log = export_log(run.simulation, follows=name == "follows")
        twin = calibrate(log, policy, effort=effort)
        print(f"\n{name}, under {policy}: {summarize_fit(twin.fit)}\n{twin.fit.round(3)}")
        models = {"truth": truth, **twin.alternatives}
        effects = {key: _compute_effect(policy, "RC", model) for key, model in models.items()}
        print(pd.DataFrame(effects).round(3))


@app.command("findings")
def run_findings(twin: Path, seeds: int = 10) -> None:
    """Evaluate the paper's policies in each of a twin's models."""
    metrics = [*_COMPARED_METRICS, "content_coverage", "creator_coverage"]
    metrics += ["reinforcement", "fallback_share"]
    for name, model in read_alternatives(twin).items():
        runs = evaluate(["RC", "P", "UCF", "ICF", "HackerNews"], seeds=seeds, **model)
        print(f"\n{name}\n{runs.groupby('policy', sort=False)[metrics].mean().round(3)}")


if __name__ == "__main__":
    app()

"""Figure selection: the paper's fourteen figures, or the same kinds for any other study."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feedgym_baselines.policies.registry import PAPER_POLICIES
from feedgym_baselines.reports.labels import shorten_labels
from feedgym_baselines.reports.style import policy_styles
from feedgym_baselines.studies.analyses import MIN_RUNS_IN_BIN, visibility_network
from feedgym_baselines.studies.published import RANDOM, SCALE_FREE
from feedgym_baselines.studies.reporting import figures, overview
from feedgym_baselines.studies.results import Results

MAX_PER_FIGURE = 12  # policies or named variants
MAX_OVERVIEWS = 36

_VOLUME_CAPTION = (
    "Distribution of impressions among the contents and creators that had any. "
    "A curve breaks at empty bins, and bands that reach zero are left out"
)
_CHANGE_CAPTION = "Change in concentration and coverage from the baseline"
_BINS_NOTE = f"A bin is drawn if {MIN_RUNS_IN_BIN} seeds fill it, or all of them"
_DEGREE_CAPTION = f"Creators' volume and unique reach by degree, less the baseline's. {_BINS_NOTE}"
_AGE_CAPTION = (
    "Spearman's ρ between reactions before an age and impressions from that age on. "
    "Feeds under which it is undefined are left out"
)
_LORENZ_CAPTION = "Lorenz curves of impressions; the grey diagonal is equality"
_NETWORK_CAPTION = (
    "The best-connected users, by degree from the centre outwards, inside a ring of the most "
    "visible others. Size shows degree. Seed {}"
)
_CROSS_NOTE = ". A cross on the axis marks a point that is omitted because a run is missing"

Tables = Mapping[str, pd.DataFrame]  # the analyses, by name
Panel = tuple[str, str, Sequence[str]]  # title, variant, policies


class FigureSpec(NamedTuple):
    caption: str
    draw: Callable[[], Any]  # binds only the rows it needs, since it is sent to a worker


class _PlotBinder:
    def __init__(self, results: Results, tables: Tables, policies: Sequence[str]) -> None:
        self.results, self.tables = results, tables
        # The plotted policies come first, and so get the most distinct styles.
        labels = dict.fromkeys([*policies, *results.policies])
        self.styles = policy_styles(labels, results.paper_feeds)

    def select_rows(self, table: str, variant: str, policies: Sequence[str]) -> pd.DataFrame:
        rows = self.tables[table]
        return rows[(rows["variant"] == variant) & rows["policy"].isin(policies)]

    def bind_curves(self, plot: Any, table: str, *panels: Panel) -> Callable[[], Any]:
        parts = [(panel[0], self.select_rows(table, *panel[1:])) for panel in panels]
        return functools.partial(plot, parts, self.styles)

    def bind_differences(self, variant: str, policies: Sequence[str]) -> Callable[[], Any]:
        rows = self.select_rows("differences", variant, policies)
        return functools.partial(figures.plot_differences, rows, self.styles)

    def bind_networks(self, variant: str, policies: Sequence[str], seed: int) -> Callable[[], Any]:
        names = shorten_labels(self.styles)
        runs = [(names[p], *visibility_network(self.results, p, variant, seed)) for p in policies]
        return functools.partial(figures.plot_networks, runs)


def select_paper_figures(results: Results, tables: Tables) -> list[FigureSpec]:
    """Return the paper's figures, in its order."""
    binder, seed = _PlotBinder(results, tables, PAPER_POLICIES), results.seeds[0]
    volumes = functools.partial(
        binder.bind_curves, figures.plot_distribution, "volume_distribution"
    )
    degrees = functools.partial(binder.bind_curves, figures.plot_by_degree, "differences_by_degree")
    ages = functools.partial(binder.bind_curves, figures.plot_reinforcement, "reinforcement_by_age")
    lorenz = functools.partial(binder.bind_curves, figures.plot_lorenz_curves, "lorenz_curves")
    global_, aware, network = ("RC", "P", "UCF"), ("F", "FP", "LR"), _NETWORK_CAPTION.format(seed)

    def select_families(variant: str) -> list[Panel]:
        return [("global feeds", variant, global_), ("network-aware feeds", variant, aware)]

    def select_graphs(*policies: str) -> list[Panel]:
        return [("random graph", RANDOM, policies), ("scale-free graph", SCALE_FREE, policies)]

    specs = [
        (f"Scale-free graph. {_VOLUME_CAPTION}", volumes(*select_families(SCALE_FREE))),
        (f"Scale-free graph. {_CHANGE_CAPTION}, RC", binder.bind_differences(SCALE_FREE, global_)),
        (f"Scale-free graph. {network}", binder.bind_networks(SCALE_FREE, global_ + aware, seed)),
        (f"Scale-free graph. {_CHANGE_CAPTION}, F", binder.bind_differences(SCALE_FREE, aware)),
        (f"Scale-free graph. {_DEGREE_CAPTION}", degrees(("", SCALE_FREE, aware))),
        (f"Scale-free graph. {_AGE_CAPTION}", ages(*select_families(SCALE_FREE))),
        (f"Random graph. {_VOLUME_CAPTION}", volumes(*select_families(RANDOM))),
        (f"Random graph. {_DEGREE_CAPTION}", degrees(("", RANDOM, aware))),
        (f"Random graph. {network}", binder.bind_networks(RANDOM, global_ + aware, seed)),
        (f"Random graph. {_AGE_CAPTION}", ages(*select_families(RANDOM))),
        (_LORENZ_CAPTION, lorenz(*select_graphs(*PAPER_POLICIES))),
        (f"Global feeds. {_DEGREE_CAPTION}", degrees(*select_graphs(*global_)[::-1])),
        (f"The two baselines. {_VOLUME_CAPTION}", volumes(*select_graphs("RC", "F"))),
        (
            f"The two collaborative filters. {_VOLUME_CAPTION}",
            volumes(*select_graphs("UCF", "ICF")),
        ),
    ]
    return list(itertools.starmap(FigureSpec, specs))


def select_variant_figures(
    results: Results, tables: Tables, variant: str, metrics: list[str]
) -> Iterator[FigureSpec]:
    """Yield every kind of figure for `variant`, whose policies must all have the same seeds."""
    runs = results.runs[results.runs["variant"] == variant]
    seed = runs["seed"].iloc[0]
    for policies in split_into_groups(runs["policy"].unique()):
        binder, panel = _PlotBinder(results, tables, policies), ("", variant, policies)
        if "by_period" in tables:
            rows = binder.select_rows("by_period", variant, policies)
            draw = functools.partial(overview.plot_by_period, rows, metrics, binder.styles)
            yield FigureSpec("Metrics within each period, drawn at its middle", draw)
        if len(binder.select_rows("differences", variant, policies)):
            yield FigureSpec(_CHANGE_CAPTION, binder.bind_differences(variant, policies))
            degrees = (_DEGREE_CAPTION, figures.plot_by_degree, "differences_by_degree")
        else:
            caption = f"Volume and unique reach by degree. {_BINS_NOTE}"
            degrees = (caption, figures.plot_by_degree, "by_degree")
        for caption, plot, table in (
            (_VOLUME_CAPTION, figures.plot_distribution, "volume_distribution"),
            (_LORENZ_CAPTION, figures.plot_lorenz_curves, "lorenz_curves"),
            degrees,
            (_AGE_CAPTION, figures.plot_reinforcement, "reinforcement_by_age"),
        ):
            yield FigureSpec(caption, binder.bind_curves(plot, table, panel))
        draw_networks = binder.bind_networks(variant, policies, seed)
        yield FigureSpec(_NETWORK_CAPTION.format(seed), draw_networks)


def select_overviews(
    results: Results, summary: pd.DataFrame, metrics: list[str]
) -> list[FigureSpec]:
    """Plot against the numeric swept setting with the most values, or else by variant."""
    keys = ["variant", "policy", "metric"]
    index = pd.MultiIndex.from_product([results.settings, results.policies, metrics], names=keys)
    table = summary.set_index(keys).reindex(index).reset_index()
    finished = results.runs.groupby(keys[:2]).size().rename("runs")
    table["complete"] = table.join(finished, on=keys[:2])["runs"] == len(results.seeds)

    swept = pd.DataFrame.from_dict(results.settings, orient="index").reindex(columns=results.swept)
    counts = swept.select_dtypes("number").dropna(axis=1).nunique()
    parts: list[tuple[str, pd.DataFrame, Any]] = []
    if (counts > 1).any():
        setting = str(counts.idxmax())
        table["x"] = table["variant"].map(swept[setting])
        fixed_settings = table["variant"].str.replace(rf"(^|, ){setting}=[^,]*", "", regex=True)
        for fixed, rows in table.groupby(fixed_settings.str.strip(", "), sort=False):
            caption = f"Final metrics against {setting}" + (f", at {fixed}" if fixed else "")
            plot = functools.partial(overview.plot_against_setting, setting=setting)
            parts.append((caption, rows, plot))
    else:
        for variants in split_into_groups(list(results.settings)):
            rows = table[table["variant"].isin(variants)]
            parts.append(("Final metrics in each variant", rows, overview.plot_by_variant))
    specs, policy_groups = [], split_into_groups(results.policies)
    for (caption, rows, plot), policies in itertools.product(parts, policy_groups):
        rows = rows[rows["policy"].isin(policies)]
        styles = policy_styles(policies, results.paper_feeds)
        caption += "" if rows["complete"].all() else _CROSS_NOTE
        specs.append(FigureSpec(caption, functools.partial(plot, rows, styles=styles)))
    return specs


def split_into_groups(names: Sequence[str] | Any) -> list[list[str]]:
    """Split `names` into about equal groups of at most MAX_PER_FIGURE."""
    groups = np.array_split(np.array(names, object), math.ceil(len(names) / MAX_PER_FIGURE))
    return [group.tolist() for group in groups]


def restrict_to_shared_seeds(results: Results, variant: str) -> Results:
    """Return the runs of `variant` on the seeds that all its policies finished.

    While there is no such seed, the policy with the fewest runs is dropped.
    """
    runs = results.runs[results.runs["variant"] == variant]
    seed_sets = {label: set(seeds) for label, seeds in runs.groupby("policy", sort=False)["seed"]}
    while not (shared := set.intersection(*seed_sets.values())):
        del seed_sets[min(seed_sets, key=lambda label: len(seed_sets[label]))]
    tables: Any = {}
    for name in ("runs", "periods", "volumes", "degrees", "ages", "nodes", "ties"):
        table = getattr(results, name)
        is_shared = table["policy"].isin(seed_sets) & table["seed"].isin(shared)
        tables[name] = table[is_shared & (table["variant"] == variant)].reset_index(drop=True)
    return dataclasses.replace(results, seeds=[s for s in results.seeds if s in shared], **tables)

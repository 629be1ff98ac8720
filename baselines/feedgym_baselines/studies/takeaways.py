"""The findings of the paper's section 4, checked against a reproduction.

The paper states them qualitatively. The thresholds that make them testable are our choice.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feedgym_baselines.reports.descriptions import format_number
from feedgym_baselines.studies import analyses
from feedgym_baselines.studies.published import (
    RANDOM,
    SCALE_FREE,
    TABLE1_METRICS,
    check_paper_study,
)
from feedgym_baselines.studies.results import Results

HELD, NOT_HELD, UNDECIDED = "held", "not held", "cannot be tested"
_CF = ("UCF", "ICF")
_MEASURES = ("volume", "reach")
_TOP_REACH_GAIN = 75  # distinct viewers that the paper's highest-degree creators gain under FP

Outcome = bool | None  # None if the runs are inconclusive


class _Claim(NamedTuple):
    figure: int
    claim: str
    test: str
    measured: str
    conditions: list[Outcome]


def check_takeaways(results: Results) -> pd.DataFrame:
    """Return a row for each of the paper's claims, tested on the `results` of `paper_study`.

    Columns are section, claim, test, measured, held, verdict and figure. Values are from the
    scale-free graph unless the test names both. The verdict is "cannot be tested" if a value is
    undefined, or an interval is inconclusive.
    """
    check_paper_study(results)
    rows = []
    for section, check_claims in (
        ("4.1", _check_global_feeds),
        ("4.2", _check_degree_gradients),
        ("4.2", _check_degree_bins),
        ("4.3", _check_reinforcement),
    ):
        for figure, claim, test, measured, conditions in check_claims(results):
            verdict = NOT_HELD if False in conditions else UNDECIDED if None in conditions else HELD
            rows.append((section, claim, test, measured, verdict == HELD, verdict, figure))
    columns = ["section", "claim", "test", "measured", "held", "verdict", "figure"]
    return pd.DataFrame(rows, columns=columns)


def _is_below(lower: Any, upper: Any) -> Outcome:
    """Compare numbers or (low, high) intervals. Return None if they overlap or are NaN."""
    if np.max(lower) < np.min(upper):
        return True
    return False if np.min(lower) >= np.max(upper) else None


def _format_value(value: float, threshold: float, format_spec: str) -> str:
    """Format `value` with enough digits to distinguish it from `threshold`."""
    for digits in range(int(format_spec[1]), 9):
        spec = f".{digits}{format_spec[2]}"
        if format(value, spec) != format(threshold, spec):
            break
    return format_number(value, spec)


class _Lookup:
    """A column of an analysis, indexed by policy and one more key. Missing values are NaN."""

    def __init__(self, table: pd.DataFrame, key: str, column: str = "mean") -> None:
        self._values = table.set_index(["policy", key, "variant"])[column].to_dict()

    def __call__(self, policy: str, key: Any, variant: str = SCALE_FREE) -> float:
        return self._values.get((policy, key, variant), np.nan)


def _check_global_feeds(results: Results) -> Iterator[_Claim]:
    mean = _Lookup(analyses.summary(results), "metric")
    item_coverage, unshown_share = mean("P", "content_coverage"), 1 - mean("P", "creator_coverage")
    yield _Claim(
        2,
        "P recommends fewer than 2% of contents",
        "Coverage below 2%",
        _format_value(item_coverage, 0.02, ".2%"),
        [_is_below(item_coverage, 0.02)],
    )
    yield _Claim(
        2,
        "P leaves half of all creators invisible",
        "45% to 55% are never shown",
        _format_value(unshown_share, 0.45 if unshown_share < 0.5 else 0.55, ".1%"),
        [_is_below(abs(unshown_share - 0.5), 0.05)],
    )
    coverage, fallback = (
        np.min([mean(feed, metric) for feed in _CF])
        for metric in ("content_coverage", "fallback_share")
    )
    yield _Claim(
        2,
        "Collaborative filtering keeps nearly all content in circulation",
        "Coverage above 95% under UCF and ICF",
        f"At least {_format_value(coverage, 0.95, '.1%')}; "
        f"at least {format_number(fallback, '.1%')} of their feeds are the random fallback",
        [_is_below(0.95, coverage)],
    )
    gini = np.max([mean(feed, "content_gini") for feed in _CF])
    yield _Claim(
        11,
        "Collaborative filtering has near-zero concentration",
        "Content Gini below 0.25 under UCF and ICF (the paper has 0.19)",
        f"At most {_format_value(gini, 0.25, '.3f')}",
        [_is_below(gini, 0.25)],
    )
    pairs = [(feed, metric) for feed in ("RC", "P", *_CF) for metric in TABLE1_METRICS]
    gap = np.max([abs(mean(*pair) - mean(*pair, RANDOM)) for pair in pairs])
    yield _Claim(
        11,
        "Without network filtering, ranking alone sets the visibility regime",
        "Gini and coverage of each global feed differ by under 0.03 between the graphs",
        f"At most {_format_value(gap, 0.03, '.3f')}. "
        "In the paper's presets, their runs do not depend on the graph",
        [_is_below(gap, 0.03)],
    )


def _check_degree_gradients(results: Results) -> Iterator[_Claim]:
    gradients = analyses.degree_gradient(results, relative=True)
    slope, low, high = (_Lookup(gradients, "measure", name) for name in ("mean", "low", "high"))

    def get_interval(*key: str) -> tuple[float, float]:
        return low(*key), high(*key)

    def format_slopes(feed: str, variant: str = SCALE_FREE) -> str:
        texts = []
        for name in _MEASURES:
            margin = high(feed, name, variant) - slope(feed, name, variant)
            margin_text = "" if np.isnan(margin) else f" ± {margin:.1f}"
            texts.append(f"{name} {format_number(slope(feed, name, variant), '+.1f')}{margin_text}")
        return ", ".join(texts)

    scale_free = [get_interval("FP", name) for name in _MEASURES]
    yield _Claim(
        5,
        "FP amplifies creators of high degree",
        "The gradients of volume and reach over F have intervals above 0",
        format_slopes("FP"),
        [_is_below(0, interval) for interval in scale_free],
    )
    mean = _Lookup(analyses.summary(results), "metric")
    fp, p = mean("FP", "creator_gini"), mean("P", "creator_gini")
    yield _Claim(
        11,
        "FP concentrates creators' visibility about as much as P",
        "Creator Gini within 0.05",
        f"FP {format_number(fp)}, P {format_number(p)}",
        [_is_below(abs(fp - p), 0.05)],
    )
    linear = get_interval("LR", "volume")
    yield _Claim(
        5,
        "LR attenuates the gradient but does not eliminate it",
        "Its gradient of volume over F has an interval above 0 and below FP's",
        format_slopes("LR"),
        [_is_below(0, linear), _is_below(linear, get_interval("FP", "volume"))],
    )
    random = [get_interval("FP", name, RANDOM) for name in _MEASURES]
    yield _Claim(
        8,
        "FP's gradient is weaker on the random graph",
        "There, both intervals are above 0 and below those of the scale-free graph",
        format_slopes("FP", RANDOM),
        [_is_below(0, interval) for interval in random] + list(map(_is_below, random, scale_free)),
    )
    cases = [(name, graph) for name in _MEASURES for graph in results.settings]
    yield _Claim(
        12,
        "The gradient is absent under P",
        "On both graphs, P's gradients over RC are under a quarter of FP's in size",
        f"Scale-free: {format_slopes('P')}. Random: {format_slopes('P', RANDOM)}",
        [_is_below(abs(slope("P", *case)), slope("FP", *case) / 4) for case in cases],
    )


def _check_degree_bins(results: Results) -> Iterator[_Claim]:
    bins = analyses.by_degree(results, relative=True)
    reach = bins[(bins["variant"] == SCALE_FREE) & (bins["measure"] == "reach")]
    fp, lr = (reach[reach["policy"] == feed].set_index("stop")["mean"] for feed in ("FP", "LR"))
    gain = fp.iloc[-1] if len(fp) else np.nan
    yield _Claim(
        5,
        f"Under FP the highest-degree creators gain about {_TOP_REACH_GAIN} distinct viewers",
        "The top degree bin gains between half and twice that",
        f"A gain of {format_number(gain, '.0f')}",
        [_is_below(_TOP_REACH_GAIN / 2, gain), _is_below(gain, _TOP_REACH_GAIN * 2)],
    )
    for claim, changes in (
        ("Under FP, reach hardly changes for creators of degree below 30", fp[fp.index <= 30]),
        ("Under LR, reach hardly changes at any degree, low or high", lr),
    ):
        first, last = changes.iloc[[0, -1]] if len(changes) else (np.nan, np.nan)
        yield _Claim(
            5,
            claim,
            f"In each such bin, the change from F is under half of those {_TOP_REACH_GAIN} viewers",
            f"{format_number(first, '+.0f')} in the lowest bin, "
            f"{format_number(last, '+.0f')} in the highest",
            [_is_below(changes.abs().max(), _TOP_REACH_GAIN / 2)],
        )


def _check_reinforcement(results: Results) -> Iterator[_Claim]:
    curves = analyses.reinforcement_by_age(results)
    rho = _Lookup(curves, "age")
    yield _Claim(
        6,
        "Under P, early reactions strongly predict later visibility",
        "ρ above 0.9 at age 20",
        _format_value(rho("P", 20), 0.9, ".2f"),
        [_is_below(0.9, rho("P", 20))],
    )
    f, fp, p = (rho(feed, 32) for feed in ("F", "FP", "P"))
    yield _Claim(
        6,
        "Selecting from followed creators partly moderates this",
        "At age 32, FP's ρ is more than 0.1 above F's and more than 0.1 below P's",
        ", ".join(f"{feed} {format_number(rho(feed, 32), '.2f')}" for feed in ("F", "FP", "P")),
        [_is_below(f + 0.1, fp), _is_below(fp, p - 0.1)],
    )
    largest = curves.query("variant == @SCALE_FREE and policy in @_CF")["mean"].abs().max()
    yield _Claim(
        6,
        "Collaborative filtering decouples them",
        "|ρ| below 0.05 at every age under UCF and ICF",
        f"At most {_format_value(largest, 0.05, '.3f')}",
        [_is_below(largest, 0.05)],
    )
    gap = np.max([abs(rho(feed, 32) - rho(feed, 32, RANDOM)) for feed in ("P", "UCF", "FP")])
    yield _Claim(
        10,
        "Reinforcement depends on the ranking, not the topology",
        "At age 32, ρ under P, UCF and FP differs by under 0.1 between the graphs",
        f"At most {_format_value(gap, 0.1, '.3f')}",
        [_is_below(gap, 0.1)],
    )

"""The calibration report, which compares the statistics of the log and of the twin."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from feedgym import describe
from feedgym_baselines.calibration import figures
from feedgym_baselines.calibration.audit import STATISTIC_DESCRIPTIONS, format_statistic
from feedgym_baselines.calibration.goodness_of_fit import summarize_fit
from feedgym_baselines.calibration.model_space import MODEL_ASSUMPTIONS
from feedgym_baselines.reports.descriptions import format_heading
from feedgym_baselines.reports.page import Report, Text

if TYPE_CHECKING:
    from feedgym_baselines.calibration.twin import Twin


def build_fit_table(fit: pd.DataFrame) -> pd.DataFrame:
    results = fit["met"].astype(object).map({True: "met", False: "MISSED"}).fillna("not in the log")
    numbers = {"Log": fit["real"], "Twin": fit["simulated"]}
    numbers["Tolerance"] = fit["tolerance"].where(fit["real"].notna())
    table = pd.DataFrame({"Fact": fit.index, **pd.DataFrame(numbers).map(format_statistic)})
    return table.assign(Result=results, Role=fit["fitted"].map({True: "fitted", False: "check"}))


def build_fit_report(twin: "Twin") -> Report:
    fit = twin.fit
    report = Report(f"A twin under {twin.policy}", "twin")
    report.paragraph(summarize_fit(fit), look="answer" if fit["met"].all() else "alert")
    report.paragraph(f"It was fitted to a log of {twin.log_summary}.")

    report.section("Goodness of fit")
    report.paragraph(
        "The log's mean over its windows, and the twin's over seeds that the fit did not use. A "
        "fact is met within two standard deviations of the log's windows (of the twin's runs, if "
        "the log has one window), and always within 10% of an amount or 0.02 of a share. Nothing "
        "was fitted to the three checks, which are held out."
    )
    table = build_fit_table(fit).assign(Fact=fit.index.map(format_heading))
    table["Result"] = [Text(r, look="alert" if r == "MISSED" else "") for r in table["Result"]]
    report.table(table)
    report.attach("fit.csv", fit.reset_index())
    plot = partial(figures.plot_distributions, twin.windows)
    report.figure("distributions", figures.DISTRIBUTIONS_CAPTION, plot)
    _add_alternatives(report, twin)

    report.section("Definitions of the facts (summary statistics)")
    report.definitions({format_heading(n): text for n, text in STATISTIC_DESCRIPTIONS.items()})
    return report


def _add_alternatives(report: Report, twin: "Twin") -> None:
    fit, kept, means = twin.fit, twin.alternatives, twin.summary_statistics
    report.section("Alternative models with a similar fit")
    report.paragraph(
        f"A log does not separate quality from ranking noise, so {len(means.columns)} models were "
        f"fitted under different assumptions. Kept: {', '.join(kept)}. The first is the twin. "
        "A conclusion is robust if it holds in all of them. The checks do not affect the selection."
    )
    if len(kept) == 1:
        report.paragraph("Only one is kept, so no other can test a conclusion.", look="alert")
    labels = {name: name for name in kept} | {n: f"{n} (dropped)" for n in means if n not in kept}
    report.definitions({label: MODEL_ASSUMPTIONS[n].description for n, label in labels.items()})
    table = build_fit_table(fit)[["Fact", "Log"]].assign(Fact=fit.index.map(format_heading))
    for name, label in labels.items():
        missed = (means[name] - fit["real"]).abs() > fit["tolerance"]
        table[label] = [
            Text(text, look="alert", below="missed") if is_missed else text
            for text, is_missed in zip(means[name].map(format_statistic), missed, strict=True)
        ]
    report.table(table)

    report.section("Their settings")
    settings = pd.DataFrame(kept, dtype=object).drop(index="hourly_activity", errors="ignore")
    settings = settings.fillna("").map(str)
    settings["Meaning"] = [describe(name).replace("`", "") for name in settings.index]
    report.table(settings.reset_index(names="Setting"))

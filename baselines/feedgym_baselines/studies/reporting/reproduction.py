"""The sections specific to the paper's study: its Table 1, and the verdicts on its claims."""

import functools

import pandas as pd

from feedgym_baselines.reports.descriptions import format_heading, format_number
from feedgym_baselines.reports.page import Report, Text
from feedgym_baselines.reports.style import policy_styles
from feedgym_baselines.studies.published import PAPER, RANDOM, SCALE_FREE, TABLE1_METRICS
from feedgym_baselines.studies.reporting.figures import plot_table1
from feedgym_baselines.studies.results import Results
from feedgym_baselines.studies.takeaways import HELD, NOT_HELD, UNDECIDED

_TOPOLOGY_TITLES = {SCALE_FREE: "Scale-free", RANDOM: "Random"}
_STATED_WINDOW = 72


def add_conclusion(report: Report, results: Results, takeaways: pd.DataFrame) -> None:
    counts, settings = takeaways["verdict"].value_counts(), results.settings[SCALE_FREE]
    conclusion = f"Of {len(takeaways)} claims of the paper, {counts.get(HELD, 0)} held"
    if NOT_HELD in counts:
        conclusion += f" and {counts[NOT_HELD]} did not"
    if UNDECIDED in counts:
        conclusion += f"; {counts[UNDECIDED]} cannot be tested on these runs"
    report.paragraph(f"{conclusion}.", look="answer")
    deviations = []
    if settings["window"] != _STATED_WINDOW:
        deviations.append(f"a content lives {settings['window']} rounds, not {_STATED_WINDOW}")
    if settings["count_comments"]:
        deviations.append("comments count as popularity")
    text = f"The paper is {PAPER}. These runs use the preset “{settings['preset']}”. "
    if deviations:
        text += f"They depart from the paper's text: {', and '.join(deviations)}. "
    if settings["preset"] == "published":
        text += (
            "That preset takes the defaults of the public YSocial simulator, since they give the "
            "paper's numbers. That the paper's runs used them is our inference. "
        )
    report.paragraph(
        text,
        Text("The model was partly fitted:", look="strong"),
        " the users' level of activity and its spread were chosen to meet Table 1, so agreement "
        "with that table is no independent confirmation.",
    )


def add_takeaways(report: Report, takeaways: pd.DataFrame) -> None:
    report.section("The paper's claims")
    report.paragraph(
        "The tests are our reading of the words of its section 4, on the scale-free graph unless "
        "they say otherwise. A gradient is the least-squares rise in a creator's impressions "
        "(volume) or distinct viewers (reach) per standard deviation of degree. A claim cannot be "
        "tested where a value is undefined, or an interval needs more seeds to settle it."
    )
    css_classes = {HELD: "", NOT_HELD: "alert", UNDECIDED: "quiet"}
    rows = [
        {
            "Claim": Text(row.claim, below=f"Section {row.section}"),
            "Verdict": Text(row.verdict, look=css_classes[row.verdict]),
            "Test": row.test,
            "Measured": row.measured,
            "See": Text(f"Figure {row.figure}", link=f"#figure_{row.figure:02}"),
        }
        for row in takeaways.itertuples()
    ]
    report.table(pd.DataFrame(rows))


def add_table1(report: Report, results: Results, table1: pd.DataFrame) -> None:
    report.section("Table 1: ours beside the paper's")
    columns = {
        "Graph": [*table1["topology"].map(_TOPOLOGY_TITLES), "Mean error", "Worst error"],
        "Feed": [*table1["policy"], "", ""],
    }
    for metric in TABLE1_METRICS:
        measured, published = table1[metric], table1[f"{metric}_published"]
        format_spec, errors = ".3f" if "gini" in metric else ".2%", (measured - published).abs()
        format_value = functools.partial(format_number, format_spec=format_spec)
        columns[format_heading(metric)] = [
            [format_value(value), Text(f" ({format_value(reference)})", look="quiet")]
            for value, reference in zip(measured, published, strict=True)
        ] + [format_value(error).replace("%", " points") for error in (errors.mean(), errors.max())]
    report.paragraph("Our means, with the paper's in brackets.")
    report.table(pd.DataFrame(columns), keys=2)
    draw = functools.partial(plot_table1, table1, TABLE1_METRICS, policy_styles(results.policies))
    caption = "Our Table 1 against the paper's. Each feed has a point for each graph."
    report.figure("figure_table1", caption, draw)

"""Studies of policies × settings × seeds, and the paper's analyses of their results."""

from feedgym_baselines.studies.analyses import (
    by_degree,
    by_period,
    degree_bins,
    degree_gradient,
    differences,
    lorenz_curves,
    reinforcement_by_age,
    summary,
    visibility_network,
    volume_distribution,
)
from feedgym_baselines.studies.published import paper_study, published_table1, table1
from feedgym_baselines.studies.reporting.report import write_report
from feedgym_baselines.studies.results import Results
from feedgym_baselines.studies.runner import FailedRuns, run_study
from feedgym_baselines.studies.storage import load_results
from feedgym_baselines.studies.study import Study
from feedgym_baselines.studies.study_file import read_study
from feedgym_baselines.studies.takeaways import check_takeaways

__all__ = [
    "FailedRuns",
    "Results",
    "Study",
    "by_degree",
    "by_period",
    "check_takeaways",
    "degree_bins",
    "degree_gradient",
    "differences",
    "load_results",
    "lorenz_curves",
    "paper_study",
    "published_table1",
    "read_study",
    "reinforcement_by_age",
    "run_study",
    "summary",
    "table1",
    "visibility_network",
    "volume_distribution",
    "write_report",
]
